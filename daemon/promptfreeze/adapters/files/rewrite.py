"""Changing a file that is the user's own, and nothing else about it."""

import glob
import os
import stat
from functools import partial
from pathlib import Path

from .text import decode


def read_as_saved(path: Path) -> str:
    """With its byte order mark and its line ends. Empty when there is no file."""
    data = path.read_bytes() if path.exists() else b""
    return data.decode(decode(data)[1])


def rewrite(path: Path, text: str) -> None:
    """Replaces the file in one step. A link to it, its encoding and its mode are kept."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _, encoding = decode(path.read_bytes() if path.exists() else b"")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    prefix = f".{path.name}.promptfreeze-"
    # A kill leaves its draft behind, with any key that the file holds.
    for left in path.parent.glob(f"{glob.escape(prefix)}*"):
        left.unlink(missing_ok=True)
    draft = path.with_name(f"{prefix}{os.getpid()}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o666 if mode is None else 0o600)) as file:
            file.write(text.encode(encoding))
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
