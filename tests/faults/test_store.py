"""A store that is read-only, damaged, or from a newer version."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import orjson
import pytest

from promptfreeze.adapters.store.migrations import STORE_VERSION
from promptfreeze_protocol import launcher
from promptfreeze_protocol.errors import Refusal
from tests.simulator import ANTHROPIC
from tests.support import run_cli
from tests.support.conversations import Chat, refusal
from tests.support.tasks import becomes, refused, write

PAGE_BYTES = 4096
OF_TASK = "task_id = :task"
OF_THREAD = "thread_id = :thread"
# For each kind of record: the victim's rows, and a call that needs them.
RECORDS = {
    "tasks": ("id = :task", Chat.task),
    "sections": ("instr(record, CAST('Victim' AS BLOB))", Chat.refresh),
    "threads": (OF_TASK, Chat.thread),
    "messages": (OF_THREAD, Chat.thread),
    "attempts": (OF_TASK, lambda chat: chat.client.list_attempts(task_id=chat.task_id)),
}
# Cut short, a byte that is not UTF-8, and JSON of the wrong shape.
DAMAGE = ["substr(record, 1, length(record) - 9)", "CAST(x'ff' || record AS BLOB)", "CAST('7' AS BLOB)"]


@pytest.fixture
async def chat(client, sim, workspace):
    chat = await Chat.open(client, sim, workspace, ANTHROPIC)
    await chat.turn("PRIVATE words. " * 2000)
    return chat


async def stop(home):
    assert await asyncio.to_thread(launcher.stop_daemon, home)


def execute(store, sql, **values):
    with closing(sqlite3.connect(store)) as db, db:
        cursor = db.execute(sql, values)
        return cursor.fetchall() or cursor.rowcount


def overwrite(store, offset, data):
    with store.open("r+b") as file:
        file.seek(offset)
        file.write(data)


async def goes_on(chat, client):
    chat, before = replace(chat, client=client), chat.last
    await chat.turn()
    assert chat.last.extends(before)


async def test_a_read_only_store_is_read_and_nothing_is_sent(chat, home, store, connect):
    await chat.say()
    before = await chat.thread()
    await stop(home)
    # File modes do not stop the superuser. SQLite opens a file with this write version read-only.
    overwrite(store, 18, b"\3")
    chat = replace(chat, client=await connect())
    assert await chat.thread() == before and (await chat.task()).freshness.status == "fresh"
    for call in (chat.generate(), chat.say(), chat.refresh(), chat.client.delete_task(task_id=chat.task_id)):
        message = await refused(call, "storage_failed")
        assert "readonly" in message and "permissions" in message
    assert await chat.thread() == before and len(chat.sim.requests) == 1
    await stop(home)
    overwrite(store, 18, b"\2")
    await goes_on(chat, await connect())


@pytest.mark.parametrize(
    ("offset", "data", "words"),
    [
        (0, b"\0" * 16, ["not a database", "backup"]),
        (100, b"\xff" * 400, ["malformed", "backup"]),
        (60, (STORE_VERSION + 1).to_bytes(4), ["newer promptfreeze", "Upgrade"]),
    ],
    ids=["header", "schema", "newer"],
)
async def test_an_unusable_store_is_named_and_left_as_it_is(chat, home, store, connect, offset, data, words):
    await stop(home)
    whole = store.read_bytes()
    overwrite(store, offset, data)
    unusable = store.read_bytes()
    message = await refused(connect(), "daemon_unavailable")
    assert all(word in message for word in [str(store), *words]), message
    listing = await asyncio.to_thread(run_cli, "tasks")
    assert listing.returncode and words[0] in " ".join(listing.stderr.split())
    assert store.read_bytes() == unusable
    store.write_bytes(whole)
    await goes_on(chat, await connect())


async def test_a_damaged_page_stops_only_the_thread_that_it_held(chat, home, store, connect, workspace):
    other = await Chat.open(chat.client, chat.sim, workspace, ANTHROPIC)
    await other.turn()
    await stop(home)
    page = store.read_bytes().index(b"PRIVATE words. " * 260) // PAGE_BYTES
    overwrite(store, page * PAGE_BYTES, b"\xff" * PAGE_BYTES)
    client = await connect()
    message = await refused(replace(chat, client=client).thread(), "storage_failed")
    assert "backup" in message and "PRIVATE" not in message
    assert "file is damaged" in (await client.daemon_status(check_store=True)).problems[-1].message
    await goes_on(other, client)


async def test_damaged_text_in_a_column_is_named_and_not_quoted(chat, home, store, connect):
    await stop(home)
    execute(store, "UPDATE threads SET id = CAST(x'ff' || 'PRIVATE' AS TEXT)")
    message = await refused((await connect()).list_threads(task_id=chat.task_id), "storage_failed")
    assert "not UTF-8" in message and "backup" in message and "PRIVATE" not in message


@pytest.mark.parametrize(
    "damage", ["workspace = CAST(x'ff' AS TEXT)", "workspace = 7", "updated_at = 'x', closed = 'y'"]
)
async def test_a_damaged_column_hides_no_task(chat, home, store, connect, workspace, damage):
    victim = await Chat.open(chat.client, chat.sim, workspace, ANTHROPIC)
    await stop(home)
    execute(store, f"UPDATE tasks SET {damage} WHERE id = :task", task=victim.task_id)
    client = await connect()
    assert {task.task_id for task in (await client.list_tasks()).tasks} == {chat.task_id, victim.task_id}
    await client.delete_task(task_id=victim.task_id)
    assert [task.task_id for task in (await client.list_tasks()).tasks] == [chat.task_id]


@pytest.mark.parametrize(("table", "damage"), list(zip(RECORDS, DAMAGE * 2, strict=False)))
async def test_a_damaged_record_stops_only_its_task(chat, home, store, connect, workspace, table, damage):
    victim = await Chat.open(chat.client, chat.sim, workspace, ANTHROPIC, projectContract="Victim")
    await victim.turn("PRIVATE")
    await victim.say()
    # Start-up looks at every request that was being answered.
    await victim.client.acknowledge_request(request_id=(await victim.prepare()).request_id)
    await chat.turn()
    await stop(home)
    rows, needs_them = RECORDS[table]
    sql = f"UPDATE {table} SET record = {damage} WHERE {rows}"
    assert execute(store, sql, task=victim.task_id, thread=victim.thread_id)

    client = await connect()
    error = await refusal(needs_them(replace(victim, client=client)))
    assert error.reason == "storage_failed" and "damaged" in error.message and "PRIVATE" not in error.message
    await goes_on(chat, client)
    listed = {task.task_id for task in (await client.list_tasks()).tasks}
    named = [
        problem for problem in (await client.daemon_status()).problems if victim.task_id in problem.message
    ]
    assert chat.task_id in listed and (victim.task_id in listed) != bool(named)
    assert (await client.get_report(titles=True)).tasks == 2
    assert (await client.purge_tasks(older_than_days=0)).task_ids == []
    write(workspace, "AGENTS.md", "Be brief.")
    await becomes(client, "stale")
    [found] = (await client.daemon_status(check_store=True)).problems
    assert found.kind == "store" and victim.task_id in found.message
    await client.delete_task(task_id=victim.task_id)
    assert (await client.daemon_status(check_store=True)).problems == []
    assert "ERROR" not in home.log_path.read_text()


async def test_a_damaged_task_hides_no_other_and_doctors_remedy_removes_it(
    chat, home, store, connect, workspace
):
    child = await chat.client.open_task(workspace=workspace.as_uri(), parent_task_id=chat.task_id)
    old = await chat.client.open_task(workspace=workspace.as_uri(), parent_task_id=chat.task_id)
    await chat.client.close_task(task_id=old.task_id)
    await stop(home)
    execute(store, f"UPDATE tasks SET record = {DAMAGE[0]} WHERE id != :task", task=chat.task_id)
    doctor = await asyncio.to_thread(run_cli, "doctor", "--json", cwd=workspace)
    checks = [check for check in orjson.loads(doctor.stdout)["checks"] if check["name"] == "store"]
    assert doctor.returncode == 1 and [check["status"] for check in checks] == ["fault", "fault"]
    assert f"`promptfreeze tasks delete {child.task_id}`" in doctor.stdout

    client = await connect()
    assert [task.task_id for task in (await client.list_tasks(limit=1)).tasks] == [chat.task_id]
    assert (await client.purge_tasks(older_than_days=0)).task_ids == [old.task_id]
    await client.delete_task(task_id=chat.task_id)
    assert (await asyncio.to_thread(run_cli, "tasks", "delete", child.task_id, "--yes")).returncode == 0
    assert (await asyncio.to_thread(run_cli, "doctor", cwd=workspace)).returncode == 0


@pytest.mark.parametrize(
    ("damage", "is_lost"),
    [
        (f"attempt_routes SET record = {DAMAGE[0]}", True),
        (f"attempts SET footprint = {DAMAGE[2]}, reason = CAST(x'ff' AS TEXT)", True),
        (f"accounts SET record = {DAMAGE[1]}", False),
    ],
    ids=["route", "request", "totals"],
)
async def test_a_damaged_row_of_the_ledger_fails_no_report(chat, home, store, connect, damage, is_lost):
    before = (await chat.task()).cost
    await stop(home)
    execute(store, f"UPDATE {damage}")
    client = await connect()
    assert (await client.get_report()).cost == before.total
    assert (await client.get_task(task_id=chat.task_id)).cost == before
    assert len((await client.daemon_status(check_store=True)).problems) == is_lost
    await goes_on(chat, client)
    assert (await client.get_report()).attempts == 2


async def test_a_new_task_mends_a_damaged_section_that_it_shares(chat, home, store, connect, workspace):
    await stop(home)
    execute(store, f"UPDATE sections SET record = {DAMAGE[0]}")
    client = await connect()
    with pytest.raises(Refusal, match="damaged"):
        await client.get_prompt(task_id=chat.task_id)
    await Chat.open(client, chat.sim, workspace, ANTHROPIC)
    await stop(home)
    await goes_on(chat, await connect())
