"""Changing a file that is the user's own, and nothing else about it."""

import os
import tempfile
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
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(text.encode(encoding))
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)
