"""The one SQLite database: opening it, and one transaction per change."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from promptfreeze_protocol.errors import Reason, Refusal

from .migrations import STORE_VERSION, upgrade
from .write_log import WriteLog

# The daemon is the only writer, so a lock is held only by a reader that a checkpoint waits for.
_LOCK_SECONDS = 0.05


class Database:
    """Used from the event loop only. A slow query takes a `reader` to a worker thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._on_rollback: list[Callable[[], None]] = []
        self._on_commit: list[Callable[[], None]] = []
        # SQLite gives these the store's mode, and they would stay read-only after the store is mended.
        for suffix in ("-wal", "-shm"):
            with suppress(OSError):
                Path(f"{path}{suffix}").chmod(0o600)
        with self._explaining_failure():
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=_LOCK_SECONDS)
            self._prepare()
            self.log = WriteLog(path, self._connection)

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._explaining_failure():
            return self._connection.execute(sql, values).fetchall()

    def write(self, sql: str, *values: object) -> None:
        assert self._connection.in_transaction
        self._connection.execute(sql, values)

    def insert(self, table: str, on_conflict: str = "", /, **columns: object) -> None:
        self.write(_insertion(table, tuple(columns), on_conflict), *columns.values())

    def put(self, table: str, /, **columns: object) -> None:
        """Insert the row, or update the one that has its key, which is the first column given."""
        changes = ", ".join(f"{name} = excluded.{name}" for name in list(columns)[1:])
        self.insert(table, f"DO UPDATE SET {changes}", **columns)

    def write_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        assert self._connection.in_transaction
        self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. A nested transaction joins the outer one. Never `await` inside."""
        if self._connection.in_transaction:
            yield
            return
        changes_before = self._connection.total_changes
        try:
            with self.log.turn_to_write, self._explaining_failure(), self._connection:
                self._connection.execute("BEGIN")
                yield
        except BaseException as error:
            self._on_commit.clear()
            refused_early = isinstance(error, Refusal) and error.reason != Reason.STORAGE_FAILED
            if not refused_early or self._connection.total_changes != changes_before:
                for forget in self._on_rollback:
                    forget()
            raise
        self.log.keep_short()
        effects, self._on_commit = self._on_commit, []
        for effect in effects:
            effect()

    def after_commit(self, effect: Callable[[], None]) -> None:
        """Run `effect` once, if the current transaction commits."""
        self._on_commit.append(effect)

    def on_rollback(self, forget: Callable[[], None]) -> None:
        """Register a cache of stored values, to be emptied whenever writes are undone."""
        self._on_rollback.append(forget)

    @contextmanager
    def reader(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.as_uri()}?mode=ro"
        with self._explaining_failure(), closing(sqlite3.connect(uri, uri=True)) as connection:
            # Damaged text in one row must not end a query over all.
            connection.text_factory = partial(str, encoding="utf-8", errors="replace")
            yield connection

    def close(self) -> None:
        self.log.close()
        with self.log.turn_to_write:
            self._connection.close()

    def _prepare(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > STORE_VERSION:
            raise Refusal(
                Reason.STORAGE_FAILED,
                f"The store {self.path} is from a newer promptfreeze (format {version}; this one reads "
                f"{STORE_VERSION}). It was left untouched. Upgrade promptfreeze.",
            )
        if version == 0:
            self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # With a write-ahead log, NORMAL survives a killed process without a disk flush per change.
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = ON;"
        )
        if version < STORE_VERSION:
            upgrade(self._connection, version)
        if self._connection.execute("PRAGMA auto_vacuum").fetchone() == (0,):
            # An older store is copied once, so that it can shrink. Without room, the next start tries.
            with suppress(sqlite3.Error):
                self._connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")
        # What a migration or a killed daemon erased is in the file until the log is copied over it.
        with suppress(sqlite3.Error):
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            # Python raises an error without a name for text that is not UTF-8, and quotes that text.
            name = getattr(error, "sqlite_errorname", None)
            cause = error if name else "it holds text that is not UTF-8"
            damaged = not name or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            remedy = (
                "Restore it from a backup, or move it aside to start with an empty one"
                if damaged
                else "Check the disk's free space and the file's permissions, then try again"
            )
            message = f"The store {self.path} cannot be used: {cause}. Nothing was changed. {remedy}."
            raise Refusal(Reason.STORAGE_FAILED, message) from error


@cache
def _insertion(table: str, columns: tuple[str, ...], on_conflict: str) -> str:
    marks, conflict = ", ".join("?" * len(columns)), on_conflict and f"ON CONFLICT {on_conflict}"
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks}) {conflict}"
