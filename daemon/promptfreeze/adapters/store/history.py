"""The consent to read transcripts, how far each has been read, and what must not be read in again."""

from collections import Counter, defaultdict

import orjson

from promptfreeze.core.transcripts import Bookmark, Environment, FileRead
from promptfreeze_protocol.models.history import AgentHistory

from .database import Database


class HistoryStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def environments(self) -> list[Environment]:
        rows = self._db.query("SELECT home, variables FROM import_consents ORDER BY rowid")
        return [Environment(home, orjson.loads(variables)) for home, variables in rows]

    def add_consent(self, environment: Environment) -> None:
        variables = orjson.dumps(environment.variables, option=orjson.OPT_SORT_KEYS)
        self._db.insert("import_consents", "DO NOTHING", home=environment.home, variables=variables)

    def withdraw_consent(self) -> None:
        self._db.write("DELETE FROM import_consents")

    def stamps(self) -> dict[str, str]:
        return dict(self._db.query("SELECT file, stamp FROM transcripts"))

    def bookmark(self, file: str) -> Bookmark | None:
        rows = self._db.query("SELECT stamp, state, skipped FROM transcripts WHERE file = ?", file)
        return next((Bookmark(stamp, state, orjson.loads(skipped)) for stamp, state, skipped in rows), None)

    def save(self, read: FileRead) -> None:
        stamp, state, skipped = read.bookmark
        self._db.put(
            "transcripts",
            file=read.file,
            agent=read.agent,
            stamp=stamp,
            skipped=orjson.dumps(skipped),
            state=state,
        )

    def deleted_until(self, session_key: str) -> float:
        """The time of the last request of this session that the user has deleted."""
        rows = self._db.query("SELECT until FROM deleted_sessions WHERE key = ?", session_key)
        return float(rows[0][0]) if rows else float("-inf")

    def deleted(self, request_ids: list[str]) -> set[str]:
        sql = "SELECT id FROM deleted_requests WHERE id IN (SELECT value FROM json_each(?))"
        return {each for (each,) in self._db.query(sql, orjson.dumps(request_ids).decode())}

    def state_cost(self, task_id: str, cost: float | None) -> None:
        if cost is None:
            self._db.write("DELETE FROM stated_costs WHERE task_id = ?", task_id)
        else:
            self._db.put("stated_costs", task_id=task_id, cost=cost)

    def summary(self, folders: dict[str, list[str]]) -> list[AgentHistory]:
        """It reads many rows, so it runs in a worker thread."""
        files: Counter[str] = Counter()
        skipped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        with self._db.reader() as reader:
            for agent, causes, count in reader.execute(
                "SELECT agent, skipped, count(*) FROM transcripts GROUP BY 1, 2"
            ):
                files[agent] += count
                skipped[agent].update({cause: each * count for cause, each in orjson.loads(causes).items()})
            counts = {
                agent: {"sessions": sessions, "requests": requests}
                for agent, sessions, requests in reader.execute(
                    "SELECT agent, count(DISTINCT task_id) FILTER (WHERE parent_id IS NULL), count(*) "
                    "FROM attempts JOIN tasks ON tasks.id = task_id "
                    "WHERE source = 'transcript' GROUP BY agent"
                )
            }
        return [
            AgentHistory(
                agent=agent,
                folders=folders.get(agent, []),
                files=files[agent],
                skipped=skipped[agent],
                **counts.get(agent, {}),
            )
            for agent in dict.fromkeys([*folders, *files])
        ]
