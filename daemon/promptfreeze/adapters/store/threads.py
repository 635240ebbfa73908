"""Threads, messages, artifacts and drafts, in the database."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from weakref import WeakValueDictionary

from cachetools import LRUCache

from promptfreeze.core.threads.records import DraftRecord, Entry, ThreadRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.threads import Artifact

from . import records
from .database import Database

_CHAIN = """
WITH RECURSIVE chain (id, parent_id, steps) AS (
    SELECT id, parent_id, 0 FROM messages WHERE id = ?
    UNION ALL
    SELECT m.id, m.parent_id, steps + 1 FROM messages m JOIN chain ON m.id = chain.parent_id
)
SELECT id FROM chain ORDER BY steps DESC
"""
_DELETE_RESULTS = """
DELETE FROM commands WHERE task_id = ?2 AND coalesce(
    json_extract(CAST(result AS TEXT), '$.id'),
    json_extract(CAST(result AS TEXT), '$.message.id'),
    json_extract(CAST(result AS TEXT), '$.threadId')
) IN (VALUES (?1) UNION SELECT id FROM messages WHERE thread_id = ?1
    UNION SELECT id FROM artifacts WHERE thread_id = ?1)
"""


class ThreadStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._threads: LRUCache[str, ThreadRecord] = LRUCache(512)
        # A message is in memory once, however many forks hold it.
        self._entries: WeakValueDictionary[str, Entry] = WeakValueDictionary()
        self._latest: LRUCache[str, Entry] = LRUCache(16)
        db.on_rollback(self.forget)

    def forget(self) -> None:
        self._threads.clear()
        self._latest.clear()
        self._entries.clear()

    def forget_task(self, task_id: str) -> None:
        for cache in (self._threads, self._latest, self._entries):
            for key in [key for key, record in cache.items() if record.task_id == task_id]:
                cache.pop(key, None)

    def find(self, thread_id: str) -> ThreadRecord | None:
        if thread := self._threads.get(thread_id):
            return thread
        rows = self._db.query("SELECT record FROM threads WHERE id = ?", thread_id)
        return self._threads.setdefault(thread_id, records.load(rows[0][0], ThreadRecord)) if rows else None

    def get(self, thread_id: str) -> ThreadRecord:
        if thread := self.find(thread_id):
            return thread
        message = f"There is no thread {thread_id!r}. A task's `threadId` is its root thread."
        raise Refusal(Reason.UNKNOWN_THREAD, message)

    def ids(self, task_id: str) -> list[str]:
        rows = self._db.query("SELECT id FROM threads WHERE task_id = ? ORDER BY rowid", task_id)
        return [thread_id for (thread_id,) in rows]

    def with_requests(self, task_id: str | None = None) -> list[ThreadRecord]:
        where, values = ("", []) if task_id is None else ("AND task_id = ?", [task_id])
        rows = self._db.query(f"SELECT id FROM threads WHERE has_request {where}", *values)
        return records.readable(self.get, (thread_id for (thread_id,) in rows))

    def put(self, thread: ThreadRecord) -> ThreadRecord:
        self._db.put(
            "threads",
            id=thread.id,
            task_id=thread.task_id,
            has_request=thread.request is not None,
            record=records.dump(thread),
        )
        self._threads[thread.id] = thread
        return thread

    def entry(self, message_id: str) -> Entry:
        if entry := self._entries.get(message_id):
            return entry
        rows = self._db.query("SELECT record FROM messages WHERE id = ?", message_id)
        if not rows:
            raise Refusal(
                Reason.UNKNOWN_MESSAGE, f"There is no message {message_id!r}. Get the thread again."
            )
        return self._remember(records.load(rows[0][0], Entry))

    def put_entry(self, entry: Entry) -> None:
        self._db.write(
            "INSERT INTO messages (id, thread_id, parent_id, record) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
            *(entry.id, entry.thread_id, entry.parent_id, records.dump(entry)),
        )
        self._remember(entry)

    def newest_first(self, head_id: str | None) -> Iterator[Entry]:
        while head_id is not None:
            entry = self.entry(head_id)
            yield entry
            head_id = entry.parent_id

    def chain_ids(self, head_id: str | None) -> list[str]:
        """From the first inherited message to the head."""
        return [message_id for (message_id,) in self._db.query(_CHAIN, head_id)]

    def discard(self, entries: Iterable[Entry]) -> None:
        sql = "INSERT OR IGNORE INTO discarded (message_id) VALUES (?)"
        self._db.write_many(sql, [(entry.id,) for entry in entries])

    def begin_import(self, head_id: str | None, base_id: str | None) -> None:
        self._db.insert("imports", head_id=head_id, base_id=base_id)

    def end_import(self, head_id: str | None) -> None:
        self._db.write("DELETE FROM imports WHERE head_id = ?", head_id)

    def unfinished_imports(self) -> list[tuple[str, str | None]]:
        return self._db.query("SELECT head_id, base_id FROM imports")

    def delete_chain(self, head_id: str | None, base_id: str | None) -> None:
        after_base = takewhile(lambda each: each != base_id, reversed(self.chain_ids(head_id)))
        self._db.write_many("DELETE FROM messages WHERE id = ?", [(each,) for each in after_base])
        self._db.log.note_deletion()
        self.forget()

    def delete(self, thread: ThreadRecord) -> None:
        """With the results that were kept for a repeated call, which may hold its text."""
        self._db.write(_DELETE_RESULTS, thread.id, thread.task_id)
        self._db.write("DELETE FROM threads WHERE id = ?", thread.id)
        self._db.log.note_deletion()
        self.forget_task(thread.task_id)

    def is_discarded(self, message_id: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM discarded WHERE message_id = ?", message_id))

    def artifact(self, artifact_id: str) -> Artifact:
        rows = self._db.query("SELECT record FROM artifacts WHERE id = ?", artifact_id)
        if not rows:
            raise Refusal(Reason.UNKNOWN_ARTIFACT, f"There is no artifact {artifact_id!r}. Add it first.")
        return records.load(rows[0][0], Artifact)

    def artifacts(self, thread_id: str) -> list[Artifact]:
        rows = self._db.query("SELECT record FROM artifacts WHERE thread_id = ? ORDER BY rowid", thread_id)
        return [records.load(record, Artifact) for (record,) in rows]

    def add_artifact(self, thread_id: str, artifact: Artifact) -> None:
        self._db.insert("artifacts", id=artifact.id, thread_id=thread_id, record=records.dump(artifact))

    def draft(self, thread_id: str) -> DraftRecord:
        rows = self._db.query("SELECT record FROM drafts WHERE thread_id = ?", thread_id)
        return records.load(rows[0][0], DraftRecord) if rows else DraftRecord()

    def put_draft(self, thread_id: str, draft: DraftRecord) -> None:
        self._db.put("drafts", thread_id=thread_id, record=records.dump(draft))

    def _remember(self, entry: Entry) -> Entry:
        self._entries[entry.id] = self._latest[entry.id] = entry
        return entry
