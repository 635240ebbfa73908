"""A late tool or a new effort is appended, with no miss, where the provider takes that."""

import random
from dataclasses import replace

import pytest

from tests.simulator import ANTHROPIC, CHAT, RESPONSES, HttpError, Reasoning, Reply, ToolCall
from tests.support import write_config
from tests.support.conversations import MODELS, READ, Chat, refusal

FIND = {"name": "find_rows", "description": "Find rows"}
LATE = pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])


@pytest.fixture
def open_chat(client, sim, workspace, home, api):
    routes = {"maker": "", "reseller": "facts = { late_tools = false, late_effort = false }"}
    provider = "anthropic" if api == ANTHROPIC else "openai"
    route = f'provider = "{provider}"\nmodel = "{MODELS[api]}"\napi = "{api}"\nrollout = "enabled"\n'
    route += f'base_url = "{sim.base_url(api)}"\n'
    write_config(home, "".join(f"[routes.{name}]\n{route}{facts}\n" for name, facts in routes.items()))

    async def open_chat(**inputs):
        chat = await Chat.open(
            client, sim, workspace, api, **{"route": "maker", "params": {"effort": "low"}} | inputs
        )
        await chat.turn("Hello.", Reply(Reasoning("Hm."), "Hi."))
        return chat

    return open_chat


async def append(chat, **inputs):
    await chat.update(**inputs)
    return (await chat.refresh("append")).freshness.status


async def assert_no_miss(chat):
    attempts = (await chat.client.list_attempts(task_id=chat.task_id)).attempts
    read = [each.usage.read_tokens for each in attempts[1:] if each.usage]
    assert min(read) >= 5_000 and not any(each.explanation.lost_tokens for each in attempts)


def effort_in_force(record):
    body = record.body
    holders = [body, *body.get("messages", body.get("input"))]
    settings = (each.get("output_config") or each.get("reasoning") for each in holders)
    return [each["effort"] for each in settings if each][-1]


@LATE
async def test_a_late_tool_and_a_new_effort_cost_no_miss(open_chat):
    chat = await open_chat()
    first = chat.last
    await chat.update(mcpServers={"db": [FIND]}, params={"effort": "high"})
    [preview] = (await chat.client.preview_refresh(task_id=chat.task_id, strategy="append")).strategies
    assert preview.available and preview.stays_stale == [] and 0 < preview.estimated_tokens < 100
    assert (await chat.refresh("append")).freshness.status == "fresh"

    [call] = (await chat.turn("Find.", Reply(ToolCall("find_rows")))).tool_calls
    assert (await chat.client.check_tool_call(task_id=chat.task_id, name=call.name)).verdict == "allowed"
    await chat.give_results(call.call_id)
    await chat.generate()
    await chat.update(mode="plan")
    await chat.turn()
    assert chat.last.body["tools"] == first.body["tools"] and chat.last.raw.count(b"Find rows") == 1
    assert chat.last.headers.get("anthropic-beta") == first.headers.get("anthropic-beta")
    assert effort_in_force(chat.last) == "high"
    assert [tool.server for tool in (await chat.client.get_prompt(task_id=chat.task_id)).tools] == [
        None,
        "db",
    ]

    await chat.say()
    await chat.generate(params={"effort": "medium"})
    assert effort_in_force(chat.last) == "medium"
    await chat.turn()
    assert effort_in_force(chat.last) == "high"
    await assert_no_miss(chat)


@LATE
@pytest.mark.parametrize("inputs", [{}, {"route": "reseller"}], ids=["by a rebuild", "for another route"])
async def test_they_are_folded_in(open_chat, inputs):
    chat = await open_chat()
    await append(chat, mcpServers={"db": [FIND]}, params={"effort": "high"})
    await chat.turn()
    await (chat.update(**inputs) if inputs else chat.refresh())
    await chat.turn()
    assert len(chat.last.body["tools"]) == 2 and chat.last.raw.count(b"Find rows") == 1
    assert effort_in_force(chat.last) == "high" and b'"low"' not in chat.last.raw


@pytest.mark.parametrize(
    ("api", "opened", "change"),
    [
        (CHAT, {"params": {}}, {"mcpServers": {"db": [FIND]}}),
        (CHAT, {"tools": []}, {"params": {"effort": "high"}}),
        (ANTHROPIC, {"route": "reseller"}, {"mcpServers": {"db": [FIND]}}),
        (ANTHROPIC, {"tools": []}, {"mcpServers": {"db": [FIND]}}),
        (ANTHROPIC, {}, {"tools": [FIND]}),
        (ANTHROPIC, {}, {"params": {}}),
        (ANTHROPIC, {}, {"params": {"effort": "high", "toolChoice": "none"}}),
        (
            RESPONSES,
            {"params": {"effort": "low", "thinking": False}},
            {"params": {"effort": "high", "thinking": False}},
        ),
        (RESPONSES, {}, {"tools": [READ | {"description": "Reworded"}]}),
    ],
)
async def test_what_would_miss_or_be_refused_stays_stale(open_chat, opened, change):
    chat = await open_chat(**opened)
    await chat.update(**change)
    [preview] = (await chat.client.preview_refresh(task_id=chat.task_id, strategy="append")).strategies
    assert not preview.available and await append(chat) == "stale"
    await chat.turn()
    await assert_no_miss(chat)


@pytest.mark.parametrize("api", [ANTHROPIC])
@pytest.mark.parametrize("has_appended", [False, True])
async def test_an_endpoint_that_refuses_the_betas_gets_the_request_without_them(open_chat, has_appended):
    chat = await open_chat()
    if has_appended:
        await append(chat, mcpServers={"db": [FIND]})
    refused = HttpError(400, "Unexpected value(s) `inline-tools-2026-09-15` for the `anthropic-beta` header.")
    assert (await chat.turn("Go on.", refused, "Done.")).text == "Done."
    assert "anthropic-beta" not in chat.last.headers and len(chat.last.body["tools"]) == 1 + has_appended
    assert await append(chat, params={"effort": "high"}) == "stale"


@pytest.mark.parametrize("api", [ANTHROPIC])
@pytest.mark.parametrize(
    "refused",
    [
        HttpError(400, "Header not supported: anthropic-beta"),
        HttpError(403, "Beta features are not allowed."),
    ],
)
async def test_a_proxy_may_refuse_the_betas_in_its_own_words_and_a_field_after_them(open_chat, refused):
    chat, field = await open_chat(), HttpError(400, "diagnostics: Extra inputs are not permitted")
    assert (await chat.turn("Go on.", refused, field, "Done.")).text == "Done."
    assert "anthropic-beta" not in chat.last.headers and "diagnostics" not in chat.last.body


@pytest.mark.parametrize("api", [ANTHROPIC])
async def test_a_refusal_of_the_hosts_own_beta_leaves_ours_in_place(open_chat):
    chat = await open_chat()
    await chat.say()
    refused = HttpError(400, "Unexpected value(s) `typo-1` for the `anthropic-beta` header.")
    assert "typo-1" in (await refusal(chat.generate(refused, params={"betas": ["typo-1"]}))).message
    await chat.generate()
    assert "inline-tools" in chat.last.headers["anthropic-beta"]


@LATE
async def test_a_host_that_builds_its_own_requests_is_promised_nothing(open_chat):
    chat = await open_chat()
    await chat.client.report_usage(task_id=chat.task_id, usage=chat.last.response["usage"])
    assert await append(chat, mcpServers={"db": [FIND]}) == "stale"


@LATE
@pytest.mark.parametrize("seed", range(3))
async def test_the_model_has_the_current_tools_and_effort_whatever_came_between(open_chat, workspace, seed):
    chat, rng, tools, effort, has_compacted = await open_chat(), random.Random(seed), [], "low", False
    for step in range(25):
        action = rng.choice(
            ["tool", "effort", "effort", "rule", "fail", "fail", "fork", "compact" if seed else "fail"]
        )
        if action == "tool":
            tools.append({"name": f"late_{step}_"})
        effort = rng.choice(["low", "medium", "high"]) if action == "effort" else effort
        if action == "rule":
            (workspace / "AGENTS.md").write_text(f"Rule {step}.")
        assert await append(chat, mcpServers={"db": tools}, params={"effort": effort}) == "fresh"
        await chat.say()
        for _ in range(2 * (action == "fail" or rng.random() < 0.3)):
            await refusal(chat.generate(HttpError(400)))
            effort = rng.choice(["low", "medium", "high"])
            await append(chat, params={"effort": effort})
            if rng.random() < 0.5:
                await chat.say()
        answer = await chat.generate(Reply(Reasoning("Hm."), "Yes."))
        assert effort_in_force(chat.last) == effort
        assert all(chat.last.raw.count(tool["name"].encode()) == 1 for tool in tools)
        if action == "fork":
            chat = replace(chat, thread_id=(await chat.client.fork_thread(message_id=answer.id)).thread_id)
        if action == "compact":
            summary, has_compacted = await chat.generate(purpose="compaction"), True
            await chat.call("commitCompaction", summary=summary.text, keepFromMessageId=answer.id)
    if not has_compacted:
        await assert_no_miss(chat)
