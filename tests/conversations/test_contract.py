"""The bytes that a model sees change only with the contract version."""

import sys
from hashlib import sha256

import orjson

from promptfreeze.core.request import CONTRACT_VERSION
from tests.simulator import ANTHROPIC, CHAT, RESPONSES
from tests.simulator.sdk_types import validate_request
from tests.support.conversations import MODELS, PDF, PNG, READ, Chat

# After an upgrade, a thread's next request must still extend its last. If one of these changes, raise
# CONTRACT_VERSION and add a row; never edit a released one.
BODIES = {
    1: {
        ANTHROPIC: "03d26d116a37b01f42ebcfa16513bf59",
        CHAT: "e59338886153f618f0e25c890cede10c",
        RESPONSES: "d1f17a4c4d07d2b2110eeb8af6ff0312",
    }
}
FILES = {
    "AGENTS.md": "Be brief.",
    "db/AGENTS.md": "Never drop a table.",
    ".cursor/rules/py.mdc": "---\nglobs: '**/*.py'\n---\nUse type hints.",
    ".claude/skills/ship/SKILL.md": "---\nname: ship\ndescription: Make a release\n---\nTag it.",
    ".claude/agents/critic.md": "---\nname: critic\ndescription: Reviews a change\n---\nBe harsh.",
    ".claude/commands/fix.md": "---\ndescription: Fix the build\n---\nRun make.",
}
THOUGHTS = {
    ANTHROPIC: {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    CHAT: {"refusal": None},
    RESPONSES: {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"},
}


async def test_a_rich_request_has_the_bytes_of_its_contract_version(client, sim, workspace, api):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    inputs = {
        "kernel": "You are an agent.",
        "projectContract": "Keep the tests green.",
        "mcpServers": {"files": [READ | {"name": "stat"}]},
        "remoteRules": ["No secrets."],
        "params": {"effort": "low", "maxOutputTokens": 2_000},
        "cacheNamespace": "fixed",
    }
    chat = await Chat.open(client, sim, workspace, api, **inputs)
    await chat.say("Forgotten.")
    await chat.call("commitCompaction", summary="So far.")
    await client.get_prompt(task_id=chat.task_id)
    calls = [
        {"type": "toolCall", "callId": f"call_{n}", "name": "read", "input": {"path": "é"}} for n in "abc"
    ]
    own = {"type": "opaque", "block": THOUGHTS[api], "reasoning": api == RESPONSES}
    answer = [own, {"type": "text", "text": "Reading."}, *calls]
    messages = [
        {"role": "user", "content": "Why?", "quotes": [{"text": 'a "quote"\n', "comment": "</this>"}]},
        {"role": "assistant", "content": answer, "origin": {"api": api, "model": MODELS[api]}},
    ]
    await chat.call("importMessages", messages=messages)
    image = {"type": "image", "mediaType": "image/png", "data": PNG}
    results = [{"callId": "call_b", "content": [image]}, {"callId": "call_a", "content": "", "isError": True}]
    await chat.call("addToolResults", results=results, touchedPaths=["db/models.py"])
    (workspace / "AGENTS.md").write_text("Be thorough.")
    await chat.refresh("append")
    files = [
        {"type": "file", "name": "a.pdf", "data": PDF},
        {"type": "file", "name": "a.py", "text": "x = 1"},
    ]
    await chat.say([{"type": "text", "text": "And these?"}, image, *files], runtimeControl="It is Monday.")

    body = (await chat.prepare()).body
    validate_request(api, orjson.loads(body))
    assert sha256(body.encode()).hexdigest()[:32] == BODIES[CONTRACT_VERSION][api], body


async def test_a_new_contract_version_is_a_named_rebuild(claude, monkeypatch):
    await claude.turn()
    await claude.say()
    request = await claude.prepare()
    for name, module in list(sys.modules.items()):
        if name.startswith("promptfreeze.") and hasattr(module, "CONTRACT_VERSION"):
            monkeypatch.setattr(module, "CONTRACT_VERSION", CONTRACT_VERSION + 1)
    # An upgrade is a restart, which forgets what was worked out for the task.
    await claude.update(compactAtTokens=100_000)
    later = await claude.prepare()
    assert later.request_id != request.request_id and later.manifest.breaks == ["rebuild"]
    assert (await claude.task()).snapshot.reason == "capability_change"
