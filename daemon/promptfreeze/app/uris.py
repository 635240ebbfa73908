"""The ways in which clients spell a path."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from promptfreeze_protocol.errors import Reason, Refusal

MAX_PATH_CHARACTERS = 4096


def workspace_root(uri: str) -> str:
    """The real path, so that every spelling of a folder is one workspace."""
    path = path_of(uri)
    if not os.path.isabs(path):
        raise Refusal(Reason.INVALID_PARAMS, "workspace: give the file: URI of a folder on this machine.")
    return os.path.realpath(path)


def is_inside(root: str, folder: str) -> bool:
    """Both are real paths. A folder is inside itself."""
    return os.path.join(root, "").startswith(os.path.join(folder, ""))


def within(root: str, paths: Iterable[str]) -> list[str]:
    """Those paths that are in the workspace, relative to it."""
    inside: dict[str, None] = {}
    for given in filter(None, map(path_of, paths)):
        path = Path(os.path.normpath(os.path.join(root, given)))
        if not path.is_relative_to(root):
            path = Path(os.path.realpath(path))
        if path.is_relative_to(root):
            inside[path.relative_to(root).as_posix()] = None
    return list(inside)


def path_of(spelling: str) -> str:
    """Empty if it names no local file."""
    try:
        path = _file_path(spelling) if "://" in spelling or spelling.startswith("file:") else spelling
    except ValueError:
        return ""
    return path if path and len(path) <= MAX_PATH_CHARACTERS and "\0" not in path else ""


def _file_path(uri: str) -> str:
    """`url2pathname` is slow to import, and reads a URI differently in each version of Python."""
    parts = urlsplit(uri)
    if parts.scheme != "file" or not parts.path:
        return ""
    path = unquote(parts.path if parts.netloc in ("", "localhost") else f"//{parts.netloc}{parts.path}")
    return re.sub(r"^/(?=[A-Za-z]:)", "", path).replace("/", "\\") if os.name == "nt" else path
