"""Windows Python under Wine, with promptfreeze installed in a virtual environment as pip would on Windows.

Run as a module, it sets up Wine's prefix. That, like all of Wine, happens where only loopback exists.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .third_party import REPOSITORY, require_isolation, run_isolated
from .tools import TOOLS, conda_prefix

# Later Pythons ask WMI at their start, which aborts under Debian 12's Wine.
VERSION = "3.11"
_PYTHON = f"windows-python-{VERSION}"
PREFIX = TOOLS / "wine"
# Taken before the fixtures hide the home folder, where pip keeps its settings and its cache.
_INSTALLER_ENVIRONMENT = dict(os.environ)
# pip judges environment markers by the machine that it runs on.
_WINDOWS_ONLY = ("colorama", "tzdata")
# Rust's standard library needs this function, which Wine 8 lacks.
_FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def environment() -> dict[str, str]:
    python = TOOLS / _PYTHON
    return {
        "PATH": os.environ["PATH"],
        "HOME": os.environ["HOME"],
        "LANG": "C.UTF-8",
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=",
        "WINEPATH": ";".join(map(windows_path, [python, python / "Library/bin"])),
    }


def prepare(folder: Path) -> None:
    """What needs a package index: Python, and in `folder` our wheel and its dependencies for Windows."""
    for program in ("wine", "x86_64-w64-mingw32-ld"):
        if not shutil.which(program):
            raise RuntimeError(f"{program} is needed: install wine, wine64 and binutils-mingw-w64-x86-64")
    conda_prefix(f"python={VERSION}", "--platform", "win-64", folder=_PYTHON)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "-w", folder, REPOSITORY], check=True, env=_INSTALLER_ENVIRONMENT
    )
    (wheel,) = folder.glob("*.whl")
    target = ["--target", folder / "venv/Lib/site-packages", "--no-compile", "--only-binary=:all:"]
    platform = ["--platform", "win_amd64", "--python-version", VERSION]
    subprocess.run(
        [*pip, "install", *target, *platform, wheel, *_WINDOWS_ONLY], check=True, env=_INSTALLER_ENVIRONMENT
    )
    done = run_isolated(["-m", __name__, str(folder)])
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running() -> Iterator[None]:
    """Wine's own services would otherwise start with the first program, and hold its output open."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
        subprocess.run(command, env=environment(), check=True, **quiet)
    try:
        yield
    finally:
        subprocess.run(
            ["wineserver", "--kill"], env=environment(), check=True
        )  # Only this prefix's programs.


def _wine(*arguments: str | Path) -> None:
    subprocess.run(["wine", *arguments], env=environment(), check=True, stdin=subprocess.DEVNULL)


def _make_prefix() -> None:
    shutil.rmtree(PREFIX, ignore_errors=True)
    _wine("wineboot", "--init")
    _wine("winecfg", "-v", "win10")
    with tempfile.NamedTemporaryFile("w", suffix=".def") as definition:
        print(_FORWARDER, file=definition, flush=True)
        library = PREFIX / "drive_c/windows/system32/bcryptprimitives.dll"
        subprocess.run(
            ["x86_64-w64-mingw32-ld", "--shared", "-e", "0", "-o", library, definition.name], check=True
        )
    subprocess.run(
        ["wineserver", "--wait"], env=environment(), check=True
    )  # It saves the registry as it ends.


def _install(folder: Path) -> None:
    """Windows' own pip makes `promptfreeze.exe`."""
    (wheel,) = folder.glob("*.whl")
    python = TOOLS / _PYTHON / "python.exe"
    _wine(python, "-m", "venv", "--without-pip", windows_path(folder / "venv"))
    pip = next((TOOLS / _PYTHON).glob("Lib/ensurepip/_bundled/pip-*.whl")) / "pip"
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--force-reinstall"]
    _wine(folder / "venv/Scripts/python.exe", windows_path(pip), "install", *options, windows_path(wheel))


if __name__ == "__main__":
    require_isolation()
    if not (finished := PREFIX / ".installed").exists():
        _make_prefix()
        finished.touch()
    _install(Path(sys.argv[1]))
