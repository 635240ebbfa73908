"""Installs the real programs that these tests drive, once, in a git-ignored folder."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

TOOLS = Path(os.environ.get("PROMPTFREEZE_TEST_TOOLS") or Path(__file__).parents[2] / ".tools").resolve()


def conda_prefix(name: str, *extra_args: str, folder: str = "") -> Path:
    """The folder that holds conda-forge's package `name` (which may be `name=version`)."""
    prefix = TOOLS / (folder or name.replace("=", "-"))
    finished = prefix / ".installed"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not finished.exists():
            if not shutil.which("micromamba"):
                raise RuntimeError(f"micromamba is needed to install {name}: put it on PATH")
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
            command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
            subprocess.run([*command, *extra_args, name], check=True)
            finished.touch()
    return prefix
