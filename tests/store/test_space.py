"""The file shrinks after deletes, and its log is copied safely."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from promptfreeze.adapters.store import write_log
from promptfreeze.adapters.store.database import Database
from tests.simulator import ANTHROPIC, text_of
from tests.support import in_process_daemon
from tests.support.conversations import Chat

MEGABYTE = 2**20


@pytest.mark.parametrize("age", ["new", "migrated"])
async def test_deletes_and_purges_give_space_back(request, age, home, store, sim, workspace, connect):
    if age == "migrated":
        request.getfixturevalue("released")
    async with in_process_daemon(home):
        client = await connect(start=False)
        first, second, kept = [
            await Chat.open(client, sim, workspace, ANTHROPIC, route=None) for _ in range(3)
        ]
        for chat in (first, second) * 6:
            await chat.say(text_of(MEGABYTE // 4))
            await kept.say("Kept.")
        before = await kept.thread()

        def size():
            return sum(file.stat().st_size for file in store.parent.glob("promptfreeze.db*"))

        assert size() > 12 * MEGABYTE
        await client.delete_task(task_id=first.task_id)
        assert 6 * MEGABYTE < size() < 8 * MEGABYTE
        await client.close_task(task_id=second.task_id)
        await client.purge_tasks(older_than_days=0)
        assert size() < 2 * MEGABYTE and await kept.thread() == before
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_with_the_reset_bug_nothing_is_written_during_the_threads_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(write_log, "HAS_RESET_BUG", True)
    db, connect = Database(tmp_path / "store.db"), sqlite3.connect
    began, written, events = threading.Event(), threading.Event(), []

    def slow_checkpoint(_):
        began.set()
        # A write that is let through ends this wait early.
        written.wait(0.3)
        events.append("checkpoint")

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(slow_checkpoint)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    with db.transaction():
        db.log.note_deletion()
    await asyncio.to_thread(began.wait)
    with db.transaction():
        db.insert("probes", endpoint="a", last_started_at=0)
    events.append("write")
    written.set()
    await db.log.empty()
    db.close()
    assert events == ["checkpoint", "write"]
