"""The interface of one agent's reader, and the checks that all of them make on what they read."""

import json
import os
import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
from attrs import Factory, define

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import OVER_AFTER_SECONDS, Environment, LoggedSession
from promptfreeze_protocol.errors import Refusal

Record = dict[str, Any]
REQUESTS_PER_BATCH = 256
# No format is a contract. These are what a record of another shape raises, and it is then skipped.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, Refusal)

_NAME = re.compile(r"[\w.:/@\[\]()+~ ,-]{1,200}", re.ASCII)
_YEAR_2020, _YEAR_2100 = 1_577_836_800, 4_102_444_800


@define
class Reading:
    """One pass over a file. `state` comes from the pass before, and is left for the next."""

    path: Path
    environment: Environment
    state: Record = Factory(dict)
    skipped: Counter[str] = Factory(Counter)
    done_bytes: int = 0

    def start_again(self) -> None:
        self.state.clear()
        self.skipped.clear()


class Reader(ABC):
    agent: str
    has_subfolders = True

    @abstractmethod
    def folders(self, environment: Environment) -> list[Path]:
        """Where the agent keeps its transcripts. They need not exist."""

    @abstractmethod
    def transcript_of(self, path: str) -> str | None:
        """The transcript that a file is, or is part of."""

    @abstractmethod
    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        """What is new, in batches. A request may come again: it is counted once, by its id."""

    def stamp(self, path: str, status: os.stat_result) -> str:
        """Changes whenever there may be more to read."""
        return f"{status.st_size} {status.st_mtime_ns}"

    def began_at(self, path: str, status: os.stat_result) -> float:
        """Files are read in this order, so that a request is credited to the session that sent it."""
        return status.st_mtime


def decoded(data: bytes | str) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # JavaScript writes half of a surrogate pair where it cuts a string, which orjson refuses.
        return json.loads(data)


def name(value: object) -> str:
    """A model, an id or a setting. These are stored, so only what could be a name gets through."""
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        raise ValueError("not a name")
    return value


def label(value: object) -> str:
    """A name that a user may have made up. An odd one is stored as its hash, so that its request counts."""
    if isinstance(value, str) and not _NAME.fullmatch(value):
        return f"unnamed-{short_hash(value.encode(errors='replace'))[:8]}"
    return name(value)


def seconds(value: Any) -> float:
    """From an ISO time or from milliseconds."""
    found: float = datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value / 1000
    if not _YEAR_2020 < found < _YEAR_2100:
        raise ValueError("not a time")
    return found


def request_id(at: float, key: str) -> str:
    """Its time comes first, since the store takes ids much faster in order."""
    return f"{int(at):08x}{short_hash(key)[:12]}"


def project_folder(value: object, transcript: Path) -> str:
    """A session that names no folder of this machine is filed under that of its transcript."""
    is_usable = isinstance(value, str) and value.isprintable() and len(value) < 4096 and os.path.isabs(value)
    return str(value) if is_usable else str(transcript.parent).encode(errors="replace").decode()


def may_be_running(last_used: float) -> bool:
    return time.time() - last_used < OVER_AFTER_SECONDS


def folder_in(environment: Environment, variable: str, default: Path) -> Path:
    value = environment.variables.get(variable, "").strip()
    return expanded(environment, value) if value else default


def expanded(environment: Environment, path: str) -> Path:
    return Path(environment.home, path.removeprefix("~").lstrip("/\\") if path.startswith("~") else path)
