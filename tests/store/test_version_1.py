"""A store that the first release wrote opens whole, and its conversations go on."""

import asyncio
import sqlite3
from contextlib import closing

import orjson
import pytest

from promptfreeze.adapters.store import migrations
from promptfreeze_protocol import launcher
from tests.support import start_daemon
from tests.support.conversations import Chat
from tests.support.gateway import RunningGateway, post

# Today's words and advice, which are not stored.
NOT_STORED = {"view", "headline", "advice", "policies", "notes", "detail", "madeAt"}
DIE = """
import os, sqlite3, psutil
connect = sqlite3.connect
def dying(*arguments, **options):
    db = connect(*arguments, **options)
    # With so small a cache, the unfinished changes reach the disk.
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(lambda sql: sql.startswith({statement!r}) and psutil.Process(os.getpid()).kill())
    return db
sqlite3.connect = dying
"""


def differences(old, new, path=""):
    """What `new` has lost or changed. It may have more."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - NOT_STORED:
            yield from differences(old[key], new.get(key), f"{path}.{key}")
    elif path.endswith(".actions") and set(old) <= set(new):
        return
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, path)
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield path, old, new


async def changed_answers(client, released):
    return [
        difference
        for method, params, old in released["answers"]
        for difference in differences(old, await client.request(method, params), method)
    ]


def rows(store, sql):
    with closing(sqlite3.connect(store)) as db:
        return db.execute(sql).fetchall()


def dump(store):
    with closing(sqlite3.connect(store)) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


async def test_it_opens_whole(upgraded, released, home, store):
    assert await changed_answers(upgraded, released) == []
    assert (await upgraded.daemon_status()).problems == []
    assert rows(store, "PRAGMA user_version") == [(migrations.STORE_VERSION,)]
    assert rows(store, "PRAGMA integrity_check") == [("ok",)] and not rows(store, "PRAGMA foreign_key_check")
    for task_id, text in released["contexts"].items():
        now = (home.state_dir / "tasks" / task_id / "context.json").read_bytes()
        assert not list(
            differences(orjson.loads(text) | {"workspace": released["workspace"]}, orjson.loads(now))
        )


async def test_its_records_get_the_defaults_that_they_left_out(upgraded, store):
    facts = [orjson.loads(record)["facts"] for (record,) in rows(store, "SELECT record FROM attempt_routes")]
    assert {(each["max_markers"], each["look_back"], each["proxy"]) for each in facts} == {(4, 20, None)}
    tasks = [orjson.loads(record) for (record,) in rows(store, "SELECT record FROM tasks")]
    assert {(task["kind"], task["snapshot"]["epoch"]) for task in tasks} == {("managed", 0), ("observed", 0)}


async def test_its_requests_get_their_sources_and_no_ping_that_is_in_doubt(upgraded, store):
    assert rows(store, "SELECT DISTINCT source, can_ping FROM attempts ORDER BY source") == [
        ("gateway", False),
        ("generate", True),
        ("host", False),
        ("reported", False),
    ]


async def test_its_threads_go_on_from_the_same_prefix(upgraded, released, sim):
    for name, (task_id, thread_id, blocks, read_tokens) in released["next"].items():
        chat = Chat(upgraded, sim, task_id, thread_id)
        await chat.turn(released["question"])
        assert [block.text for block in chat.last.blocks] == blocks, name
        [attempt] = (await upgraded.list_attempts(task_id=task_id, thread_id=thread_id, limit=1)).attempts
        assert attempt.usage.read_tokens == read_tokens and not attempt.explanation.lost_tokens, name
    assert not sim.rejections


async def test_its_open_request_and_its_command_ids_still_hold(upgraded, released, sim):
    thread_id, request_id, body = released["open request"]
    chat = Chat(upgraded, sim, "", thread_id)
    prepared = await chat.prepare()
    assert (prepared.request_id, prepared.body) == (request_id, body)
    assert (await chat.send(prepared)).action == "done"
    params, message_id = released["command"]
    assert (await upgraded.request("addMessage", params))["id"] == message_id


async def test_its_observed_conversations_go_on_with_no_false_miss(upgraded, released, sim, workspace, store):
    tasks, [(last,)] = rows(store, "SELECT id FROM tasks"), rows(store, "SELECT max(seq) FROM attempts")
    gateway = await RunningGateway.start(sim.url, workspace, {})
    try:
        for path, headers, body in released["observed"]:
            await post(gateway.url + path, headers, json=body)
    finally:
        await gateway.stop()
    assert rows(store, "SELECT id FROM tasks") == tasks
    # Tokens count as repeated only where the fingerprints of the two releases agree.
    new = rows(store, f"SELECT reason, repeated_tokens > 4000 FROM attempts WHERE seq > {last}")
    assert new == [("hit", True)] * len(released["observed"])


@pytest.mark.parametrize("statement", ["UPDATE OR IGNORE accounts", "PRAGMA user_version ="])
async def test_a_killed_migration_loses_nothing(released, home, store, connect, statement):
    before = dump(store)
    assert await asyncio.to_thread(start_daemon, home, DIE.format(statement=statement)) != launcher.READY
    assert store.with_name("promptfreeze.db-wal").stat().st_size, "It died before it had written anything."
    assert dump(store) == before
    client = await connect()
    for method, params, old in released["answers"]:
        if method in ("getThread", "getDraft", "getPrompt"):
            assert not list(differences(old, await client.request(method, params)))


async def test_its_tasks_follow_a_move_after_the_upgrade(upgraded, workspace, store):
    while not rows(store, "SELECT 1 FROM task_folders"):
        await upgraded.daemon_status()
    workspace.rename(renamed := workspace.with_name("renamed"))
    moved = (await upgraded.list_tasks(workspace=renamed.as_uri())).tasks
    assert {(task.task_id,) for task in moved} == set(rows(store, "SELECT id FROM tasks"))
