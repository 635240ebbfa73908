"""Observed conversations, in the database."""

from cachetools import LRUCache

from promptfreeze.core.observed.matching import Conversation

from . import records
from .database import Database

_MOST_CANDIDATES = 32


class ConversationStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._loaded: LRUCache[str, Conversation] = LRUCache(2 * _MOST_CANDIDATES)
        db.on_rollback(self._loaded.clear)

    def get(self, task_id: str) -> Conversation:
        if task_id not in self._loaded:
            [(record,)] = self._db.query("SELECT record FROM conversations WHERE task_id = ?", task_id)
            self._loaded[task_id] = records.load(record, Conversation)
        return self._loaded[task_id]

    def find(self, key: str) -> Conversation | None:
        """A session is one task, whichever source tells of it, and from whichever folder."""
        rows = self._db.query("SELECT task_id FROM conversations WHERE key = ? ORDER BY rowid DESC", key)
        return next(iter(records.readable(self.get, (task_id for (task_id,) in rows))), None)

    def without_key(self, workspace: str) -> list[Conversation]:
        """Those of agents that send no ids, latest first."""
        rows = self._db.query(
            "SELECT task_id FROM conversations JOIN tasks ON id = task_id WHERE workspace = ? "
            "AND (key IS NULL OR key_is_unsent) ORDER BY updated_at DESC, tasks.rowid DESC LIMIT ?",
            *(workspace, _MOST_CANDIDATES),
        )
        return records.readable(self.get, (task_id for (task_id,) in rows))

    def give_key(self, task_id: str, key: str) -> None:
        """For one that a gateway knows by no id, once a transcript has one of its turns."""
        sql = "UPDATE conversations SET key = ?, key_is_unsent = true WHERE task_id = ? AND key IS NULL"
        self._db.write(sql, key, task_id)

    def sharing(self, attempt_id: str) -> Conversation | None:
        """For a request that a gateway knows by no id, where a transcript has told of it first."""
        rows = self._db.query(
            "SELECT task_id FROM attempts WHERE id = ? AND source = 'transcript'", attempt_id
        )
        for (task_id,) in rows:
            self._db.write("UPDATE conversations SET key_is_unsent = true WHERE task_id = ?", task_id)
        return next(iter(records.readable(self.get, (task_id for (task_id,) in rows))), None)

    def used_since(self, workspace: str, time: float) -> list[Conversation]:
        """Latest first."""
        rows = self._db.query(
            "SELECT task_id FROM conversations JOIN tasks ON id = task_id WHERE workspace = ? "
            "AND updated_at >= ? ORDER BY updated_at DESC, tasks.rowid DESC LIMIT ?",
            *(workspace, time, _MOST_CANDIDATES),
        )
        return records.readable(self.get, (task_id for (task_id,) in rows))

    def idle_since(self, time: float) -> list[tuple[str, float]]:
        """The open tasks that have not been used since then, with their last use."""
        return self._db.query(
            "SELECT id, updated_at FROM tasks JOIN conversations ON id = task_id "
            "WHERE updated_at < ? AND NOT closed",
            time,
        )

    def replace(self, conversation: Conversation) -> None:
        """One that is stored already, under the same key."""
        self.put(conversation, None)

    def put(self, conversation: Conversation, key: str | None) -> None:
        self._db.insert(
            "conversations",
            "DO UPDATE SET record = excluded.record",
            task_id=conversation.task_id,
            key=key,
            record=records.dump(conversation),
        )
        self._loaded[conversation.task_id] = conversation
