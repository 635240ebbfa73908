"""Reads the whole store, to find what is damaged. It runs in a worker thread, on a connection of its own."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from promptfreeze.core.cache.cache_entry import CacheEntry
from promptfreeze.core.observed.matching import Conversation
from promptfreeze.core.prompt.sections import Section
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze.core.threads.records import DraftRecord, Entry, ThreadRecord
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.threads import Artifact
from promptfreeze_protocol.models.usage import Attempt

from . import records
from .database import Database

_IN_THREAD = "(SELECT task_id FROM threads WHERE threads.id = thread_id)"
# For each kind of record: its name for users, and the query for its task and its bytes.
# A task's totals and a probe's evidence are left out, since damaged ones are made again.
_RECORDS: dict[type, tuple[str, str]] = {
    TaskRecord: ("settings", "SELECT id, record FROM tasks"),
    Section: ("prompt", "SELECT task_id, record FROM section_uses JOIN sections USING (digest)"),
    ThreadRecord: ("threads", "SELECT task_id, record FROM threads"),
    Entry: ("messages", f"SELECT {_IN_THREAD}, record FROM messages"),
    Artifact: ("artifacts", f"SELECT {_IN_THREAD}, record FROM artifacts"),
    DraftRecord: ("drafts", f"SELECT {_IN_THREAD}, record FROM drafts"),
    Conversation: ("conversation", "SELECT task_id, record FROM conversations"),
    Attempt: ("requests", "SELECT task_id, record FROM attempts"),
    CacheEntry: ("requests", "SELECT task_id, footprint FROM attempts WHERE footprint IS NOT NULL"),
    Route: (
        "route",
        "SELECT task_id, record FROM (SELECT DISTINCT task_id, route_id FROM attempts) "
        "JOIN attempt_routes ON id = route_id",
    ),
}


def find_damage(db: Database) -> list[str]:
    """One message for each damaged task, and one if the file itself is damaged."""
    damaged: dict[str, dict[str, None]] = defaultdict(dict)
    with db.reader() as reader:
        try:
            for task_id, name in _damaged_records(reader):
                damaged[task_id][name] = None
            is_whole = reader.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
        except sqlite3.DatabaseError:
            is_whole = False
    found = [
        f"The stored {' and '.join(names)} of task {task_id} cannot be read. Restore the store from a "
        f"backup, or run `promptfreeze tasks delete {task_id}`."
        for task_id, names in damaged.items()
    ]
    if not is_whole:
        found.append("The store's file is damaged. Restore it from a backup, or move it aside.")
    return found


def _damaged_records(reader: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    for kind, (name, sql) in _RECORDS.items():
        for task_id, record in reader.execute(sql):
            try:
                records.load(record, kind)
            except Refusal:
                yield task_id, name
