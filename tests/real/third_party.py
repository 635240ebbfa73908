"""Installs other makers' programs afresh, and runs them where they can reach nothing but loopback."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from .tools import TOOLS

REPOSITORY = Path(__file__).parents[2]
_WITH_LOOPBACK = 'ip link set lo up && exec "$@"'
_SYSTEM_PATH = ("/usr/bin", "/bin", "/usr/sbin", "/sbin")


def npm_modules(package: str) -> Path:
    """The node_modules that holds `name@version`. No install script is run."""
    prefix = _prefix(package)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error"]
    _install_once(prefix, ["npm", "install", "--prefix", prefix, *options, package])
    return prefix / "node_modules"


def python_programs(requirement: str) -> Path:
    """The bin folder of an environment that holds `name==version`. Only wheels are taken, so no code runs."""
    prefix = _prefix(requirement)
    pip = [prefix / "bin/pip", "install", "--quiet", "--only-binary=:all:"]
    _install_once(prefix, [sys.executable, "-m", "venv", prefix], [*pip, requirement])
    return prefix / "bin"


def _prefix(package: str) -> Path:
    return TOOLS / re.sub(r"[^\w.]+", "-", package).strip("-")


def _install_once(prefix: Path, *commands: Sequence[str | Path]) -> None:
    TOOLS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (finished := prefix / ".installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
            prefix.mkdir()
            for command in commands:
                subprocess.run(command, check=True, stdout=2)  # a benchmark's stdout is its report
            finished.touch()


def run_isolated(arguments: Sequence[str], programs: Sequence[Path] = ()) -> subprocess.CompletedProcess[str]:
    """Run Python in a new network namespace, with an empty environment and home.

    `programs` and node are put on its PATH. Whatever it leaves running ends with it.
    """
    if not (unshare := shutil.which("unshare")):
        raise RuntimeError("unshare (util-linux) and ip (iproute2) are needed to isolate other programs")
    with tempfile.TemporaryDirectory() as home:
        links = Path(home, "bin")
        links.mkdir()
        for program in [*programs, *map(Path, filter(None, [shutil.which("node")]))]:
            (links / program.name).symlink_to(program)
        namespaces = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
        return subprocess.run(
            [unshare, *namespaces, "sh", "-c", _WITH_LOOPBACK, "sh", sys.executable, *arguments],
            cwd=REPOSITORY,
            env={"HOME": home, "PATH": os.pathsep.join([str(links), *_SYSTEM_PATH])},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


def require_isolation() -> None:
    import psutil

    reachable = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
    assert reachable == ["lo"], "this runs only through run_isolated"
