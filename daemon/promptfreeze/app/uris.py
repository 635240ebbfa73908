"""The ways in which clients spell a path."""

import os
from collections.abc import Iterable
from pathlib import Path

from pygls.uris import to_fs_path

from promptfreeze_protocol.errors import Reason, Refusal

MAX_PATH_CHARACTERS = 4096


def workspace_root(uri: str) -> str:
    """The real path, so that every spelling of a folder is one workspace."""
    path = path_of(uri)
    if not os.path.isabs(path):
        raise Refusal(Reason.INVALID_PARAMS, "workspace: give the file: URI of a folder on this machine.")
    return os.path.realpath(path)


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
        path = to_fs_path(spelling) if "://" in spelling or spelling.startswith("file:") else spelling
    except ValueError:
        return ""
    return path if path and len(path) <= MAX_PATH_CHARACTERS and "\0" not in path else ""
