"""An import that is stored in many batches is still all or nothing."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

from cachetools import LRUCache

from tests.simulator import ANTHROPIC
from tests.support import kill_daemon
from tests.support.conversations import Chat, refusal

LONG = [{"role": ("user", "assistant")[number % 2], "content": f"Line {number}"} for number in range(3_001)]


def stored_messages(home) -> int:
    with closing(sqlite3.connect(home.state_dir / "promptfreeze.db")) as store:
        return store.execute("SELECT count(*) FROM messages").fetchone()[0]


async def test_it_arrives_whole_and_in_order(claude):
    await claude.call("importMessages", messages=LONG)
    assert [message.text for message in (await claude.thread()).messages] == [m["content"] for m in LONG]
    await claude.generate("Done.")
    assert "Line 0" in claude.last.text and "Line 3000" in claude.last.text


async def test_a_bad_last_message_leaves_nothing(claude, home):
    first = await claude.say()
    stray = {"role": "tool", "content": [{"type": "toolResult", "callId": "none", "content": "x"}]}
    error = await refusal(claude.call("importMessages", messages=[*LONG, stray]))
    assert error.reason == "unknown_call" and "messages.3001" in error.message
    assert ((await claude.thread()).messages, stored_messages(home)) == ([first], 1)


async def test_a_write_from_another_client_is_never_lost(claude, connect, home):
    other = replace(claude, client=await connect())
    importing = asyncio.create_task(claude.call("importMessages", messages=LONG))
    said = []
    while not importing.done():
        said.append(await other.say())
    [outcome] = await asyncio.gather(importing, return_exceptions=True)
    refused = isinstance(outcome, Exception)
    assert not refused or outcome.reason == "thread_busy"
    messages = (await claude.thread()).messages
    assert all(message in messages for message in said)
    assert len(messages) == stored_messages(home) == len(said) + (0 if refused else len(LONG))


async def test_the_write_ahead_log_does_not_grow_with_the_store(claude, home):
    log, sizes = home.state_dir / "promptfreeze.db-wal", []
    for _ in range(40):
        await claude.call("importMessages", messages=[{"role": "user", "content": "x" * 1_000_000}])
        sizes.append(log.stat().st_size)
    # It is copied in the background, and starts again at a later write.
    while log.stat().st_size > 4 * 2**20:
        await claude.call("retryTurn")
    assert max(sizes) > 4 * 2**20


async def test_what_a_crash_leaves_of_an_import_goes_at_the_next_start(home, connect, workspace):
    client = await connect()
    task = await client.open_task(workspace=workspace.as_uri())
    importing = asyncio.create_task(client.import_messages(thread_id=task.thread_id, messages=LONG * 20))
    while not stored_messages(home):
        await asyncio.sleep(0)
    kill_daemon(home)
    await asyncio.gather(importing, return_exceptions=True)
    kept = (await (await connect()).get_thread(thread_id=task.thread_id)).messages
    assert len(kept) == stored_messages(home) and len(kept) in (0, 20 * len(LONG))


async def test_threads_that_do_not_fit_in_memory_together_are_all_prepared(
    claude, connect, sim, workspace, monkeypatch, daemon
):
    # Room for one thread at a time.
    monkeypatch.setattr(daemon.histories, "_loaded", LRUCache(1))
    chats = [claude, await Chat.open(await connect(), sim, workspace, ANTHROPIC)]
    for chat in chats:
        await chat.call("importMessages", messages=LONG)
    assert all("Line 3000" in request.body for request in await asyncio.gather(*(c.prepare() for c in chats)))
