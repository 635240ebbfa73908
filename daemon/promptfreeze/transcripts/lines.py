"""Transcripts with one JSON record a line, which only grow: reading on from where the last pass ended."""

import gzip
import os
import re
import sys
import zlib
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, cast

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import LoggedRequest, LoggedSession

from .reader import MISSHAPEN, REQUESTS_PER_BATCH, Reader, Reading, Record, decoded, seconds

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENDINGS = (".jsonl", ".jsonl.zst", ".jsonl.gz")
LONGEST_LINE = 64 * 2**20
_OPENERS: dict[str, Callable[..., Any]] = {".zst": zstd.open, ".gz": gzip.open}
_CORRUPT = (zstd.ZstdError, zlib.error, gzip.BadGzipFile, EOFError)
_BUFFER_BYTES = 2**18
_CHECKED_BYTES = 256
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]{20,40})"')


class LineParser(ABC):
    """One pass over one session's lines. All that the next pass needs is in `state`."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.state = reading, reading.state
        self.requests: list[LoggedRequest] = []

    @abstractmethod
    def take(self, line: bytes, offset: int) -> None:
        """Most bytes are in lines that tell nothing of cost, so this decodes as few lines as it can."""

    @abstractmethod
    def session(self, requests: list[LoggedRequest], *, is_last: bool) -> LoggedSession | None: ...

    def record_at(self, offset: int) -> Any:
        """Long records are noted by their place, and decoded only if they turn out to be needed."""
        with _opened(str(self.reading.path)) as file:
            file.seek(offset)
            return decoded(file.readline(LONGEST_LINE))


class LineReader(Reader):
    parser: type[LineParser]

    def transcript_of(self, path: str) -> str | None:
        return path if path.endswith(ENDINGS) else None

    def began_at(self, path: str, status: os.stat_result) -> float:
        with suppress(OSError, *_CORRUPT), _opened(path, buffer_bytes=4096) as file:
            return time_in(file.read(4096)) or status.st_mtime
        return status.st_mtime

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        reading.skipped.pop("cut off", None)
        with _opened(str(reading.path)) as file:
            _resume(file, reading)
            parser = self.parser(reading)
            try:
                yield from _parse(file, parser, reading)
            except _CORRUPT:
                reading.skipped["cut off"] += 1
        if session := parser.session(parser.requests, is_last=True):
            yield [session]


def time_in(line: bytes) -> float | None:
    with suppress(ValueError):
        if found := _TIMESTAMP.search(line):
            return seconds(found[1].decode())
    return None


def records_in(path: str) -> Iterator[Record]:
    """For a small file that is read whole."""
    with suppress(OSError), _opened(path) as file:
        while line := file.readline(LONGEST_LINE):
            with suppress(*MISSHAPEN):
                yield decoded(line)


def _opened(path: str, buffer_bytes: int = _BUFFER_BYTES) -> IO[bytes]:
    opener = _OPENERS.get(os.path.splitext(path)[1])
    return cast(IO[bytes], opener(path, "rb")) if opener else open(path, "rb", buffer_bytes)


def _resume(file: IO[bytes], reading: Reading) -> None:
    """A file that has shrunk or been rewritten is read again from its start."""
    offset = reading.state.get("offset", 0)
    if not offset or _check(file, offset) != reading.state.get("check"):
        reading.start_again()
        file.seek(0)


def _check(file: IO[bytes], offset: int) -> str:
    file.seek(max(0, offset - _CHECKED_BYTES))
    return short_hash(file.read(min(offset, _CHECKED_BYTES)))


def _parse(file: IO[bytes], parser: LineParser, reading: Reading) -> Iterator[list[LoggedSession]]:
    offset = start = file.tell()
    readline, take, requests = file.readline, parser.take, parser.requests
    while line := readline(LONGEST_LINE):
        size = len(line)
        if size == LONGEST_LINE:
            while not line.endswith(b"\n") and (line := readline(LONGEST_LINE)):
                size += len(line)
            reading.skipped["too long"] += 1
        elif line[-1] != 10 and not _is_whole(line):
            # The agent may be writing it at this moment.
            reading.skipped["cut off"] += 1
            break
        else:
            try:
                take(line if offset else line.removeprefix(BOM_UTF8), offset)
            except MISSHAPEN:
                if line.strip():
                    reading.skipped["unreadable"] += 1
        offset += size
        if len(requests) > REQUESTS_PER_BATCH:
            # Later lines may add to the last one.
            batch, requests[:] = requests[:-1], requests[-1:]
            reading.done_bytes = offset - start
            if session := parser.session(batch, is_last=False):
                yield [session]
    if reading.path.suffix not in _OPENERS:
        reading.state.update(offset=offset, check=_check(file, offset))


def _is_whole(line: bytes) -> bool:
    with suppress(*MISSHAPEN):
        return isinstance(decoded(line), dict)
    return False
