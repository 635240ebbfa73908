"""Installs other makers' programs afresh, and runs them where they can reach nothing but loopback."""

import os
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
    prefix = TOOLS / package.lstrip("@").replace("/", "-").replace("@", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (finished := prefix / ".installed").exists():
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            subprocess.run(["npm", "install", "--prefix", prefix, *options, package], check=True)
            finished.touch()
    return prefix / "node_modules"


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
