"""Causes that need a conversation of their own, and things that must not be taken for a fault."""

import json
from dataclasses import replace
from random import Random
from typing import Any

import pytest
from pytest import approx

from promptfreeze_protocol.models.observed import ObserveRequestParams
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Reasoning, Reply

from .conftest import Bench, bills
from .drafts import CLAUDE, GPT, MARKER, Block, Draft, Json, Message, Target, assistant, body_of, prose, user
from .faults import healthy

SESSION = {"x-session-id": "one"}


def kinds(attempts: list[Attempt]) -> list[str | None]:
    causes = [each.explanation.cause if each.explanation.lost_tokens else None for each in attempts]
    return [cause.kind if cause else None for cause in causes]


def loss(attempts: list[Attempt]) -> float:
    return sum(each.explanation.lost_cost or 0 for each in attempts)


def conversation(target: Target = CLAUDE, length: int = 3) -> list[Draft]:
    return healthy(Random(1), target)[:length]


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(("keys", "read", "kind"), [(1, 16_000, None), (-1, 10_010, "replay_differs")])
async def test_a_local_server_keeps_the_call_that_it_generated(
    bench: Bench, api: str, keys: int, read: int, kind: str | None
) -> None:
    made = {"path": "a.py", "edits": "Change. " * 3_000}

    def call(arguments: Json) -> Json:
        function = {"name": "edit", "arguments": json.dumps(arguments)}
        shapes: dict[str, Json] = {
            CHAT: {
                "role": "assistant",
                "tool_calls": [{"id": "c", "type": "function", "function": function}],
            },
            RESPONSES: {"type": "function_call", "call_id": "c", **function},
            ANTHROPIC: {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "edit", "input": arguments}],
            },
        }
        return shapes[api]

    def response(prompt: int, read: int) -> Json:
        details = {"cached_tokens": read}
        shapes: dict[str, Json] = {
            CHAT: {
                "choices": [{"message": call(made), "finish_reason": "tool_calls"}],
                "usage": {
                    "prompt_tokens": prompt,
                    "completion_tokens": 6_000,
                    "prompt_tokens_details": details,
                },
            },
            RESPONSES: {
                "status": "completed",
                "output": [call(made)],
                "usage": {"input_tokens": prompt, "output_tokens": 6_000, "input_tokens_details": details},
            },
            ANTHROPIC: {
                **call(made),
                "stop_reason": "tool_use",
                "usage": {
                    "input_tokens": prompt - read,
                    "output_tokens": 6_000,
                    "cache_read_input_tokens": read,
                },
            },
        }
        return shapes[api]

    opening = [{"role": "user", "content": "Policy. " * 5_000}]
    replayed = [*opening, call(dict(list(made.items())[::keys])), {"role": "user", "content": "Done."}]
    attempts = []
    for messages, counts in ((opening, (10_000, 0)), (replayed, (16_020, read))):
        body = {"model": "local-model", "input" if api == RESPONSES else "messages": messages}
        attempts.append(await bench.observe(bench.report(api, body, {}, response(*counts))))
    assert kinds(attempts) == [None, kind]
    assert attempts[1].explanation.lost_tokens == approx(16_000 - read, rel=0.05)


@pytest.mark.parametrize("target", [CLAUDE, GPT])
@pytest.mark.parametrize("layout", ["one block", "two blocks", "two messages"])
async def test_questions_about_one_document(bench: Bench, target: Target, layout: str) -> None:
    document, spoiled, mended = prose(Random(2), 30_000), [], []
    for question in ("Who borrowed it?", "When is it due?", "What is the fee?"):
        apart = [user(document), user(question)]
        messages = {
            "one block": [user(document + question)],
            "two blocks": [Message("user", [Block("text", document), Block("text", question)])],
            "two messages": apart,
        }[layout]
        spoiled.append(Draft(target.model, {"read": "Reads."}, ["Answer briefly."], messages))
        mended.append(Draft(target.model, {"read": "Reads."}, ["Answer briefly."], apart, also_marked=0))
    attempts = await bench.play(target.api, spoiled)
    assert kinds(attempts) == [None, "message_unmarked", "message_unmarked"]
    assert loss(attempts) == approx(sum(bills(target.api, spoiled)) - sum(bills(target.api, mended)), rel=0.1)
    bench.start_afresh()
    assert kinds(await bench.play(target.api, mended)) == [None] * 3


@pytest.mark.parametrize("target", [CLAUDE, GPT])
async def test_a_note_behind_the_marker_costs_nothing(bench: Bench, target: Target) -> None:
    drafts = conversation(target, 5)
    for number, draft in enumerate(drafts):
        draft.marks, draft.also_marked = ("system",), len(draft.messages) - 1
        draft.messages.append(user(f"Open files at step {number}: {prose(Random(number), 900)}"))
    assert kinds(await bench.play(target.api, drafts)) == [None] * 5


async def test_an_image_that_leaves_a_tool_result(bench: Bench) -> None:
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 50_000},
    }
    attempts = []
    for content, draft in zip(
        ([image], [{"type": "text", "text": "[gone]"}]), conversation()[1:], strict=True
    ):
        body = body_of(ANTHROPIC, draft)
        body["messages"][1:1] = [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "shot", "name": "read", "input": {}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "shot", "content": content}]},
        ]
        attempts.append(await bench.send(ANTHROPIC, body, SESSION))
    assert "because an image was removed from message 3." in attempts[1].explanation.summary


async def test_a_model_that_discards_its_reasoning(bench: Bench) -> None:
    draft = conversation(length=1)[0]
    body = body_of(ANTHROPIC, draft) | {"model": "claude-sonnet-4-5", "max_tokens": 9_000}
    body["thinking"] = {"type": "enabled", "budget_tokens": 2_000}
    attempts = []
    for step in ("call", "call", "ask", "end"):
        bench.sim.enqueue(Reply(Reasoning("Hmm."), "Next."))
        attempts.append(await bench.send(ANTHROPIC, body, SESSION))
        answer: Any = bench.sim.requests[-1].response
        body["messages"][-1]["content"][-1].pop("cache_control")
        said: Json = {"type": "text", "text": "Go on."}
        if step == "call":
            call_id = f"call{len(attempts)}"
            answer["content"].append({"type": "tool_use", "id": call_id, "name": "read", "input": {}})
            said = {"type": "tool_result", "tool_use_id": call_id, "content": prose(Random(3), 5_000)}
        body["messages"] += [
            {"role": "assistant", "content": answer["content"]},
            {"role": "user", "content": [said | MARKER]},
        ]
    assert kinds(attempts) == [None, None, None, "reasoning_dropped"]
    assert attempts[3].explanation.position == 1


async def test_a_tool_whose_keys_come_in_another_order(bench: Bench) -> None:
    first, second = (body_of(ANTHROPIC, draft) for draft in conversation(length=2))
    schema = second["tools"][2]["input_schema"]
    second["tools"][2]["input_schema"] = dict(reversed(schema.items()))
    await bench.send(ANTHROPIC, first)
    cause = (await bench.send(ANTHROPIC, second)).explanation.cause
    assert cause and (cause.kind, cause.changed, cause.servers) == (
        "tool_keys_reordered",
        ["mcp__db__query"],
        ["db"],
    )


async def test_a_cache_key_is_named_and_its_value_is_not_shown(bench: Bench) -> None:
    drafts = conversation(GPT, 2)
    for number, draft in enumerate(drafts):
        draft.fields = {
            "prompt_cache_key": f"zebra{number}",
            "reasoning": {"summary": ("auto", "detailed")[number]},
        }
    attempt = (await bench.play(RESPONSES, drafts))[1]
    assert attempt.explanation.summary.endswith("because the setting prompt_cache_key changed.")
    assert "zebra" not in attempt.model_dump_json()


async def test_a_setting_that_only_spells_out_its_default_is_not_blamed(bench: Bench) -> None:
    first, second = conversation(length=2)
    second.fields = {"tool_choice": {"type": "auto"}}
    await bench.play(ANTHROPIC, [first])
    bench.sim.evict()
    assert kinds(await bench.play(ANTHROPIC, [second])) == ["provider_miss"]


async def test_a_switch_to_the_longer_ttl(bench: Bench) -> None:
    first, second = (body_of(ANTHROPIC, draft) for draft in conversation(length=2))
    await bench.send(ANTHROPIC, first)
    longer = json.loads(json.dumps(second).replace('"ephemeral"', '"ephemeral", "ttl": "1h"'))
    assert (
        "the setting ttl went from short to long" in (await bench.send(ANTHROPIC, longer)).explanation.summary
    )


async def test_a_proxy_that_passes_only_the_first_marker_on(bench: Bench) -> None:
    attempts, drafts = [], conversation(length=4)
    for draft in drafts:
        asked = body_of(ANTHROPIC, draft)
        draft.marks = ("system",)
        response = bench.sim.send(ANTHROPIC, body_of(ANTHROPIC, draft)).response
        attempts.append(await bench.observe(bench.report(ANTHROPIC, asked, {}, response)))
    assert kinds(attempts) == [None, *["markers_ignored"] * 3]
    true_loss = sum(bills(ANTHROPIC, drafts)) - sum(bills(ANTHROPIC, conversation(length=4)))
    assert loss(attempts) == approx(true_loss, rel=0.02)


async def test_a_server_that_keeps_the_billing_line(bench: Bench) -> None:
    attempts = []
    for number, draft in enumerate(conversation()):
        body = body_of(ANTHROPIC, draft)
        body["system"].insert(0, {"type": "text", "text": f"x-anthropic-billing-header: cch={number};"})
        if number == 2:
            bench.sim.evict()
        attempts.append(await bench.send(ANTHROPIC, body))
    assert kinds(attempts) == [None, None, "billing_line"]


async def test_a_request_that_is_sent_before_the_first_is_answered(bench: Bench) -> None:
    body, attempts = body_of(ANTHROPIC, conversation()[0]), []
    for _ in range(2):
        bench.sim.evict()
        report = bench.report(ANTHROPIC, body, {}, bench.sim.send(ANTHROPIC, body).response)
        answer = report.answer.model_copy(update={"first_token_ms": 3_000})
        attempts.append(await bench.observe(report.model_copy(update={"answer": answer})))
        bench.clock.advance(0.1)
    assert kinds(attempts) == [None, "too_soon"]


async def test_switching_on_every_request_is_waste(bench: Bench) -> None:
    drafts = conversation(length=5)
    for draft, effort in zip(drafts, ("low", "medium", "high", "max", "low"), strict=True):
        draft.fields = {"output_config": {"effort": effort}}
    attempts = await bench.play(ANTHROPIC, drafts)
    assert kinds(attempts) == [None, "effort_switch", "effort_switch", "repeated_switch", "repeated_switch"]


async def test_another_chat_is_no_loss_where_it_is_cold_or_has_other_rules(bench: Bench) -> None:
    chats = [conversation()[0] for _ in range(3)]
    for number, chat in enumerate(chats):
        chat.messages, chat.headers = [user(f"Question {number}")], {"x-session-id": str(number)}
        chat.system.append(f"Session 9b7e4{number}d3")
    chats[1].pause = 400
    chats[2].system.append("Answer in French.")
    assert [each.explanation.reason for each in await bench.play(ANTHROPIC, chats)] == ["cold_start"] * 3


async def test_a_title_for_a_long_first_message_is_no_loss(bench: Bench) -> None:
    turn, title = conversation(length=1) + conversation(length=1)
    turn.headers = title.headers = SESSION
    title.tools, title.system = {}, ["Write a title."]
    title.messages = [user("Make a title."), assistant("For what?"), user(turn.messages[0].blocks[1].text)]
    assert kinds(await bench.play(ANTHROPIC, [turn, title])) == [None, None]


def as_released(report: ObserveRequestParams) -> Json:
    wire = report.to_wire()
    del wire["prompt"]["detail"]
    for piece in (wire["prompt"]["system"], *wire["prompt"]["messages"]):
        del piece["outline"]
    return wire


def of_a_later_version(report: ObserveRequestParams) -> Json:
    wire = report.to_wire()
    wire["prompt"]["detail"] |= {"version": 99, "tools": [], "markers": []}
    for piece in (wire["prompt"]["system"], *wire["prompt"]["messages"]):
        piece["outline"] = "z,1 ,,, 7"
    return wire


@pytest.mark.parametrize("other", [as_released, of_a_later_version])
async def test_fingerprints_of_other_versions_mix_with_no_false_miss(bench: Bench, other: Any) -> None:
    attempts, drafts = [], conversation(length=5)
    drafts[4].tools["new"] = "Late."
    for number, draft in enumerate(drafts):
        body = body_of(ANTHROPIC, draft)
        report = bench.report(ANTHROPIC, body, {}, bench.sim.send(ANTHROPIC, body).response)
        attempts.append(await bench.observe(report if number % 2 else ObserveRequestParams(**other(report))))
    assert kinds(attempts) == [None, None, None, None, "tools_changed"]
    assert len({attempt.task_id for attempt in attempts}) == 1


@pytest.mark.parametrize("is_marked", [False, True])
async def test_examples_before_each_question(bench: Bench, is_marked: bool) -> None:
    examples = [each(prose(Random(seed), 3_000)) for seed in range(3) for each in (user, assistant)]
    drafts = [
        Draft(
            CLAUDE.model, {}, ["Classify."], [*examples, user(question)], also_marked=5 if is_marked else None
        )
        for question in ("One?", "Two?")
    ]
    assert kinds(await bench.play(ANTHROPIC, drafts)) == [None, None if is_marked else "message_unmarked"]


async def test_a_beta_is_named_and_is_no_switch_of_effort(bench: Bench) -> None:
    drafts = conversation(length=2)
    for draft, betas in zip(drafts, ("files-1", "files-1,interleaved-thinking-2"), strict=True):
        draft.headers = {"anthropic-beta": betas}
    why = (await bench.play(ANTHROPIC, drafts))[1].explanation
    assert "anthropic-beta.interleaved-thinking-2 went from unset to on" in why.summary and not why.deliberate


async def test_two_branches_in_turn_lose_nothing(bench: Bench) -> None:
    start = conversation()[2]
    branches, drafts = [list(start.messages), list(start.messages)], [start]
    for number in (0, 0, 0, 1, 1, 0, 1, 1, 1, 0):
        branches[number] += [assistant("OK."), user(prose(Random(len(drafts)), 2_000))]
        drafts.append(replace(start, messages=list(branches[number])))
    assert kinds(await bench.play(ANTHROPIC, drafts)) == [None] * 11
