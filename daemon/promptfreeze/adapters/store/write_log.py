"""Copying SQLite's write-ahead log into the store. That waits for the disk, so a thread does most of it."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_LONGEST_BYTES = 4 * 2**20
# SQLite copies the log itself, inside a commit, only where the thread cannot keep up.
_BACKSTOP_PAGES = 20_000


class WriteLog:
    def __init__(self, store: Path, writer: sqlite3.Connection) -> None:
        self._store = store
        self._file = Path(f"{store}-wal")
        self._writer = writer
        self._holds_deleted = False
        self._shortening: asyncio.Task[None] | None = None
        # The file shrinks to this size when the log starts again, so a larger one is a longer log.
        writer.execute(f"PRAGMA journal_size_limit = {_LONGEST_BYTES}")
        writer.execute(f"PRAGMA wal_autocheckpoint = {_BACKSTOP_PAGES}")

    def keep_short(self) -> None:
        with suppress(OSError):
            is_idle = self._shortening is None or self._shortening.done()
            if is_idle and (self._holds_deleted or self._file.stat().st_size > _LONGEST_BYTES):
                self._shortening = asyncio.create_task(self._checkpoint())

    def note_deletion(self) -> None:
        """Deleted text stays in the log until that is emptied, which a reader can put off."""
        self._holds_deleted = True

    async def empty(self) -> None:
        """Wait for the checkpoint that a deletion's commit started. It goes on if the call is cancelled."""
        if self._holds_deleted and self._shortening:
            await asyncio.wait([self._shortening])

    def close(self) -> None:
        if self._shortening:
            self._shortening.cancel()

    async def _checkpoint(self) -> None:
        with suppress(sqlite3.Error):
            await asyncio.to_thread(self._copy)
            # Only the writer can take what came meanwhile without falling behind again.
            mode = "TRUNCATE" if self._holds_deleted else "PASSIVE"
            (was_busy, _, _) = self._writer.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
            self._holds_deleted &= bool(was_busy)

    def _copy(self) -> None:
        with closing(sqlite3.connect(f"{self._store.as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
