"""The frozen prompts of other agents' conversations, one file each.

A gateway writes them, with or without a daemon. The daemon reads them, asks for rebuilds, and erases them.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from cachetools import LRUCache
from pydantic import ValidationError

from promptfreeze.core.freezing.record import FrozenPrompt
from promptfreeze.core.hashing import digest
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.base import Model
from promptfreeze_protocol.models.inputs import Rollout
from promptfreeze_protocol.models.observed import FROZEN_ID
from promptfreeze_protocol.small_files import write_whole

KEPT_SECONDS = 30 * 86_400
_MOST_FILES = 2_000
_NO_KEY = "0" * 16
# The branches of one conversation, and the conversations with no id that begin alike.
_MOST_WITH_A_KEY, _MOST_WITHOUT = 8, 64
_MOST_OTHERS = 16


class RouteHint(Model):
    """What the daemon has learned of an endpoint."""

    rollout: Rollout
    dropped_fields: tuple[str, ...]
    long_ttl: bool | None
    """Whether the user's pauses make it the cheaper one. None without their consent."""


def new_id(beginning: str, key: str | None) -> str:
    """`beginning` is the hash of how the conversation begins, and `key` that of the agent's id for it."""
    return f"{beginning}-{key or _NO_KEY}-{token_hex(4)}"


class FrozenFiles:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.state_dir / "frozen"
        self._loaded: LRUCache[str, tuple[tuple[int, int, int], FrozenPrompt]] = LRUCache(128)

    def get(self, frozen_id: str) -> FrozenPrompt | None:
        """None if it is missing, damaged, or from a newer version."""
        with suppress(OSError, ValidationError):
            stamp = _stamp(path := self._path(frozen_id))
            if (known := self._loaded.get(frozen_id)) is None or known[0] != stamp:
                known = self._loaded[frozen_id] = stamp, FrozenPrompt.model_validate_json(path.read_bytes())
            return known[1]
        self._loaded.pop(frozen_id, None)
        return None

    def with_key(self, beginning: str, key: str | None) -> list[FrozenPrompt]:
        return [*filter(None, map(self.get, self._latest(beginning, f"{beginning}-{key or _NO_KEY}-")))]

    def beginning_alike(self, beginning: str) -> list[FrozenPrompt]:
        return [*filter(None, map(self.get, self._latest(beginning, "")[:_MOST_OTHERS]))]

    def put(self, prompt: FrozenPrompt) -> None:
        path = self._path(prompt.id)
        if is_new := not path.exists():
            self._home.make_private()
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(str(path), prompt.model_dump_json().encode())
        self._loaded[prompt.id] = _stamp(path), prompt
        if is_new:
            beginning, key, _ = prompt.id.split("-")
            most = _MOST_WITHOUT if key == _NO_KEY else _MOST_WITH_A_KEY
            self.remove(self._latest(beginning, f"{beginning}-{key}-")[most:])

    def exists(self, frozen_id: str) -> bool:
        return self._path(frozen_id).exists()

    def remove(self, frozen_ids: Iterable[str]) -> None:
        for frozen_id in frozen_ids:
            self._loaded.pop(frozen_id, None)
            path = self._path(frozen_id)
            for each in path.parent.glob(f"{frozen_id}.*"):
                with suppress(OSError):
                    each.unlink()
            with suppress(OSError):
                path.parent.rmdir()

    def unused_since(self, time: float) -> list[str]:
        """And the oldest, beyond the most that are kept. A draft that a kill has left counts too."""
        found = self._by_age(self._folder.glob("*/*.json*"))
        return [name for at, (used_at, name) in enumerate(found) if used_at <= time or at >= _MOST_FILES]

    def ask_for_rebuild(self, frozen_id: str) -> None:
        self._path(frozen_id, ".rebuild").touch()

    def is_rebuild_due(self, frozen_id: str) -> bool:
        return self._path(frozen_id, ".rebuild").exists()

    def note_rebuilt(self, frozen_id: str) -> None:
        self._path(frozen_id, ".rebuild").unlink(missing_ok=True)

    def hint(self, endpoint: str) -> RouteHint | None:
        with suppress(OSError, ValidationError):
            return RouteHint.model_validate_json(self._hint_path(endpoint).read_bytes())
        return None

    def put_hint(self, endpoint: str, hint: RouteHint) -> None:
        if hint != self.hint(endpoint):
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                write_whole(str(self._hint_path(endpoint)), hint.model_dump_json().encode())

    def _path(self, frozen_id: str, suffix: str = ".json") -> Path:
        return self._folder / frozen_id[:16] / f"{frozen_id}{suffix}"

    def _hint_path(self, endpoint: str) -> Path:
        return self._folder / f"route-{digest(endpoint)[:16]}.json"

    def _latest(self, beginning: str, prefix: str) -> list[str]:
        folder = self._folder / beginning
        try:
            names = [
                name for name in os.listdir(folder) if name.startswith(prefix) and name.endswith(".json")
            ]
        except OSError:
            return []
        return [name for _, name in self._by_age(folder / name for name in names)]

    @staticmethod
    def _by_age(paths: Iterable[Path]) -> list[tuple[float, str]]:
        """Latest first."""
        found = []
        for path in paths:
            if re.match(FROZEN_ID, name := path.name.partition(".")[0]):
                with suppress(OSError):
                    found.append((path.stat().st_mtime, name))
        return sorted(found, reverse=True)


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino
