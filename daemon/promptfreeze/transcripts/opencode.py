"""OpenCode: one SQLite database for all sessions, in which an answer's row is filled in as it ends."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from promptfreeze.core.transcripts import Environment, LoggedSession

from .opencode_messages import MessageReader, MessageRow
from .reader import MISSHAPEN, REQUESTS_PER_BATCH, Reader, Reading, decoded, folder_in

# By the table of messages: that of their sessions, and the column that has a message's kind.
_TABLES = {"message": ("session", "NULL"), "session_message": ("session_v2", "m.type")}
_ROWS = """
    SELECT m.rowid, m.id, m.data, {2}, s.id, s.parent_id, s.directory, s.time_created
    FROM {0} m JOIN {1} s ON s.id = m.session_id WHERE {3} ORDER BY m.rowid LIMIT ?
"""
_NOT_COPIED = " AND m.id NOT IN (SELECT id FROM message)"


class OpenCodeReader(Reader):
    agent = "OpenCode"
    has_subfolders = False

    def folders(self, environment: Environment) -> list[Path]:
        data, named = _data_folder(environment), environment.variables.get("OPENCODE_DB")
        return [data / named] if named and named != ":memory:" else [data]

    def transcript_of(self, path: str) -> str | None:
        path = path.removesuffix("-wal")
        return path if os.path.basename(path).startswith("opencode") and path.endswith(".db") else None

    def stamp(self, path: str, status: os.stat_result) -> str:
        with suppress(OSError):
            return f"{super().stamp(path, status)} {super().stamp(path, os.stat(f'{path}-wal'))}"
        return super().stamp(path, status)

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        # Even a read-only connection would create the log's files beside a database that is at rest.
        mode = "mode=ro" if os.path.exists(f"{reading.path}-wal") else "immutable=1"
        try:
            with closing(sqlite3.connect(f"{reading.path.as_uri()}?{mode}", uri=True, timeout=0.5)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                yield from _read_database(db, reading)
        except sqlite3.Error as error:
            raise OSError(0, f"SQLite says {error.sqlite_errorname}") from None


class OpenCodeFilesReader(Reader):
    """Before the database, each session and each message had a file."""

    agent = "OpenCode"

    def folders(self, environment: Environment) -> list[Path]:
        return list(filter(os.path.isdir, [_data_folder(environment) / "storage/session"]))

    def transcript_of(self, path: str) -> str | None:
        return path if path.endswith(".json") else None

    def stamp(self, path: str, status: os.stat_result) -> str:
        with suppress(OSError, ValueError):
            last = os.path.join(folder := _messages_folder(Path(path)), max(os.listdir(folder)))
            return f"{super().stamp(path, status)} {super().stamp(path, os.stat(last))}"
        return super().stamp(path, status)

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        reading.start_again()
        try:
            session = decoded(reading.path.read_bytes())
            facts = session.get("parentID"), session.get("directory"), session["time"]["created"]
        except MISSHAPEN:
            reading.skipped["unreadable"] += 1
            facts = None, None, 0
        messages, files = MessageReader(reading), iter(sorted(_messages_folder(reading.path).glob("*.json")))
        while batch := list(islice(files, REQUESTS_PER_BATCH)):
            rows = (
                MessageRow(each.stem, each.read_bytes(), None, reading.path.stem, *facts) for each in batch
            )
            yield messages.sessions(rows)


def _data_folder(environment: Environment) -> Path:
    return folder_in(environment, "XDG_DATA_HOME", Path(environment.home, ".local/share")) / "opencode"


def _messages_folder(session: Path) -> Path:
    return session.parents[2] / "message" / session.stem


def _read_database(db: sqlite3.Connection, reading: Reading) -> Iterator[list[LoggedSession]]:
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    tables = [table for table, (sessions, _) in _TABLES.items() if {table, sessions} <= names]
    if names and not tables:
        raise OSError(0, "its tables are of an unknown version")
    for table in reading.state.keys() & tables:
        row, last_id = reading.state.get(table, {}).get("last", (0, None))
        # SQLite numbers rows anew after the last ones are deleted.
        if row and db.execute(f"SELECT id FROM {table} WHERE rowid = ?", (row,)).fetchone() != (last_id,):
            reading.start_again()
    for table in tables:
        yield from _read_table(db, table, reading, _NOT_COPIED * (table != tables[0]))
    if "session_message" in names.difference(tables):
        # Previews of version 2 wrote here, some of them a copy of what the other table has.
        [(count,)] = db.execute("SELECT count(*) FROM session_message WHERE type = 'assistant'")
        reading.skipped["of an unknown kind"] = count


def _read_table(
    db: sqlite3.Connection, table: str, reading: Reading, only: str
) -> Iterator[list[LoggedSession]]:
    """Each query is short and finished at once, so OpenCode's checkpoints never wait for long."""

    def rows_where(condition: str, value: object) -> list[Any]:
        sql = _ROWS.format(table, *_TABLES[table], condition + only)
        return db.execute(sql, (value, REQUESTS_PER_BATCH)).fetchall()

    messages, state = MessageReader(reading), reading.state.setdefault(table, {"last": (0, None)})
    unfinished, state["unfinished"] = state.get("unfinished", []), messages.unfinished
    yield messages.sessions(
        MessageRow(*row[1:]) for each in unfinished for row in rows_where("m.id = ?", each)
    )
    while rows := rows_where("m.rowid > ?", state["last"][0]):
        state["last"] = rows[-1][:2]
        reading.done_bytes += sum(len(str(row[2])) for row in rows)
        yield messages.sessions(MessageRow(*row[1:]) for row in rows)
