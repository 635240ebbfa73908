"""Opening, closing and deleting tasks, and what bad input gets."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import TasksChanged
from tests.support import Clock, in_process_daemon, kill_daemon, wait_for, write_config
from tests.support.tasks import open_task, refused, write

ROUTES = '[routes.main]\nprovider = "anthropic"\nmodel = "claude-sonnet-5-5"\n[defaults]\nroute = "main"\n'


async def test_every_spelling_of_a_folder_resumes_the_same_task(client, tmp_path):
    folder = write(tmp_path.resolve() / "my projéct", "AGENTS.md", "old").parent
    (tmp_path / "link").symlink_to(folder)
    task = await open_task(client, folder, "t")
    write(folder, "AGENTS.md", "new")
    for spelling in ((tmp_path / "link").as_uri(), folder.as_uri() + "/", f"file://{folder}", str(folder)):
        resumed = await client.open_task(workspace=spelling, task_id="t")
        assert (resumed.workspace, resumed.snapshot) == (folder.as_uri(), task.snapshot)


async def test_a_closed_task_keeps_its_data_and_frees_its_watcher(connect, workspace):
    client = await connect(folders=[])
    task = await open_task(client, workspace, "t", kernel="K")
    await client.add_message(thread_id=task.thread_id, content="kept")
    assert (await client.close_task(task_id="t")).closed
    assert (await client.daemon_status()).workspaces == []
    await refused(client.add_message(thread_id=task.thread_id, content="x"), "task_closed")

    assert not (await open_task(client, workspace, "t")).closed
    assert (await client.get_prompt(task_id="t")).system.startswith("K")
    assert [m.text for m in (await client.get_thread(thread_id=task.thread_id)).messages] == ["kept"]


async def test_deleting_leaves_nothing_of_the_task_and_spares_the_others(client, home, workspace):
    write(workspace, "AGENTS.md", "Shared rule.")
    task = await open_task(client, workspace, "gone", kernel="PRIVATE-KERNEL")
    await client.add_message(thread_id=task.thread_id, content="PRIVATE-MESSAGE", command_id="1")
    child = await client.open_task(workspace=workspace.as_uri(), parent_task_id="gone")
    await client.delete_task(task_id="gone")

    await refused(client.get_task(task_id="gone"), "unknown_task")
    await refused(client.get_thread(thread_id=task.thread_id), "unknown_thread")
    assert (await client.get_task(task_id=child.task_id)).parent_task_id is None
    assert "Shared rule." in (await client.inspect_prompt(task_id=child.task_id)).document
    stored = await asyncio.to_thread(_stored_bytes, home)
    assert b"Shared rule." in stored and b"PRIVATE-" not in stored


def _stored_bytes(home):
    return b"".join(file.read_bytes() for file in home.state_dir.rglob("*") if file.is_file())


async def test_purge_takes_only_old_closed_tasks_unless_told_otherwise(home, workspace):
    clock = Clock()
    async with in_process_daemon(home, clock):
        async with await Client.connect() as earlier:
            for name in ("closed", "left-open"):
                await open_task(earlier, workspace, name)
            await earlier.close_task(task_id="closed")
            await earlier.request("shutdown")
        async with await Client.connect() as client:
            await open_task(client, workspace, "in-use")
            clock.advance(40 * 86_400)
            await open_task(client, workspace, "recent")
            await client.close_task(task_id="recent")
            assert (await client.purge_tasks(older_than_days=30, dry_run=True)).task_ids == ["closed"]
            confirmed = await client.purge_tasks(older_than_days=30, include_open=True, task_ids=["closed"])
            assert confirmed.task_ids == ["closed"]
            assert (await client.purge_tasks(older_than_days=30, include_open=True)).task_ids == ["left-open"]
            assert [task.task_id for task in (await client.list_tasks()).tasks] == ["recent", "in-use"]


async def test_a_repeated_command_is_carried_out_once(connect, home, workspace):
    first = await (await connect()).open_task(workspace=workspace.as_uri(), command_id="c")
    kill_daemon(home)
    client = await connect()
    assert await client.open_task(workspace=workspace.as_uri(), command_id="c") == first
    assert len((await client.list_tasks()).tasks) == 1
    await refused(
        client.open_task(workspace=workspace.as_uri(), title="x", command_id="c"), "command_conflict"
    )
    deleted = await client.delete_task(task_id=first.task_id, command_id="d")
    assert await client.delete_task(task_id=first.task_id, command_id="d") == deleted


async def test_a_deleted_tasks_title_is_not_kept_for_a_repeat(client, home, workspace):
    task = await client.open_task(workspace=workspace.as_uri(), title="zebra-title")
    (workspace / ".clinerules").mkdir()
    (workspace / ".clinerules/zebra-title.md").write_text("A rule.")
    assert (await client.get_task(task_id=task.task_id)).freshness.changes
    assert (await client.delete_task(task_id=task.task_id, command_id="d")).title == "zebra-title"
    assert not any(b"zebra-title" in path.read_bytes() for path in home.state_dir.glob("promptfreeze.db*"))


async def test_calls_sent_without_waiting_take_effect_in_order(client, workspace):
    *_, prompt = await asyncio.gather(
        open_task(client, workspace, "t"),
        client.update_task(task_id="t", inputs={"kernel": "K"}),
        client.refresh_prompt(task_id="t"),
        client.get_prompt(task_id="t"),
    )
    assert prompt.system.startswith("K")


async def test_bad_input_is_refused_by_name_and_stores_nothing(client, workspace, tmp_path):
    await open_task(client, workspace, "taken")
    file, uri = write(tmp_path, "file", ""), workspace.as_uri()
    cases = [
        ({"workspace": (tmp_path / "absent").as_uri()}, "workspace_not_found", "absent"),
        ({"workspace": file.as_uri()}, "workspace_not_found", "folder"),
        ({"workspace": "relative/path"}, "invalid_params", "workspace"),
        ({"workspace": "https://example.com/a"}, "invalid_params", "workspace"),
        ({"workspace": "file:///a%00b"}, "invalid_params", "workspace"),
        ({"workspace": "file:///" + "a" * 4000}, "workspace_not_found", "folder"),
        ({"workspace": "file:///" + "a" * 5000}, "invalid_params", "workspace"),
        ({"workspace": tmp_path.as_uri(), "taskId": "taken"}, "workspace_mismatch", str(workspace)),
        *(({"taskId": bad}, "invalid_params", "taskId") for bad in ("../x", "/etc", "..", "a\\b", "a\n", "")),
        ({"parentTaskId": "nobody"}, "unknown_task", "nobody"),
        ({"inputs": {"profile": "nope"}}, "unknown_profile", "nope"),
        ({"inputs": {"route": "nope"}}, "unknown_route", "nope"),
        ({"inputs": {"conventions": ["cursr"]}}, "invalid_params", "Did you mean 'cursor'"),
        ({"inputs": {"tools": [{"name": "a"}, {"name": "a"}]}}, "invalid_params", "named 'a'"),
        ({"inputs": {"kernal": "typo"}}, "invalid_params", "kernal"),
    ]
    for params, reason, named in cases:
        assert named in await refused(client.request("openTask", {"workspace": uri} | params), reason), params
    await refused(client.update_task(task_id="taken", inputs={"route": "nope"}), "unknown_route")
    [task] = (await client.list_tasks()).tasks
    assert (task.task_id, task.freshness.status, task.problems) == ("taken", "fresh", [])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
async def test_a_skipped_file_is_reported_and_stops_nothing(client, workspace):
    write(workspace, "AGENTS.md", "Good rule.")
    os.mkfifo(workspace / "CLAUDE.md")
    (workspace / "GEMINI.md").symlink_to("GEMINI.md")
    (workspace / ".cursorrules").write_bytes(b"caf\xe9")
    task = await open_task(client, workspace)
    skipped = {problem.uri.rsplit("/", 1)[1] for problem in task.problems if problem.message}
    assert skipped == {"CLAUDE.md", "GEMINI.md", ".cursorrules"}
    assert "Good rule." in (await client.get_prompt(task_id=task.task_id)).system


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[routes", "Expected ']'"),
        ("[routes.main]\nprovider = 'anthropic'\n", "routes.main.model"),
        (ROUTES + "rout = 'x'\n", "defaults.rout: there is no such setting"),
        (ROUTES.replace("[defaults]", "api_key = 'sk-SECRET'\n[defaults]"), "api_key_env"),
        (ROUTES.replace('route = "main"', 'route = "mian"'), "[routes.mian]"),
        ("version = 2\n", "version"),
    ],
)
async def test_a_broken_config_is_named_while_the_last_good_one_holds(home, workspace, text, cause):
    write_config(home, ROUTES)
    async with in_process_daemon(home), await Client.connect([workspace]) as client:
        task = await open_task(client, workspace)
        write_config(home, text)
        assert (await client.get_task(task_id=task.task_id)).problems
    async with in_process_daemon(home), await Client.connect([workspace]) as client:
        held = await client.get_task(task_id=task.task_id)
        assert (held.freshness.status, held.route.name, held.snapshot.due) == ("fresh", "main", None)
        [problem] = held.problems
        assert cause in problem.message and "SECRET" not in problem.message
        assert cause in await refused(open_task(client, workspace, route="new"), "config_invalid")
        write_config(home, ROUTES)
        while (await client.get_task(task_id=task.task_id)).problems:
            await wait_for(client, TasksChanged)


async def test_a_task_whose_profile_is_gone_says_so_and_can_be_mended(client, home, workspace):
    write_config(home, "[profiles.work]\n")
    task = await open_task(client, workspace, profile="work")
    write_config(home, "")
    lost = await client.get_task(task_id=task.task_id)
    assert lost.freshness.status == "unknown" and "profiles.work" in lost.problems[0].message
    assert (await client.update_task(task_id=task.task_id, inputs={"profile": None})).problems == []


async def test_a_damaged_or_newer_store_is_named_and_left_alone(connect, home, workspace):
    client = await connect()
    await open_task(client, workspace)
    await client.stop_daemon()
    await client.wait_closed()
    kill_daemon(home)
    store = home.state_dir / "promptfreeze.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    for content, cause in ((store.read_bytes(), "newer promptfreeze"), (b"not a database" * 999, "backup")):
        store.write_bytes(content)
        with pytest.raises(Exception, match=cause):
            await connect()
        assert store.read_bytes() == content


async def test_a_listing_can_be_limited_to_the_latest_open_tasks(client, workspace):
    for name in "abc":
        await open_task(client, workspace, name)
    await client.close_task(task_id="b")

    async def listed(**params):
        return "".join(task.task_id for task in (await client.list_tasks(**params)).tasks)

    assert [await listed(), await listed(include_closed=False), await listed(limit=1)] == ["bca", "ca", "b"]


async def test_deleted_text_leaves_the_log_once_a_reader_lets_it(client, home, workspace):
    task = await client.open_task(workspace=workspace.as_uri(), title="zebra-title")
    with closing(sqlite3.connect(home.state_dir / "promptfreeze.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM tasks").fetchall()
        await client.delete_task(task_id=task.task_id)
    while any(b"zebra-title" in path.read_bytes() for path in home.state_dir.glob("promptfreeze.db*")):
        await open_task(client, workspace, "other")
