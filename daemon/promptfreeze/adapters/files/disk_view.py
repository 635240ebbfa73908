"""One pass over the file system that remembers everything it looked at.

The record says whether the pass would still give the same answer, and what to watch.
"""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple, TypeVar, cast

from promptfreeze.core.inputs.documents import DocumentError

from .text import decode
from .watch_plan import Interest, WatchPlan

MAX_FILE_CHARACTERS = 2_000_000
MAX_LINKS = 40
# A second write within one tick of a coarse clock leaves the timestamps as they were.
UNSETTLED_SECONDS = 2.0

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)
_WINDOWS_JUNCTION = 0xA0000003
_SAFE_OPEN = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NOCTTY", 0)

T = TypeVar("T")
Status = os.stat_result | int
"""What `lstat` gave, or its error number."""
Memo = Mapping[Hashable, tuple[Hashable, object]]


class DiskEntry(NamedTuple):
    """Where a path leads."""

    path: str
    """With every link resolved; if `status` is an error, as far as the path could be followed."""
    status: Status
    linked: bool = False

    @property
    def is_absent(self) -> bool:
        return isinstance(self.status, int) and self.status in _ABSENT

    @property
    def is_folder(self) -> bool:
        return not isinstance(self.status, int) and stat.S_ISDIR(self.status.st_mode)

    @property
    def is_file(self) -> bool:
        return not isinstance(self.status, int) and stat.S_ISREG(self.status.st_mode)

    @property
    def size(self) -> int:
        return 0 if isinstance(self.status, int) else self.status.st_size

    @property
    def owner(self) -> int | None:
        return None if isinstance(self.status, int) else self.status.st_uid


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class DiskView:
    def __init__(self, earlier: Sequence[Memo] = ()) -> None:
        self.memo: dict[Hashable, tuple[Hashable, object]] = {}
        self._earlier = earlier
        self._started = time.time()
        self._seen: dict[str, Status] = {}
        self._listed: dict[str, Interest] = {}
        self._pinned: set[str] = set()
        self._spellings: dict[str, _Spellings] = {}
        self._settled = True

    def find(self, folder: str, path: str) -> DiskEntry:
        """Follows `path` from the real `folder` one name at a time, so that each link is on record."""
        return self._follow(folder, path, [])

    def pin(self, path: str) -> DiskEntry:
        """Finds an absolute path, and has it watched wherever it lies."""
        trail: list[str] = []
        entry = self._follow(os.sep, path, trail)
        self._pinned.update(trail[-1:], (step for step in trail if _is_link(self._seen[step])))
        return entry

    def depend_on(self, path: str | PurePath) -> DiskEntry:
        """Pins a file that something else reads."""
        entry = self.pin(str(path))
        if entry.is_file:
            self._trust(entry.status)
        return entry

    def distrust(self) -> None:
        """The pass met a failure whose cause may end without any file changing."""
        self._settled = False

    def spellings(self, folder: DiskEntry, name: str) -> list[str]:
        """The folder's entries that are `name` in any letter case, with the exact one first."""
        if folder.path not in self._spellings:
            signature = _signature(folder.status, listed=True) if self._is_old(folder.status) else None
            self._spellings[folder.path] = _Spellings(signature, _by_folded_name(folder.path), set())
        known = self._spellings[folder.path]
        known.asked.add(name.casefold())
        return sorted(known.names.get(name.casefold(), ()), key=lambda found: (found != name, found))

    def names(self, folder: DiskEntry, interest: Interest) -> list[str]:
        """The folder's visible entries that `interest` covers, sorted."""
        self._listed[folder.path] = self._listed.get(folder.path, interest) | interest
        self._trust(folder.status)
        try:
            names = os.listdir(folder.path)
        except OSError as error:
            raise self._failure(error) from None
        return sorted(name for name in names if interest.covers(folder.path, name))

    def read(self, file: DiskEntry, parse: Callable[..., T], *how: Hashable) -> T:
        """`parse(text, *how)`, from memory while the file is unchanged. Raises DocumentError."""
        if isinstance(file.status, int):
            raise DocumentError(describe_error(file.status))
        if not file.is_file:
            raise DocumentError("is a folder" if file.is_folder else "is not a regular file")
        key, signature = (file.path, parse, how), _signature(file.status)
        remembered = (memo.get(key) for memo in (self.memo, *self._earlier))
        known = next((item for item in remembered if item and item[0] == signature), None)
        if known:
            value = known[1]
        else:
            try:
                value = parse(_read_text(file.path), *how)
            except DocumentError as error:
                value = DocumentError(str(error))
            except OSError as error:
                raise self._failure(error) from None
        if self._trust(file.status):
            self.memo[key] = signature, value
        if isinstance(value, DocumentError):
            raise DocumentError(str(value))
        return cast(T, value)

    def is_current(self) -> bool:
        """Whether the same pass would see the same now."""
        return (
            self._settled
            and all(
                _signature(_lstat(path), path in self._listed) == _signature(status, path in self._listed)
                for path, status in self._seen.items()
            )
            and all(known.is_current(folder) for folder, known in self._spellings.items())
        )

    def plan(self, within: Iterable[str] = ()) -> WatchPlan:
        """Watches what was pinned, and what was looked at in these real folders."""
        prefixes = tuple(folder.rstrip(os.sep) + os.sep for folder in within)
        names: defaultdict[str, set[str]] = defaultdict(set)
        for path in self._seen:
            if path.startswith(prefixes) or path in self._pinned:
                folder, name = os.path.split(path)
                names[folder].add(name.casefold())
        looked_up = {folder: Interest(frozenset(found)) for folder, found in names.items()}
        return WatchPlan(looked_up) | WatchPlan(self._listed)

    def _follow(self, folder: str, path: str, trail: list[str]) -> DiskEntry:
        pending = _steps(path)
        here, links = folder, 0
        status: Status | None = None
        while pending:
            name = pending.pop()
            if name == os.pardir:
                here, status = os.path.dirname(here), None
                continue
            step = os.path.join(here, name)
            status = self._status(step)
            trail.append(step)
            if isinstance(status, int):
                return DiskEntry(step, status, links > 0)
            if _is_link(status):
                links += 1
                if links > MAX_LINKS:
                    return DiskEntry(step, errno.ELOOP, True)
                try:
                    pending += _steps(os.readlink(step).removeprefix("\\\\?\\"))
                except OSError as error:
                    self._settled = False
                    return DiskEntry(step, error.errno or errno.EIO, True)
                status = None
            elif pending and not stat.S_ISDIR(status.st_mode):
                return DiskEntry(step, errno.ENOTDIR, links > 0)
            else:
                here = step
        return DiskEntry(here, self._status(here) if status is None else status, links > 0)

    def _status(self, path: str) -> Status:
        if path not in self._seen:
            status = self._seen[path] = _lstat(path)
            if _is_link(status):
                self._trust(status)
        return self._seen[path]

    def _trust(self, status: Status) -> bool:
        trusted = self._is_old(status)
        self._settled &= trusted
        return trusted

    def _is_old(self, status: Status) -> bool:
        return isinstance(status, int) or all(
            abs(self._started - moment) >= UNSETTLED_SECONDS for moment in (status.st_mtime, status.st_ctime)
        )

    def _failure(self, error: OSError) -> DocumentError:
        self.distrust()
        return DocumentError(describe_error(error.errno or errno.EIO))


class _Spellings(NamedTuple):
    signature: Hashable
    names: Mapping[str, set[str]]
    asked: set[str]

    def is_current(self, folder: str) -> bool:
        """Other entries come and go all the time in a project's folder, and need no new pass."""
        if _signature(_lstat(folder), listed=True) == self.signature:
            return True
        now = _by_folded_name(folder)
        return all(now.get(name) == self.names.get(name) for name in self.asked)


def _by_folded_name(folder: str) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            names.setdefault(name.casefold(), set()).add(name)
    return names


def describe_error(number: int) -> str:
    if number in _ABSENT:
        return "does not exist"
    if number == errno.ELOOP:
        return "is a link cycle"
    return f"cannot be read: {os.strerror(number).lower()}"


def _steps(path: str) -> list[str]:
    """The names in `path`, last first."""
    if "/" not in path and os.sep not in path and path not in ("", os.curdir):
        return [path]
    return list(reversed(PurePath(path).parts))


def _lstat(path: str) -> Status:
    try:
        return os.lstat(path)
    except OSError as error:
        return error.errno or errno.EIO
    except ValueError:
        return errno.EINVAL


def _is_link(status: Status) -> bool:
    return not isinstance(status, int) and (
        stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION
    )


def _signature(status: Status, listed: bool = False) -> Hashable:
    if isinstance(status, int):
        return status
    if stat.S_ISDIR(status.st_mode) and not listed:
        return status.st_mode
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_text(path: str) -> str:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | _SAFE_OPEN)

    too_long = DocumentError(f"is longer than {MAX_FILE_CHARACTERS:,} characters")
    with open(path, "rb", opener=opener) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise DocumentError("is not a regular file")
        if status.st_size > 4 * (MAX_FILE_CHARACTERS + 1):
            raise too_long
        try:
            text, _ = decode(file.read(status.st_size))
        except UnicodeDecodeError:
            raise DocumentError("is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise too_long
    if "\0" in text:
        raise DocumentError("is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return text
