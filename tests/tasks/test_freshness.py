"""A task is stale exactly when a rebuild would differ, and the daemon says so by itself."""

import asyncio
import random
import shutil
import subprocess

import pytest

from promptfreeze.core.prompt.input_table import INPUTS
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import FreshnessChanged, TasksChanged
from tests.support import in_process_daemon, kill_daemon, wait_for, write_config
from tests.support.tasks import SONNET, becomes, changed, open_task, skill, write

OPENAI = {"provider": "openai", "model": "gpt-6.1-sol", "api": "openai-responses"}
# For each row of the input table: new inputs, or a file to write.
CHANGES = {
    "provider": {"route": OPENAI | {"provider": "openrouter"}},
    "model": {"route": OPENAI | {"model": "gpt-6.2-sol"}},
    "api": {"route": OPENAI | {"api": "openai-chat"}},
    "profile": {"profile": "empty"},
    "tool_calling": {"runtime": {"nativeTools": False}},
    "mode": {"mode": "plan"},
    "kernel": {"kernel": "SECRET"},
    "project_contract": {"projectContract": "SECRET"},
    "remote_rules": {"remoteRules": [{"name": "SECRET", "text": "SECRET"}]},
    "rules": ("AGENTS.md", "SECRET"),
    "skills": (".claude/skills/deploy/SKILL.md", skill("SECRET")),
    "workflows": (".claude/commands/SECRET.md", "Do it."),
    "subagents": (".claude/agents/SECRET.md", skill("Reviews")),
    "tools": {"tools": [{"name": "SECRET"}]},
    "mcp_tools": {"mcpServers": {"SECRET": [{"name": "query"}]}},
    "web": {"runtime": {"webRoute": "hosted"}},
    "browser": {"runtime": {"viewport": {"width": 900, "height": 600}}},
    "images": {"runtime": {"imageTools": True}},
    "delegation": {"runtime": {"subagents": False}},
    "focus_chain": {"runtime": {"focusChain": True}},
    "parallel_tool_calls": {"runtime": {"parallelToolCalls": False}},
    "params": {"params": {"effort": "high"}},
    "cache_namespace": {"cacheNamespace": "SECRET"},
}


@pytest.mark.parametrize("row", INPUTS, ids=lambda row: row.kind)
async def test_every_input_goes_stale_and_refreshes(home, workspace, row):
    write_config(home, "[profiles.empty]\n")
    async with in_process_daemon(home), await Client.connect() as client:
        task = await open_task(client, workspace, route=OPENAI)
        if isinstance(change := CHANGES[row.kind], dict):
            await client.update_task(task_id=task.task_id, inputs=change)
        else:
            write(workspace, *change)
        [found] = (await becomes(client, "stale")).changes
        assert (found.kind, found.summary) == (row.kind, row.summary)
        assert found.items and "SECRET" not in found.summary
        assert (await client.preview_refresh(task_id=task.task_id)).diff

        await client.refresh_prompt(task_id=task.task_id)
        await becomes(client, "fresh")
        assert (await client.get_task(task_id=task.task_id)).freshness.changes == []


async def test_what_never_reaches_the_prompt_is_not_staleness(client, home, workspace):
    scoped = "---\nglobs: *.py\n---\n{}\n"
    write(workspace, ".agents/skills/deploy/SKILL.md", skill("Ship", "old"))
    write(workspace, ".cursor/rules/py.mdc", scoped.format("old"))
    task = await open_task(client, workspace, route=SONNET)
    write(workspace, ".agents/skills/deploy/SKILL.md", skill("Ship", "new"))
    write(workspace, ".cursor/rules/py.mdc", scoped.format("new"))
    write_config(home, 'log_level = "debug"\n[profiles.other]\nkernel = "x"\n')
    quiet = {
        "route": SONNET | {"rollout": "off"},
        "compactAtTokens": 1000,
        "params": {"maxOutputTokens": 5},
        "toggles": {"rules": {"absent.md": False}},
        "runtime": {"serverTools": []},
    }
    assert (await client.update_task(task_id=task.task_id, inputs=quiet)).freshness.status == "fresh"


async def test_a_toggle_and_an_undo(client, workspace):
    write(workspace, "AGENTS.md", "Rule")
    task = await open_task(client, workspace)
    off = await client.update_task(task_id=task.task_id, inputs={"toggles": {"rules": {"AGENTS.md": False}}})
    assert changed(off.freshness) == [("AGENTS.md", "removed")]
    assert off.freshness.changes[0].items[0].uri == (workspace / "AGENTS.md").as_uri()
    assert (
        await client.update_task(task_id=task.task_id, inputs={"toggles": None})
    ).freshness.status == "fresh"


@pytest.mark.parametrize("table", ["defaults", "profiles.work"])
async def test_editing_the_config_makes_its_tasks_stale(connect, home, workspace, table):
    config = "[profiles.work]\n" * (table == "defaults") + f"[{table}]\nproject_contract = "
    write_config(home, config + '"old"\n')
    client = await connect()
    task = await open_task(client, workspace, profile="work")
    write_config(home, config + '"new"\n')
    assert [change.kind for change in (await becomes(client, "stale")).changes] == ["project_contract"]
    assert "old" in (await client.get_prompt(task_id=task.task_id)).system


async def test_an_atomic_save_and_its_undo(client, workspace):
    rule = write(workspace, "AGENTS.md", "old")
    await open_task(client, workspace)
    write(workspace, "AGENTS.md.tmp", "new").replace(rule)
    assert changed(await becomes(client, "stale")) == [("AGENTS.md", "changed")]
    rule.write_text("old")
    await becomes(client, "fresh")


async def test_git_checkout_there_and_back(client, workspace):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *args], cwd=workspace, check=True, capture_output=True)

    if not shutil.which("git"):
        pytest.skip("git is not installed")
    write(workspace, ".claude/rules/a.md", "A")
    for command in ("init -b one", "add .", "commit -m a", "checkout -b two"):
        git(*command.split())
    git("mv", ".claude/rules/a.md", ".claude/rules/b.md")
    git("commit", "-m", "b")
    await open_task(client, workspace)
    for _ in range(2):
        git("checkout", "one")
        moved = [(".claude/rules/b.md", "removed"), (".claude/rules/a.md", "added")]
        await wait_for(client, FreshnessChanged, lambda n, moved=moved: changed(n.freshness) == moved)
        git("checkout", "two")
        await becomes(client, "fresh")
    write(workspace, ".claude/rules/b.md", "B")
    await becomes(client, "stale")


async def test_a_rules_folder_created_later_and_then_swapped(client, workspace):
    task = await open_task(client, workspace)
    write(workspace, ".clinerules/a.md", "A")
    await becomes(client, "stale")
    await client.refresh_prompt(task_id=task.task_id)

    write(workspace, "next/a.md", "B")
    (workspace / ".clinerules").rename(workspace / "previous")
    (workspace / "next").rename(workspace / ".clinerules")
    await becomes(client, "stale")
    write(workspace, ".clinerules/a.md", "A")
    await becomes(client, "fresh")


async def test_an_edit_to_the_target_of_a_link(client, workspace):
    target = write(workspace, "docs/deep/rules.md", "old")
    (workspace / "AGENTS.md").symlink_to("docs/deep/rules.md")
    await open_task(client, workspace)
    target.write_text("new")
    await becomes(client, "stale")


async def test_a_storm_cannot_starve_the_notification(client, workspace):
    write(workspace, "AGENTS.md", "old")
    await open_task(client, workspace)
    noticed, edits = asyncio.ensure_future(becomes(client, "stale")), 0
    while not noticed.done():
        edits += 1
        await asyncio.to_thread(write, workspace, "AGENTS.md", f"edit {edits}")
    assert changed(await noticed)[0][0] == "AGENTS.md"
    write(workspace, "AGENTS.md", "old")
    await becomes(client, "fresh")


async def test_an_edit_while_the_daemon_was_down(connect, home, workspace):
    write(workspace, "AGENTS.md", "old")
    task = await open_task(await connect(), workspace)
    kill_daemon(home)
    write(workspace, "AGENTS.md", "new")
    client = await connect()
    [listed] = (await client.list_tasks(workspace=workspace.as_uri())).tasks
    assert (listed.freshness.status, listed.snapshot) == ("stale", task.snapshot)
    write(workspace, "AGENTS.md", "old")
    await becomes(client, "fresh")


async def test_a_hundred_tasks_share_one_watcher_and_one_scan(client, workspace):
    rule = write(workspace, "AGENTS.md", "old")
    waiting = {(await open_task(client, workspace)).task_id}
    [alone] = (await client.daemon_status()).workspaces
    for folder in range(300):
        write(workspace, f"src/{folder}/code.py", "")
    waiting |= {(await open_task(client, workspace)).task_id for _ in range(99)}
    [before] = (await client.daemon_status()).workspaces
    write(workspace, "draft", "new").replace(rule)
    while waiting:
        waiting.remove((await wait_for(client, FreshnessChanged)).task_id)
    [after] = (await client.daemon_status()).workspaces
    assert (after.scans - before.scans, after.watches) == (1, alone.watches)


async def test_a_client_hears_of_its_folders_and_of_what_it_opened(connect, workspace, tmp_path):
    editor, agent, stranger = await connect(), await connect(folders=[]), await connect(folders=[])
    elsewhere = write(tmp_path / "other", "AGENTS.md", "old").parent
    other = await open_task(stranger, elsewhere)
    await wait_for(editor, TasksChanged)
    task = await open_task(agent, workspace)
    await wait_for(editor, TasksChanged)
    write(workspace, "AGENTS.md", "new")
    for client in (editor, agent):
        assert (await wait_for(client, FreshnessChanged)).task_id == task.task_id
    write(elsewhere, "AGENTS.md", "new")
    assert (await wait_for(stranger, FreshnessChanged)).task_id == other.task_id


FILES = {
    "AGENTS.md": ["A", "B", "A\r\n", "", "@docs/more.md"],
    "CLAUDE.md": ["A", "@AGENTS.md", "C\n@docs/more.md"],
    "docs/more.md": ["A", "D"],
    ".cursor/rules/x.mdc": [
        "A",
        "---\nglobs: *.py\n---\nA",
        "---\nglobs: *.py\n---\nE",
        "---\nalwaysApply: true\n---\nE",
    ],
    ".roo/rules-plan/p.md": ["P", "A"],
    ".claude/skills/deploy/SKILL.md": [skill("one"), skill("one", "other body"), skill("two")],
    ".claude/agents/a.md": [skill("one"), skill("two")],
}
TOOLS = [{"name": "a"}, {"name": "b", "requires": "browser"}]
VALUES = {
    "kernel": [None, "", "K"],
    "mode": [None, "plan"],
    "tools": [None, [], TOOLS, TOOLS[::-1]],
    "mcpServers": [None, {"s": []}, {"s": TOOLS}, {"s": TOOLS[::-1]}],
    "remoteRules": [None, ["A"], ["R", "A"], ["A", "R"]],
    "runtime": [None, {}, {"browser": True}, {"subagents": False}],
    "conventions": [None, ["agents"], ["claude", "cursor"]],
    "toggles": [
        None,
        {"rules": {"AGENTS.md": False}},
        {"tools": {"a": False}},
        {"skills": {"deploy": False}},
    ],
}


@pytest.mark.parametrize("seed", range(4))
async def test_stale_exactly_when_a_new_task_would_get_another_prompt(home, workspace, seed):
    rng, inputs, seen = random.Random(seed), {}, set()
    async with in_process_daemon(home), await Client.connect() as client:

        async def told(task):
            prompt = await client.get_prompt(task_id=task.task_id)
            # Which name a tool is offered under depends on the names that its task has used.
            tools = [
                (tool.server, tool.server_name or tool.name, tool.description, tool.input_schema)
                for tool in prompt.tools
            ]
            return prompt.system, tools, prompt.runtime

        task = await open_task(client, workspace)
        frozen, mode = await told(task), None
        for _ in range(80):
            if rng.random() < 0.5:
                path = rng.choice(list(FILES))
                file = write(workspace, path, rng.choice(FILES[path]))
                if rng.random() < 0.3:
                    file.unlink()
            else:
                name = rng.choice(list(VALUES))
                inputs[name] = rng.choice(VALUES[name])
                await client.update_task(task_id=task.task_id, inputs={name: inputs[name]})
            rebuilt = await told(await open_task(client, workspace, **inputs))
            status = (await client.get_task(task_id=task.task_id)).freshness.status
            assert status == ("fresh" if (rebuilt, inputs.get("mode")) == (frozen, mode) else "stale")
            seen.add(status)
            if rng.random() < 0.6:
                await client.refresh_prompt(task_id=task.task_id)
                frozen, mode = await told(task), inputs.get("mode")
                assert frozen == rebuilt
    assert seen == {"fresh", "stale"}
