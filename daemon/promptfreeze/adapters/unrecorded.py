"""How many requests each gateway passed on without a record.

The counts are in files, since the daemon's absence is the usual cause.
"""

import hashlib
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

import orjson

_FORMAT_VERSION = 1
_FOLDER = "unrecorded"


class UnrecordedCount:
    """One gateway's."""

    def __init__(self, state_folder: Path, workspace: Path) -> None:
        self._path = state_folder / _FOLDER / f"{_mark(workspace)}-{uuid.uuid4().hex}.json"
        self._stored = 0

    def store(self, requests: int) -> None:
        """A count falls again when late reports arrive. The gateway works on if it cannot be stored."""
        if requests == self._stored:
            return
        with suppress(OSError):
            for folder in reversed(self._path.parents[:2]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._path.with_suffix(".tmp")
            draft.write_bytes(
                orjson.dumps({"version": _FORMAT_VERSION, "requests": requests, "at": time.time()})
            )
            draft.replace(self._path)
            self._stored = requests


def count_unrecorded(state_folder: Path, workspace: str | None, since: float) -> int:
    """Of the gateways whose count last changed after `since`."""
    total = 0
    for path in (state_folder / _FOLDER).glob(f"{_mark(Path(workspace)) if workspace else '*'}-*.json"):
        with suppress(OSError, orjson.JSONDecodeError):
            match orjson.loads(path.read_bytes()):
                case {"requests": int(requests), "at": float(at)} if at >= since:
                    total += requests
    return total


def _mark(workspace: Path) -> str:
    """Not its name, which `purge` promises to remove."""
    return hashlib.sha256(os.fsencode(workspace.resolve())).hexdigest()[:16]
