"""Copying SQLite's write-ahead log into the store, and giving back the space of what was deleted.

Both go in short steps, and a thread does the waiting for the disk.
"""

import asyncio
import os
import sqlite3
import threading
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path

_LONGEST_BYTES = 4 * 2**20
# SQLite copies the log itself, inside a commit, only where the thread cannot keep up.
_BACKSTOP_PAGES = 20_000
_LONGEST_IN_BULK_BYTES = 48 * 2**20
_PAGES_PER_STEP = 128
# A commit during another connection's checkpoint can corrupt the store: sqlite.org/wal.html#walresetbug
HAS_RESET_BUG = sqlite3.sqlite_version_info < (3, 51, 3)


class WriteLog:
    def __init__(self, store: Path, writer: sqlite3.Connection) -> None:
        self.turn_to_write: AbstractContextManager[object] = (
            threading.Lock() if HAS_RESET_BUG else nullcontext()
        )
        """Held for each transaction, and for the thread's checkpoint."""
        self._store = store
        self._file = Path(f"{store}-wal")
        self._writer = writer
        self._holds_deleted = False
        self._longest_bytes = _LONGEST_BYTES
        self._tidying: asyncio.Task[None] | None = None
        self._copying: asyncio.Task[None] | None = None
        # The file shrinks to this size when the log starts again, so a larger one is a longer log.
        writer.execute(f"PRAGMA journal_size_limit = {_LONGEST_BYTES}")
        writer.execute(f"PRAGMA wal_autocheckpoint = {_BACKSTOP_PAGES}")

    def keep_short(self) -> None:
        is_idle = self._tidying is None or self._tidying.done()
        if is_idle and (self._holds_deleted or self._is_long()):
            self._tidying = asyncio.create_task(self._tidy())

    def expect_bulk(self, is_bulk: bool) -> None:
        """Many small rows touch the same pages again and again, so it pays to go to the disk less often."""
        self._longest_bytes = _LONGEST_IN_BULK_BYTES if is_bulk else _LONGEST_BYTES
        # Each insert that has a trigger copies the pages that it changes to a temporary file.
        self._writer.execute(f"PRAGMA temp_store = {'MEMORY' if is_bulk else 'DEFAULT'}")

    async def copied(self) -> None:
        """A transaction during a checkpoint would hold up the event loop, so bulk work waits here."""
        if self._copying and not self._copying.done():
            await asyncio.wait([self._copying])

    def note_deletion(self) -> None:
        """Deleted text stays in the log until that is emptied, which a reader can put off."""
        self._holds_deleted = True

    async def empty(self) -> None:
        """Wait for the tidying that a deletion's commit started. It goes on if the call is cancelled."""
        if self._holds_deleted and self._tidying:
            await asyncio.wait([self._tidying])

    def close(self) -> None:
        if self._tidying:
            self._tidying.cancel()

    def _is_long(self) -> bool:
        with suppress(OSError):
            return self._file.stat().st_size > self._longest_bytes
        return False

    async def _tidy(self) -> None:
        with suppress(sqlite3.Error):
            while True:
                # A full disk must not keep deleted text in the log.
                with suppress(sqlite3.Error):
                    await self._give_back_space()
                await asyncio.to_thread(self._flush)
                self._copying = asyncio.create_task(asyncio.to_thread(self._copy))
                await self._copying
                # Only the writer can take what came meanwhile without falling behind again.
                mode = "TRUNCATE" if self._holds_deleted else "PASSIVE"
                (was_busy, _, _) = self._writer.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
                if was_busy or not (self._holds_deleted and self._give_back_a_step()):
                    self._holds_deleted &= bool(was_busy)
                    return

    async def _give_back_space(self) -> None:
        while self._holds_deleted and not self._is_long() and self._give_back_a_step():
            await asyncio.sleep(0.001)

    def _give_back_a_step(self) -> bool:
        """Whether the store got shorter."""
        if not (before := self._free_pages()):
            return False
        self._writer.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
        return self._free_pages() < before

    def _free_pages(self) -> int:
        return int(self._writer.execute("PRAGMA freelist_count").fetchone()[0])

    def _flush(self) -> None:
        """The checkpoint flushes the log too. Done ahead, that keeps no writer waiting."""
        with suppress(OSError), self._file.open("r+b") as log:
            os.fsync(log.fileno())

    def _copy(self) -> None:
        uri = f"{self._store.as_uri()}?mode=rw"
        with self.turn_to_write, closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
