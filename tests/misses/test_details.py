"""What an explanation names, and usage that must not be taken at its word."""

from typing import Any

import orjson
import pytest
from pytest import approx

from promptfreeze.providers.decode.decoder import Decoder
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import ANTHROPIC, CHAT, RESPONSES

from .conftest import Bench
from .drafts import CLAUDE, GPT, Block, Draft, Json, Message, Target, assistant, body_of, user
from .test_causes import conversation, kinds


async def answered(bench: Bench, api: Any, draft: Draft, usage: Json, **fields: object) -> Attempt:
    body = body_of(api, draft)
    response = bench.sim.send(api, body).response
    assert isinstance(response, dict)
    response = {name: value for name, value in response.items() if name != "service_tier"}
    return await bench.observe(bench.report(api, body, {}, response | {"usage": usage} | fields))


def chat_usage(prompt: int, read: int, **others: object) -> Json:
    details = {"cached_tokens": read}
    return {"prompt_tokens": prompt, "completion_tokens": 1, "prompt_tokens_details": details, **others}


def short_turns(target: Target, model: str | None = None) -> list[Draft]:
    drafts = [conversation(target)[0] for _ in range(3)]
    for number, draft in enumerate(drafts):
        draft.model = model or draft.model
        draft.messages += [assistant("Done."), user("Go on.")] * number
    return drafts


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("15000000 tokens left", "14889970 tokens left", "counter"),
        ("3f2b8c1e-aaaa-4bcd-9e0f-123456789abc", "deadbeef-2027-1001-babe-0a0b0c0d0e0f", "id"),
        ("Now: 1799085600", "Now: 1799085601", "date"),
    ],
)
async def test_what_a_value_looks_like(bench: Bench, before: str, after: str, kind: str) -> None:
    drafts = conversation(length=2)
    drafts[0].system.append(before)
    drafts[1].system.append(after)
    cause = (await bench.play(ANTHROPIC, drafts))[1].explanation.cause
    assert cause and (cause.kind, cause.looks_like) == ("system_value", kind)


async def test_a_second_change_is_mentioned(bench: Bench) -> None:
    drafts = conversation(length=2)
    drafts[1].tools["mcp_web_fetch"] = "Late."
    drafts[1].system.insert(0, "Use the web.")
    summary = (await bench.play(ANTHROPIC, drafts))[1].explanation.summary
    assert summary.endswith("added (MCP server web). Besides, the system prompt changed at line 1.")


async def test_a_tool_in_a_namespace_is_named(bench: Bench) -> None:
    for draft, names in zip(conversation(GPT), (["query"], ["query", "drop"]), strict=False):
        body = body_of(RESPONSES, draft)
        response = bench.sim.send(RESPONSES, body | {"prompt_cache_key": names[-1]}).response
        members = [{"type": "function", "name": name} for name in names]
        body["tools"] = [{"type": "namespace", "name": "mcp__db__", "tools": members}]
        attempt = await bench.observe(bench.report(RESPONSES, body, {}, response))
    cause = attempt.explanation.cause
    assert cause and (cause.added, cause.servers) == (["mcp__db__drop"], ["db"])


async def test_call_ids_that_are_made_anew_start_no_other_conversation(bench: Bench) -> None:
    drafts = [conversation()[0] for _ in range(2)]
    for number, draft in enumerate(drafts):
        draft.headers = {}
        for call_id in (f"run{number}_{step}" for step in range(number + 2)):
            draft.messages.append(Message("assistant", [Block("call", "a.py", call_id)]))
            draft.messages.append(Message("user", [Block("result", "A line. " * 2_000, call_id)]))
    attempts = await bench.play(ANTHROPIC, drafts)
    assert kinds(attempts) == [None, "block_changed"] and attempts[0].task_id == attempts[1].task_id


async def test_another_resumed_chat_with_the_same_context_is_no_fork(bench: Bench) -> None:
    chats = [conversation()[0] for _ in range(2)]
    for chat, question in zip(chats, ("Fix the parser.", "Why is it slow?"), strict=True):
        chat.headers = {"x-session-id": question}
        chat.messages[0].blocks.append(Block("text", question))
    chats[1].messages += [assistant("It loops."), user("Mend it.")]
    assert kinds(await bench.play(ANTHROPIC, chats)) == [None, None]


async def test_another_agent_with_the_same_tools_is_no_loss(bench: Bench) -> None:
    chats = [conversation()[0] for _ in range(2)]
    for chat, role in zip(chats, ("You review.", "You write tests."), strict=True):
        chat.headers, chat.system, chat.messages = {}, [role], [user(role)]
        chat.tools["read"] *= 100
    assert kinds(await bench.play(ANTHROPIC, chats)) == [None, None]


@pytest.mark.parametrize(("read", "kind"), [(18_432, None), (8_192, "provider_miss")])
async def test_hosted_tools_swell_a_prompts_count(bench: Bench, read: int, kind: str | None) -> None:
    drafts = short_turns(GPT, "gpt-5.5")
    drafts[2].messages[-1] = user("Go on. " * 4_000)
    counts = [(19_000, 0), (60_000, 18_432), (26_000, read)]
    attempts = [await answered(bench, CHAT, d, chat_usage(*c)) for d, c in zip(drafts, counts, strict=True)]
    assert kinds(attempts) == [None, None, kind]


async def test_a_server_tool_that_usage_does_not_count(bench: Bench) -> None:
    first, second, _ = short_turns(CLAUDE)
    usage = {"input_tokens": 3, "output_tokens": 9, "cache_creation_input_tokens": 20_000}
    await answered(bench, ANTHROPIC, first, usage | {"cache_read_input_tokens": 0})
    usage |= {"cache_read_input_tokens": 60_000, "cache_creation_input_tokens": 500}
    search = {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_regex", "input": {}}
    attempt = await answered(bench, ANTHROPIC, second, usage, content=[search])
    assert attempt.usage and attempt.usage.prompt_tokens == 20_503


async def test_writes_that_a_proxy_adds_to_the_prompt_twice(bench: Bench) -> None:
    usage = chat_usage(40_003, 0, cache_creation_input_tokens=20_000)
    attempt = await answered(bench, CHAT, short_turns(CLAUDE)[0], usage)
    assert attempt.usage and attempt.usage.prompt_tokens == 20_003


async def test_a_count_below_zero_is_flagged(bench: Bench) -> None:
    usage = {"input_tokens": -19_000, "cache_read_input_tokens": 20_000, "output_tokens": 1}
    attempt = await answered(bench, ANTHROPIC, short_turns(CLAUDE)[0], usage)
    assert attempt.cost is None and "below zero" in attempt.explanation.summary


async def test_the_tier_that_was_asked_for_counts_where_the_answer_names_none(bench: Bench) -> None:
    costs = []
    for fields in ({}, {"service_tier": "priority"}, {"service_tier": "scale"}):
        draft = short_turns(GPT, "gpt-5.5")[0]
        draft.fields = fields
        costs.append((await answered(bench, CHAT, draft, chat_usage(20_000, 0))).cost)
    assert costs == [approx(0.1, rel=0.01), approx(0.25, rel=0.01), None]


@pytest.mark.parametrize(
    ("model", "kind"), [("gpt-5.4", "model_routed"), ("gpt-5.5-2026-04-23", "provider_miss")]
)
async def test_a_router_that_picks_another_model(bench: Bench, model: str, kind: str) -> None:
    first, second, _ = short_turns(GPT, "gpt-5.5")
    await answered(bench, CHAT, first, chat_usage(20_000, 0))
    assert kinds([await answered(bench, CHAT, second, chat_usage(20_010, 0), model=model)]) == [kind]


async def test_another_makers_model_behind_messages_is_not_said_to_ignore_markers(bench: Bench) -> None:
    bench.sim.add_model("local", like="claude-sonnet-4-6")
    drafts = short_turns(CLAUDE, "local")
    usage = {"input_tokens": 20_000, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    for number, draft in enumerate(drafts):
        draft.system.insert(0, f"Step {number}")
    attempts = [await answered(bench, ANTHROPIC, draft, usage) for draft in drafts]
    assert kinds(attempts) == [None, "system_value", "system_value"]


@pytest.mark.parametrize("kind", ["messages_dropped", "tools_left_out", "flattened"])
async def test_a_compaction_that_alters_the_history(bench: Bench, kind: str) -> None:
    drafts = conversation(length=4)
    for draft in drafts:
        draft.headers, draft.messages = (
            {"x-session-id": "one"},
            [user("Start."), assistant("On what?"), *draft.messages],
        )
    last = drafts[-1]
    last.messages = list(drafts[-2].messages)
    ask = user("Your task is to create a detailed summary of the conversation.")
    if kind == "messages_dropped":
        last.messages = [*last.messages[2:], assistant("Done."), ask]
    elif kind == "tools_left_out":
        shortened = [
            Message(m.role, [b._replace(text=b.text[:30_000]) for b in m.blocks]) for m in last.messages
        ]
        last.tools, last.messages = {}, [*shortened, assistant("Done."), ask]
    else:
        copy = [block.text for message in last.messages for block in message.blocks]
        last.tools, last.system, last.messages = {}, copy, [ask]
    assert kinds(await bench.play(ANTHROPIC, drafts)) == [None, None, None, kind]


async def test_an_edit_of_a_long_first_message_is_no_flat_copy(bench: Bench) -> None:
    drafts = short_turns(CLAUDE)
    drafts[2].messages = [user(f"Please: {drafts[0].messages[0].blocks[1].text}")]
    for draft in drafts:
        draft.headers = {"x-session-id": "one"}
    assert kinds(await bench.play(ANTHROPIC, drafts)) == [None, None, None]


def test_usage_in_a_streams_last_choice() -> None:
    choice = {"index": 0, "delta": {}, "finish_reason": "stop", "usage": chat_usage(1_000, 900)}
    decoder = Decoder("openai-chat")
    decoder.feed(b"data: %b\n\ndata: [DONE]\n\n" % orjson.dumps({"choices": [choice]}))
    usage = decoder.reply().usage
    assert usage and (usage.prompt_tokens, usage.read_tokens) == (1_000, 900)
