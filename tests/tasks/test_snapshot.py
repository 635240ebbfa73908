"""What is frozen, when it is rebuilt, and that it lasts."""

import json
import shutil

import pytest

from promptfreeze.core.prompt import snapshot as snapshots
from promptfreeze_protocol.client import Client
from tests.support import in_process_daemon, kill_daemon, write_config
from tests.support.tasks import SONNET, open_task, refused, skill, write

SCHEMA = {
    "type": "object",
    "properties": {"zeta": {"$ref": "#/$defs/z"}, "jsonrpc": {"const": "2.0"}, "class": {"default": None}},
    "$defs": {"z": {"type": "string"}},
}


async def test_the_prompt_holds_its_inputs_in_order_and_stays_frozen(client, workspace):
    write(workspace, "AGENTS.md", "Use tabs.\n")
    write(workspace, ".agents/skills/deploy/SKILL.md", skill("Ship it", "SKILL BODY"))
    task = await open_task(
        client,
        workspace,
        kernel="KERNEL",
        projectContract="CONTRACT",
        remoteRules=[{"name": "org", "text": "REMOTE"}, {"name": "copy", "text": "Use tabs."}],
        tools=[{"name": "b", "inputSchema": SCHEMA}, {"name": "a"}],
    )
    prompt = await client.get_prompt(task_id=task.task_id)
    positions = [
        prompt.system.index(text) for text in ("KERNEL", "CONTRACT", "REMOTE", "Use tabs.", "Ship it")
    ]
    assert positions == sorted(positions)
    assert prompt.system.count("Use tabs.") == 1 and "SKILL BODY" not in prompt.system
    assert [tool.name for tool in prompt.tools] == ["b", "a"]
    assert json.dumps(prompt.tools[0].input_schema) == json.dumps(SCHEMA)
    assert (prompt.reason, prompt.hash, prompt.cache_key) == ("task_start", task.snapshot.hash, None)

    write(workspace, "AGENTS.md", "Use spaces.\n")
    assert await client.get_prompt(task_id=task.task_id) == prompt


async def test_path_line_ends_and_server_order_change_no_byte(client, tmp_path):
    servers = {"git": [{"name": "log"}, {"name": "blame"}], "db": [{"name": "query"}]}
    shuffled = {name: tools[::-1] for name, tools in reversed(servers.items())}
    write(tmp_path / "one", "AGENTS.md", "One\nTwo\n")
    write(tmp_path / "two", "AGENTS.md", "\ufeffOne\r\nTwo\r\n")
    one = await open_task(client, tmp_path / "one", kernel="a\nb", mcpServers=servers)
    two = await open_task(client, tmp_path / "two", kernel="a\r\nb", mcpServers=shuffled)
    assert await client.get_prompt(task_id=one.task_id) == await client.get_prompt(task_id=two.task_id)


async def test_a_refresh_shows_its_diff_and_then_applies_it(client, workspace):
    write(workspace, "AGENTS.md", "Keep.\nOld.\n")
    task = await open_task(client, workspace)
    write(workspace, "AGENTS.md", "Keep.\nNew.\n")
    preview = await client.preview_refresh(task_id=task.task_id)
    assert "\n Keep.\n-Old.\n+New.\n" in preview.diff and preview.cache_expired
    assert (await client.get_task(task_id=task.task_id)).snapshot == task.snapshot

    refreshed = await client.refresh_prompt(task_id=task.task_id)
    assert (refreshed.freshness.status, refreshed.snapshot.reason) == ("fresh", "manual")
    assert "New." in (await client.get_prompt(task_id=task.task_id)).system
    assert (await client.preview_refresh(task_id=task.task_id)).diff == ""


async def test_an_append_keeps_the_bytes_and_leaves_tools_stale(client, workspace):
    write(workspace, "AGENTS.md", "Keep.\nOld.\n")
    task = await open_task(client, workspace)
    frozen = await client.get_prompt(task_id=task.task_id)
    write(workspace, "AGENTS.md", "Keep.\nNew.\n")
    await client.update_task(task_id=task.task_id, inputs={"tools": [{"name": "added"}]})
    [append] = (await client.preview_refresh(task_id=task.task_id, strategy="append")).strategies
    assert (append.available, append.stays_stale) == (True, ["tools"])

    amended = await client.refresh_prompt(task_id=task.task_id, strategy="append")
    assert [change.kind for change in amended.freshness.changes] == ["tools"]
    prompt = await client.get_prompt(task_id=task.task_id)
    assert (prompt.system, prompt.tools, prompt.hash) == (frozen.system, [], frozen.hash)
    [amendment] = prompt.amendments
    assert "Withdrawn (rules, AGENTS.md):\nOld." in amendment.text
    assert "Added (rules, AGENTS.md):\nNew." in amendment.text and "Keep." not in amendment.text

    write(workspace, "AGENTS.md", "Keep.\nOld.\n")
    undone = await client.get_task(task_id=task.task_id)
    assert [change.kind for change in undone.freshness.changes] == ["rules", "tools"]
    await client.refresh_prompt(task_id=task.task_id)
    assert (await client.get_prompt(task_id=task.task_id)).amendments == []


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"route": SONNET | {"model": "claude-opus-5-5"}}, "capability_change"),
        ({"mode": "act"}, "mode_switch"),
        ({"mode": "act", "runtime": {"nativeTools": False}}, "capability_change"),
    ],
)
async def test_a_due_rebuild_survives_a_crash_and_waits_for_the_prompt(
    connect, home, workspace, inputs, reason
):
    client = await connect()
    task = await open_task(client, workspace, route=SONNET, mode="plan")
    write(workspace, "AGENTS.md", "Folded in.")
    await client.update_task(task_id=task.task_id, inputs=inputs)
    kill_daemon(home)

    client = await connect()
    pending = await client.get_task(task_id=task.task_id)
    assert (pending.snapshot.reason, pending.snapshot.due) == ("task_start", reason)
    prompt = await client.get_prompt(task_id=task.task_id)
    assert prompt.reason == reason and "Folded in." in prompt.system
    assert (await client.get_task(task_id=task.task_id)).freshness.status == "fresh"


async def test_a_compaction_leaves_a_rebuild_pending(client, workspace):
    task = await open_task(client, workspace)
    await client.add_message(thread_id=task.thread_id, content="Hello")
    write(workspace, "AGENTS.md", "Folded in.")
    compacted = await client.commit_compaction(thread_id=task.thread_id, summary="We said hello.")
    assert compacted.snapshot.due == "post_compaction"
    prompt = await client.get_prompt(task_id=task.task_id)
    assert prompt.reason == "post_compaction" and "Folded in." in prompt.system


async def test_a_capability_change_names_a_manual_refresh(client, workspace):
    task = await open_task(client, workspace, route=SONNET)
    await client.update_task(task_id=task.task_id, inputs={"route": None})
    assert (await client.refresh_prompt(task_id=task.task_id)).snapshot.reason == "capability_change"


async def test_a_baseline_of_another_contract_is_unknown_until_it_is_rebuilt(home, workspace, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(snapshots, "CONTRACT_VERSION", 0)
        async with in_process_daemon(home), await Client.connect() as client:
            task = await open_task(client, workspace)
    async with in_process_daemon(home), await Client.connect() as client:
        assert (await client.get_task(task_id=task.task_id)).freshness.status == "unknown"
        assert (await client.get_prompt(task_id=task.task_id)).reason == "capability_change"
        assert (await client.get_task(task_id=task.task_id)).freshness.status == "fresh"


async def test_context_json_is_restored_but_never_by_a_check(client, home, workspace):
    write(workspace, "AGENTS.md", "Use tabs.")
    task = await open_task(client, workspace, "my-task")
    file = home.state_dir / "tasks/my-task/context.json"
    original = file.read_text()
    assert json.loads(original)["version"] == 1 and "Use tabs." in json.loads(original)["system"]

    file.write_text("{damaged")
    await client.get_task(task_id=task.task_id)
    assert file.read_text() == "{damaged"
    await client.get_prompt(task_id=task.task_id)
    assert file.read_text() == original
    shutil.rmtree(file.parent)
    await open_task(client, workspace, "my-task")
    assert file.read_text() == original


async def test_only_a_switch_revokes_a_tool_that_the_model_has_seen(client, workspace):
    task = await open_task(
        client,
        workspace,
        tools=[
            {"name": "search"},
            {"name": "click", "requires": "browser"},
            {"name": "draw", "requires": "imageTools"},
        ],
        mcpServers={"docs": [{"name": "search"}, {"name": "pages.get"}]},
        runtime={"browser": True},
    )
    prompt = await client.get_prompt(task_id=task.task_id)
    assert [(tool.name, tool.server, tool.server_name) for tool in prompt.tools] == [
        ("search", None, None),
        ("click", None, None),
        ("pages_get", "docs", "pages.get"),
        ("docs__search", "docs", "search"),
    ]

    async def verdicts(**inputs):
        await client.update_task(task_id=task.task_id, inputs=inputs)
        names = ("search", "click", "pages_get", "docs__search", "draw")
        return [(await client.check_tool_call(task_id=task.task_id, name=name)).verdict[0] for name in names]

    assert await verdicts(runtime={"imageTools": True}) == list("aaaau")
    assert await verdicts(toggles={"mcpServers": {"docs": False}}) == list("aarru")
    assert await verdicts(toggles={"tools": {"pages.get": False, "click": False}}) == list("arrau")
    assert await verdicts(toggles={"tools": {"docs__search": False}}) == list("aaaru")
    assert await client.get_prompt(task_id=task.task_id) == prompt


async def test_text_tool_calling_lists_the_tools_in_the_system_prompt(client, workspace):
    tools = [{"name": "read", "description": "Reads a file."}]
    task = await open_task(client, workspace, tools=tools, runtime={"nativeTools": False})
    prompt = await client.get_prompt(task_id=task.task_id)
    assert prompt.tools == [] and "## read\nReads a file." in prompt.system
    assert (await client.check_tool_call(task_id=task.task_id, name="read")).verdict == "allowed"


async def test_the_cache_key_is_per_task_unless_it_partitions_the_cache(client, workspace):
    async def two_keys(model, **inputs):
        route = {"provider": "openai", "model": model}
        tasks = [await open_task(client, workspace, route=route, **inputs) for _ in range(2)]
        return {(await client.get_prompt(task_id=task.task_id)).cache_key for task in tasks}

    assert len(await two_keys("gpt-5.5")) == 2
    assert len(await two_keys("gpt-5.5", cacheNamespace="team")) == 1
    [key] = await two_keys("gpt-6.1-sol")
    assert key.startswith("promptfreeze_") and len(key) <= 64


async def test_a_lower_layer_keeps_what_it_switched_off(client, home, workspace):
    write_config(home, '[defaults]\nkernel = "BASE"\n[profiles.safe.toggles.tools]\nshell = false\n')
    tools = [{"name": name} for name in ("shell", "read", "write")]
    task = await open_task(
        client, workspace, profile="safe", tools=tools, toggles={"tools": {"write": False}}
    )
    prompt = await client.get_prompt(task_id=task.task_id)
    assert [tool.name for tool in prompt.tools] == ["read"] and prompt.system.startswith("BASE")


async def test_a_deleted_workspace_is_reported_and_never_frozen_as_empty(client, workspace):
    write(workspace, "AGENTS.md", "Use tabs.")
    task = await open_task(client, workspace)
    shutil.rmtree(workspace)
    assert (await client.get_task(task_id=task.task_id)).problems
    await refused(client.refresh_prompt(task_id=task.task_id), "workspace_not_found")
    assert "Use tabs." in (await client.get_prompt(task_id=task.task_id)).system
