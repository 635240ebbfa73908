"""OpenCode: one SQLite database for all sessions, in which an answer's row is filled in as it ends."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import (
    COMPACTED,
    OVER_AFTER_SECONDS,
    Environment,
    LoggedRequest,
    LoggedSession,
)
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.causes import Cause

from .reader import (
    MISSHAPEN,
    REQUESTS_PER_BATCH,
    Reader,
    Reading,
    Record,
    decoded,
    folder_in,
    may_be_running,
    name,
    project_folder,
    request_id,
    seconds,
)
from .rules import RuleFiles

_RULE_NAMES = ("AGENTS.md", "CLAUDE.md")
_MESSAGES = """
    SELECT m.rowid, m.id, m.data, s.id, s.parent_id, s.directory, s.time_created
    FROM message m JOIN session s ON s.id = m.session_id WHERE {} ORDER BY m.rowid LIMIT ?
"""
_SESSIONS_KEPT = 200
_OWN_PROMPT = Cause(kind="own_prompt")
_Row = tuple[int, str, str, str, str | None, str, int]


class OpenCodeReader(Reader):
    agent = "OpenCode"
    has_subfolders = False

    def folders(self, environment: Environment) -> list[Path]:
        data = folder_in(environment, "XDG_DATA_HOME", Path(environment.home, ".local/share")) / "opencode"
        named = environment.variables.get("OPENCODE_DB")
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
                yield from _Pass(db, reading).batches()
        except sqlite3.Error as error:
            raise OSError(0, f"SQLite says {error.sqlite_errorname}") from None


class _Pass:
    def __init__(self, db: sqlite3.Connection, reading: Reading) -> None:
        self._db, self._reading, self._rules = db, reading, RuleFiles(_RULE_NAMES)
        row, last_id = reading.state.get("row", 0), reading.state.get("id")
        # SQLite numbers rows anew after the last ones are deleted.
        if db.execute("SELECT id FROM message WHERE rowid = ?", (row,)).fetchone() != (last_id,):
            reading.start_again()
        self._last_turns: dict[str, Record] = reading.state.setdefault("last_turns", {})

    def batches(self) -> Iterator[list[LoggedSession]]:
        """Each query is short and finished at once, so OpenCode's checkpoints never wait for long."""
        state = self._reading.state
        unfinished, state["unfinished"] = state.get("unfinished", []), []
        yield self._sessions([row for each in unfinished for row in self._rows("m.id = ?", each)])
        while rows := self._rows("m.rowid > ?", state.get("row", 0)):
            state["row"], state["id"] = rows[-1][0], rows[-1][1]
            self._reading.done_bytes += sum(len(str(row[2])) for row in rows)
            yield self._sessions(rows)
        self._count_unread()
        for key in list(self._last_turns)[:-_SESSIONS_KEPT]:
            del self._last_turns[key]

    def _rows(self, condition: str, value: object) -> list[_Row]:
        return self._db.execute(_MESSAGES.format(condition), (value, REQUESTS_PER_BATCH)).fetchall()

    def _count_unread(self) -> None:
        """Version 2 keeps its answers in another table."""
        with suppress(sqlite3.OperationalError):
            [(count,)] = self._db.execute("SELECT count(*) FROM session_message WHERE type = 'assistant'")
            self._reading.skipped["of an unknown kind"] = count

    def _sessions(self, rows: list[_Row]) -> list[LoggedSession]:
        sessions: dict[str, LoggedSession] = {}
        for _, message_id, data, session_id, parent, directory, session_began in rows:
            try:
                key, folder = short_hash(session_id), project_folder(directory, self._reading.path)
                if request := self._request(message_id, decoded(data), key, folder, session_began):
                    blank = LoggedSession(key, folder, [], short_hash(parent) if parent else None)
                    sessions.setdefault(key, blank).requests.append(request)
            except MISSHAPEN:
                self._reading.skipped["unreadable"] += 1
        return [self._with_rules(session) for session in sessions.values()]

    def _with_rules(self, session: LoggedSession) -> LoggedSession:
        """OpenCode reads its rules anew for each request."""
        started_at = session.requests[-1].started_at
        if session.parent or not may_be_running(started_at):
            return session
        return session._replace(files=self._rules.as_of(session.folder, started_at))

    def _request(
        self, message_id: str, message: Record, key: str, folder: str, session_began: int
    ) -> LoggedRequest | None:
        if message["role"] != "assistant":
            return None
        times, tokens = message["time"], message["tokens"]
        started_at, cache = seconds(times["created"]), tokens.get("cache") or {}
        if not times.get("completed"):
            if time.time() - started_at < OVER_AFTER_SECONDS:
                self._reading.state["unfinished"].append(name(message_id))
            return None
        prompt_tokens = tokens["input"] + cache.get("read", 0) + cache.get("write", 0)
        is_aborted = (message.get("error") or {}).get("name") == "MessageAbortedError"
        if not prompt_tokens and not is_aborted:
            return None
        raw = {
            "input_tokens": tokens["input"],
            "cache_read_input_tokens": cache.get("read"),
            "cache_creation_input_tokens": cache.get("write"),
            "output_tokens": tokens["output"] + tokens.get("reasoning", 0),
        }
        request = LoggedRequest(
            # A fork's copy has a new id, but the same times.
            request_id(
                started_at, f"{times['created']} {times['completed']} {prompt_tokens} {raw['output_tokens']}"
            ),
            started_at,
            name(message["providerID"]),
            name(message["modelID"]),
            read_usage(raw) if prompt_tokens else None,
            purpose="compaction" if message.get("summary") is True else "turn",
            outcome="stopped" if is_aborted else "completed",
            settings={"effort": name(message.get("variant") or "default")},
        )
        mode = name(message.get("agent") or message.get("mode") or "default")
        request = self._after_last_turn(request, key, folder, mode)
        return request if times["created"] >= session_began else None

    def _after_last_turn(self, request: LoggedRequest, key: str, folder: str, mode: str) -> LoggedRequest:
        last = self._last_turns.get(key)
        if request.purpose == "compaction":
            if last:
                last["compacted"] = True
            return request._replace(hints=(_OWN_PROMPT,))
        if request.usage is None:
            return request
        self._last_turns.pop(key, None)
        self._last_turns[key] = {"id": request.id, "at": request.started_at, "mode": mode}
        if last is None:
            return request
        hints = self._rules.changes(folder, last["at"], request.started_at)
        if mode != last["mode"]:
            hints = (Cause(kind="setting_changed", setting="agent", before=last["mode"], after=mode), *hints)
        return request._replace(previous=last["id"], hints=(COMPACTED,) if last.get("compacted") else hints)
