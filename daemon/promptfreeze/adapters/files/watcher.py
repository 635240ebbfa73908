"""Says when something in a watch plan may have changed. A hint is a reason to scan, never the truth."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from attrs import define

from .disk_view import DiskView
from .watch_backends import Backend, Cancel, native_backend
from .watch_plan import Interest, WatchPlan

__all__ = ["WatchPlan", "Watcher"]

POLL_SECONDS = 2.0
# The first hint goes out at once; a storm then gets one per this interval.
HINT_SPACING_SECONDS = 0.01


class Watcher:
    """Construct it on the event loop, where `on_hint` is called. The methods work from any thread."""

    def __init__(self, on_hint: Callable[[], None], backend: Backend | None = None) -> None:
        self.problem: str | None = None
        """Why changes are being polled for, if they are."""
        self._loop = asyncio.get_running_loop()
        self._on_hint = on_hint
        self._backend = backend or native_backend()
        self._lock = threading.Lock()
        self._watches: dict[str, _Watch] = {}
        self._interests: Mapping[str, Interest] = {}
        self._closed = False
        self._hint_due = False
        self._hint_scheduled = False
        self._poll_timer: asyncio.TimerHandle | None = None

    @property
    def watch_count(self) -> int:
        return len(self._watches)

    def follow(self, plan: WatchPlan) -> bool:
        """Watches `plan`. True if some of it was unwatched until now, so that the caller scans again."""
        disk = DiskView()
        for path in plan.paths:
            disk.pin(path)
        interests = (plan | disk.plan()).folders
        with self._lock:
            if self._closed:
                return False
            before, self._interests = self._interests, interests
            widened = any(_widens(before.get(folder), wanted) for folder, wanted in interests.items())
            added = self._replace_watches(self._backend.choose(interests))
        if self.problem:
            self._on_loop(self._keep_polling)
        return added or widened

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._replace_watches({})
            self._backend.close()

    def _replace_watches(self, wanted: Mapping[str, bool]) -> bool:
        identities = {folder: _identity(folder, recursive) for folder, recursive in wanted.items()}
        for folder, watch in list(self._watches.items()):
            if watch.is_lost or watch.identity != identities.get(folder):
                self._watches.pop(folder).cancel()
        added, problem = False, None
        for folder, identity in identities.items():
            if folder in self._watches or identity is None:
                continue
            watch = _Watch(identity, self._changed, self._hint)
            try:
                watch.cancel = self._backend.watch(folder, wanted[folder], watch)
            except (FileNotFoundError, NotADirectoryError):
                continue  # Gone since the scan, which the watch on its parent reports.
            except OSError as error:
                problem = (
                    f"Cannot watch every input folder ({error.strerror or error}); "
                    f"checking for changes every {POLL_SECONDS:g} seconds instead."
                )
            else:
                self._watches[folder] = watch
                added = True
        self.problem = problem
        return added

    def _changed(self, folder: str, name: str) -> None:
        interest = self._interests.get(folder)
        if not self._hint_due and interest and interest.covers(folder, name):
            self._hint()

    def _hint(self) -> None:
        if not self._hint_due:
            self._hint_due = True
            self._on_loop(self._schedule_hint)

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed. Raising would end the shared watch thread.
            self._loop.call_soon_threadsafe(callback)

    def _schedule_hint(self) -> None:
        if not self._hint_scheduled:
            self._deliver_hint()

    def _deliver_hint(self) -> None:
        self._hint_scheduled = self._hint_due and not self._closed
        if self._hint_scheduled:
            self._hint_due = False
            self._loop.call_later(HINT_SPACING_SECONDS, self._deliver_hint)
            self._on_hint()

    def _keep_polling(self) -> None:
        if self.problem and not self._poll_timer:
            self._poll_timer = self._loop.call_later(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        self._poll_timer = None
        self._hint()
        self._keep_polling()


@define
class _Watch:
    identity: tuple[int, int, bool]
    changed: Callable[[str, str], None]
    _hint: Callable[[], None]
    cancel: Cancel = lambda: None
    is_lost: bool = False
    """A folder made again can get the same inode number, so the identity alone does not tell."""

    def lost(self) -> None:
        self.is_lost = True
        self._hint()


def _identity(folder: str, recursive: bool) -> tuple[int, int, bool] | None:
    try:
        status = os.stat(folder)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, recursive


def _widens(before: Interest | None, now: Interest) -> bool:
    return before is not now and (before is None or before | now != before)
