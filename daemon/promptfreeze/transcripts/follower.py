"""The reading process: it finds transcripts, follows them, and tells the daemon what is new in them.

It is a process of its own so that parsing never holds up the daemon, which then never sees prompt text.
"""

import os
import pickle
import stat
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import orjson

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import (
    Batch,
    Bookmark,
    BookmarkWanted,
    CaughtUp,
    Environment,
    FileRead,
    Follow,
    Progress,
)

from .claude_code import ClaudeCodeReader
from .cline import ClineReader
from .cline_tasks import ClineTasksReader
from .codex import CodexReader
from .hints import Hints, Place
from .opencode import OpenCodeFilesReader, OpenCodeReader
from .reader import MISSHAPEN, Reader, Reading

READERS: tuple[Reader, ...] = (
    *(ClaudeCodeReader(), CodexReader(), OpenCodeReader(), OpenCodeFilesReader()),
    *(ClineReader(), ClineTasksReader()),
)
_TICK_SECONDS = 0.2
# macOS and Windows report no change to a file that is held open, so those in use are also looked at.
_IN_USE_SECONDS = 3600
_TICKS_PER_LOOK = 3
_MOST_PROBLEMS = 10


class _Changed(NamedTuple):
    reader: Reader
    path: str
    status: os.stat_result
    stamp: str


class Follower:
    def __init__(self, send: Callable[[object], None], bookmark_of: Callable[[str], Bookmark | None]) -> None:
        self._send, self._bookmark_of = send, bookmark_of
        self._hints = Hints()
        self._stamps: dict[str, str] = {}
        self._in_use: dict[str, Reader] = {}
        self._problems: dict[str, str] = {}
        self._ticks = 0
        self._environments: dict[Place, Environment] = {}

    def follow(self, order: Follow) -> None:
        self._stamps = order.stamps | self._stamps
        for path in self._problems:
            self._stamps.pop(_key(path), None)
        self._problems.clear()
        found = {
            Place(reader, os.path.realpath(folder)): environment
            for reader in READERS
            for environment in order.environments
            for folder in reader.folders(environment)
        }
        self._environments |= found
        places = list(found)
        self._hints.follow(places)
        self._read_all({path: place.reader for place in places for path in self._found_in(place)})
        folders = {each.agent: [p.path for p in places if p.reader.agent == each.agent] for each in READERS}
        problems = list(self._problems.values())
        if (more := len(problems) - _MOST_PROBLEMS) > 0:
            problems[_MOST_PROBLEMS:] = [f"And {more:,} more cannot be read."]
        self._send(CaughtUp(folders, problems))

    def tick(self) -> None:
        paths, places = self._hints.take()
        self._ticks += 1
        if self._ticks % _TICKS_PER_LOOK == 0:
            paths |= self._in_use
        self._read_all(paths | {path: place.reader for place in places for path in self._found_in(place)})

    def _found_in(self, place: Place) -> Iterator[str]:
        def note(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                self._note_problem(error.filename, error.strerror)

        if os.path.isfile(place.path):
            yield place.path
        for folder, subfolders, names in os.walk(place.path, onerror=note):
            if not place.reader.has_subfolders:
                subfolders.clear()
            yield from filter(
                None, (place.reader.transcript_of(os.path.join(folder, each)) for each in names)
            )

    def _read_all(self, paths: dict[str, Reader]) -> None:
        changed = [found for path, reader in paths.items() if (found := self._changed(reader, path))]
        if len(changed) > 1:
            changed.sort(
                key=lambda each: (each.reader.began_at(each.path, each.status), each.status.st_mtime)
            )
        done, total = 0, sum(each.status.st_size for each in changed)
        for each in changed:
            for more in self._read(each):
                self._send(Progress(done + min(more, each.status.st_size), total))
            done += each.status.st_size

    def _changed(self, reader: Reader, path: str) -> _Changed | None:
        self._in_use.pop(path, None)
        with suppress(OSError):
            status = os.stat(path)
            if time.time() - status.st_mtime < _IN_USE_SECONDS:
                self._in_use[path] = reader
            stamp = reader.stamp(path, status)
            if stat.S_ISREG(status.st_mode) and stamp != self._stamps.get(_key(path)):
                return _Changed(reader, path, status, stamp)
        return None

    def _read(self, changed: _Changed) -> Iterator[int]:
        """Gives the bytes that are done. The bookmark goes last, so an interruption loses nothing."""
        reader, path, status, stamp = changed
        environment = self._environment_of(path)
        key, reading = _key(path), Reading(Path(path), environment)
        if key in self._stamps and (bookmark := self._bookmark_of(key)):
            with suppress(ValueError):
                reading.state, reading.skipped = orjson.loads(bookmark.state), Counter(bookmark.skipped)
        self._stamps[key] = stamp
        try:
            for sessions in filter(None, reader.read(reading)):
                self._send(Batch(reader.agent, sessions))
                yield reading.done_bytes
            state = orjson.dumps(reading.state)
        except FileNotFoundError:
            return
        except OSError as error:
            self._note_problem(path, error.strerror)
        except MISSHAPEN as error:
            self._note_problem(path, f"its form is unknown ({type(error).__name__})")
        else:
            self._problems.pop(path, None)
            self._send(FileRead(reader.agent, key, Bookmark(stamp, state, dict(+reading.skipped))))
        yield status.st_size

    def _environment_of(self, path: str) -> Environment:
        places = self._environments
        return places[max(places, key=lambda place: path.startswith(place.path))]

    def _note_problem(self, path: str, cause: str | None) -> None:
        self._problems[path] = f"Cannot read {path}: {cause}.".encode(errors="replace").decode()


def _key(path: str) -> str:
    return short_hash(os.fsencode(path))


def main() -> None:
    orders: SimpleQueue[Follow] = SimpleQueue()
    bookmarks: SimpleQueue[Bookmark | None] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                message: Any = pickle.load(sys.stdin.buffer)
                (orders if isinstance(message, Follow) else bookmarks).put(message)
        # The daemon has gone, and nothing here needs finishing.
        os._exit(0)

    def send(message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        try:
            sys.stdout.buffer.write(len(data).to_bytes(4) + data)
            sys.stdout.buffer.flush()
        except OSError:
            os._exit(0)

    def bookmark_of(file: str) -> Bookmark | None:
        send(BookmarkWanted(file))
        return bookmarks.get()

    threading.Thread(target=listen, daemon=True).start()
    follower = Follower(send, bookmark_of)
    while True:
        try:
            order = orders.get(timeout=_TICK_SECONDS)
        except Empty:
            follower.tick()
        else:
            follower.follow(order)


if __name__ == "__main__":
    main()
