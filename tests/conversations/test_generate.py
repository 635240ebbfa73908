"""`generate`: its events, stopping it, and every way in which a provider can fail it."""

import asyncio
from dataclasses import replace

import pytest

from promptfreeze.core import retry
from promptfreeze_protocol.models.threads import Message
from tests.simulator import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    Drop,
    Gate,
    HttpError,
    Reasoning,
    Reply,
    Simulator,
    StreamError,
    ToolCall,
    cache_field_unsupported,
    overloaded,
    rate_limit,
    spend_cap,
    text_of,
)
from tests.simulator.sdk_types import validate_request
from tests.support import write_config
from tests.support.conversations import KEY, PDF, PNG, Chat, refusal, route

PAIRING = HttpError(400, "messages.2: `tool_use` ids were found without `tool_result` blocks")
REASONING = HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
CALLS = Reply(Reasoning("Let me look."), "Reading.", ToolCall("read", {"path": "a"}, "call_a"))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "_FIRST_DELAY", 0.001)


async def events_of(chat, *steps):
    chat.sim.enqueue(*steps)
    stream = chat.client.stream(thread_id=chat.thread_id, api_key=KEY)
    return [event async for event in stream], stream.message


async def attempts_of(chat):
    return (await chat.client.list_attempts(task_id=chat.task_id)).attempts


async def goes_on(chat):
    answer = await chat.turn("Are you there?", "Yes.")
    assert (answer.status, answer.text) == ("completed", "Yes.")
    assert (await chat.thread()).open_request_id is None


async def test_a_tool_loop_streams_events_and_reads_the_cache(chat, api):
    await chat.say([{"type": "text", "text": "Look."}, {"type": "file", "name": "a.pdf", "data": PDF}])
    events, answer = await events_of(chat, CALLS)
    first = chat.last
    assert (events[0].type, events[0].message_id) == ("started", answer.id)
    assert "".join(event.text for event in events if event.type == "text") == answer.text == "Reading."
    assert [event.call for event in events if event.type == "toolCall"] == answer.tool_calls
    assert (answer.stop_reason, answer.usage.prompt_tokens) == ("tool_use", first.usage.prompt)
    assert (await chat.thread()).pending_calls == answer.tool_calls

    await chat.give_results("call_a", content=[{"type": "image", "mediaType": "image/png", "data": PNG}])
    answer = await chat.generate("Done.")
    assert chat.last.extends(first) and chat.last.key == KEY
    assert answer.usage.read_tokens == chat.last.usage.read >= 5_000
    for record in chat.sim.requests:
        validate_request(api, record.body)


@pytest.mark.parametrize("how", ["stop", "cancel", "leave"])
async def test_a_stopped_answer_is_replayed_as_its_text(chat, connect, how):
    await chat.say()
    gate, sender = Gate(), replace(chat, client=await connect())
    running = await sender.held(gate)
    assert [m.status for m in (await chat.thread()).messages] == ["completed", "generating"]
    if how == "stop":
        await chat.call("stop")
        assert (await running).status == "stopped"
    elif how == "cancel":
        running.cancel()
    else:
        await sender.client.close()
    await asyncio.gather(running, return_exceptions=True)
    await gate.disconnected
    stopped, first = (await chat.thread()).messages[-1], chat.last
    assert (stopped.status, stopped.text) == ("stopped", "This rep")
    await goes_on(chat)
    assert chat.last.extends(first) and "This rep" in chat.last.text


async def test_a_turn_stopped_before_any_content_can_be_sent_again(chat):
    await chat.say()
    running = await chat.held(Gate("request"))
    await chat.call("stop")
    assert ((await running).status, (await running).parts) == ("stopped", [])
    assert (await chat.generate("Now.")).text == "Now."
    assert chat.last.blocks == chat.sim.requests[0].blocks


async def test_a_stop_during_a_wait_sends_and_records_nothing_more(claude):
    await claude.say()
    claude.sim.enqueue(rate_limit(100))
    stream = claude.client.stream(thread_id=claude.thread_id, api_key=KEY)
    async for event in stream:
        if event.type == "retrying":
            assert (event.reason, event.retry_after_ms) == ("rate_limited", 100_000)
            await claude.call("stop")
    assert stream.message.status == "stopped"
    assert len(await attempts_of(claude)) == len(claude.sim.requests) == 1
    await goes_on(claude)


async def test_a_running_thread_refuses_writes_and_holds_up_no_other(claude):
    first = await claude.turn()
    await claude.say()
    running = await claude.held(gate := Gate())
    for method, params in {
        "addMessage": {"content": "x"},
        "addToolResults": {"results": [{"callId": "c", "content": "x"}]},
        "importMessages": {"messages": []},
        "editLatestTurn": {"content": "x"},
        "retryTurn": {},
        "rewindThread": {},
        "commitCompaction": {"summary": "x"},
        "prepareRequest": {},
        "generate": {"apiKey": KEY},
    }.items():
        assert (await refusal(claude.call(method, **params))).reason == "thread_busy", method
    request_id = (await claude.thread()).open_request_id
    assert (await refusal(claude.client.abandon_request(request_id=request_id))).reason == "thread_busy"
    fork = await claude.client.fork_thread(message_id=first.id)
    await goes_on(replace(claude, thread_id=fork.thread_id))
    await claude.refresh()
    gate.release()
    assert (await running).status == "completed"


@pytest.mark.parametrize("fault", [rate_limit(0.002), overloaded(), Drop(), Drop("start"), StreamError()])
async def test_a_fault_before_content_is_retried_with_the_same_bytes(chat, fault):
    await chat.say()
    events, answer = await events_of(chat, fault, fault, "At last.")
    assert [event.type for event in events[:3]] == ["started", "retrying", "retrying"]
    assert len({event.request_id for event in events[:3]}) == 1
    assert answer.text == "At last." and len({record.raw for record in chat.sim.requests}) == 1
    assert [m.role for m in (await chat.thread()).messages] == ["user", "assistant"]


async def test_settings_that_change_between_tries_do_not_change_the_bytes(chat, workspace, api):
    await chat.say()
    chat.sim.enqueue(rate_limit(0.5))
    stream = chat.client.stream(thread_id=chat.thread_id, api_key=KEY)
    async for event in stream:
        if event.type == "retrying":
            (workspace / "AGENTS.md").write_text("Be brief.")
            await chat.update(kernel="Another kernel.", route=route(chat.sim, ANTHROPIC, "claude-opus-5"))
            await chat.refresh()
    assert stream.message.origin.api == api
    assert chat.sim.requests[0].raw == chat.sim.requests[1].raw
    await goes_on(chat)
    assert chat.last.model == "claude-opus-5" and "Be brief." in chat.last.text


FAULTS = {
    "spend_cap": ([spend_cap()], "spend_cap"),
    "wrong key": ([HttpError(401, "Bad key")], "key_rejected"),
    "endless rate limit": ([rate_limit()] * 3, "rate_limited"),
    "a hint of an hour": ([rate_limit(3600)], "rate_limited"),
    "no connection": ([Drop()] * 3, "connection_failed"),
    "dropped after content": ([Drop("content")], "connection_failed"),
    "error after content": ([StreamError("content")], "provider_error"),
    "bad request": ([HttpError(400, "No")], "provider_error"),
}


async def test_each_fault_is_named_and_leaves_a_thread_that_goes_on(chat):
    for name, (steps, reason) in FAULTS.items():
        before = len(chat.sim.requests)
        await chat.say(name)
        error, failed = await refusal(chat.generate(*steps)), (await chat.thread()).messages[-1]
        assert (error.reason, len(chat.sim.requests) - before) == (reason, len(steps)), name
        assert (failed.id, failed.status) == (error.details["messageId"], "failed")
        assert (await chat.generate("Fine.")).text == "Fine."
        assert chat.last.blocks == chat.sim.requests[before].blocks
    assert not chat.sim.rejections


async def test_an_image_that_only_the_provider_refuses_can_be_edited_away(claude):
    too_large = HttpError(400, "messages.0.content.0.image.source.base64: image exceeds the maximum")
    error = await refusal(claude.turn([{"type": "image", "mediaType": "image/png", "data": PNG}], too_large))
    assert "edit its turn" in error.message
    await claude.call("editLatestTurn", content="Without it.")
    await claude.generate()
    assert PNG.encode() not in claude.last.raw


async def test_a_stalled_stream_fails(chat, home):
    write_config(home, "stall_seconds = 0.3")
    await chat.task()
    await chat.say()
    gate = Gate()
    assert (await refusal(chat.generate(gate))).reason == "stream_stalled"
    await gate.disconnected
    write_config(home, "")
    await chat.task()
    await goes_on(chat)


async def test_an_unknown_model_is_named(chat, api):
    await chat.update(route=route(chat.sim, api, "no-such-model"))
    assert (await refusal(chat.turn())).reason == "unknown_model"
    await chat.update(route=route(chat.sim, api))
    assert (await chat.generate()).status == "completed"


async def test_a_missing_key_is_named(chat, home, api):
    await chat.say()
    assert (await refusal(chat.generate(apiKey=None))).reason == "missing_key"
    spec = route(chat.sim, api)
    write_config(
        home,
        f'[routes.keyed]\nprovider = "{spec["provider"]}"\nmodel = "{spec["model"]}"\napi = "{api}"\n'
        f'base_url = "{spec["baseUrl"]}"\nfacts = {{ needs_key = true }}',
    )
    await chat.update(route="keyed")
    error = await refusal(chat.generate(apiKey=None))
    assert error.reason == "missing_key" and "_API_KEY" in error.message and len(chat.sim.requests) == 1
    await goes_on(chat)


async def test_a_key_does_not_follow_a_frozen_request_to_another_origin(claude):
    await claude.say()
    await claude.prepare()
    async with Simulator() as other:
        await claude.update(route=route(other, CHAT))
        await claude.generate()
        assert (len(claude.sim.requests), other.requests[0].key) == (0, KEY)


async def recover(chat, fault):
    """The rejected request and the one that replaced it."""
    events, answer = await events_of(chat, fault, "Recovered.")
    assert answer.text == "Recovered." and events[1].type == "retrying"
    assert events[1].request_id != events[0].request_id and events[1].message_id == answer.id
    return chat.sim.requests[-2:]


async def test_a_pairing_error_repairs_the_history_for_good(chat):
    await chat.turn("Look.", CALLS)
    await chat.give_results("call_a")
    rejected, repaired = await recover(chat, PAIRING)
    assert b"call_a" in rejected.raw and b"call_a" not in repaired.raw and "contents" in repaired.text
    await goes_on(chat)
    assert chat.last.extends(repaired) and not chat.sim.rejections


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
async def test_rejected_reasoning_is_dropped_for_good(chat):
    await chat.turn("Think.", Reply(Reasoning("Old thought."), "Well."))
    await chat.say()
    rejected, repaired = await recover(chat, REASONING)
    assert [any(b.kind == "reasoning" for b in r.blocks) for r in (rejected, repaired)] == [True, False]
    await chat.call("editLatestTurn", content="Think again.")
    await chat.generate(Reply(Reasoning("New thought."), "So."))
    await goes_on(chat)
    assert sum(block.kind == "reasoning" for block in chat.last.blocks) == 1 and not chat.sim.rejections


async def test_a_refused_cache_field_is_left_out_visibly(chat, api):
    field = "cache_control" if api == ANTHROPIC else "prompt_cache_key"
    await chat.say()
    rejected, repaired = await recover(chat, cache_field_unsupported(field))
    assert field.encode() in rejected.raw and field.encode() not in repaired.raw
    assert repaired.blocks == rejected.blocks
    await chat.say()
    request = await chat.prepare()
    assert request.manifest.route.dropped_fields == [field] and field not in request.body


@pytest.mark.parametrize("fault", [PAIRING, REASONING, cache_field_unsupported()])
async def test_a_recovery_is_tried_once(chat, fault):
    await chat.say()
    error = await refusal(chat.generate(fault, fault))
    assert (error.reason, len(chat.sim.requests)) == ("provider_error", 2) and fault.message in error.message
    await goes_on(chat)


async def test_the_three_recoveries_can_follow_each_other(claude):
    answer = await claude.turn("Hi.", PAIRING, REASONING, cache_field_unsupported("cache_control"), "Hello.")
    assert answer.text == "Hello."


async def test_an_overflow_asks_for_a_compaction_and_the_turn_survives_it(chat):
    await chat.turn(text_of(2_000))
    question = await chat.say("The question.")
    chat.sim.add_model(chat.last.model, like=chat.last.model, context=6_000)
    assert (await refusal(chat.generate())).reason == "context_overflow"
    assert (await chat.thread()).messages[-1].id == question.id
    await chat.call("commitCompaction", summary="It was long.", keepFromMessageId=question.id)
    assert (await chat.generate("The answer.")).text == "The answer."
    assert chat.last.blocks[-1].text == "The question." and "It was long." in chat.last.text


async def test_a_paused_answer_is_resumed(claude):
    paused = await claude.turn("Search.", Reply("Searching.", stop="pause_turn"))
    assert paused.stop_reason == "pause_turn"
    request = await claude.prepare()
    assert "Searching." in request.body and not request.manifest.breaks


async def test_a_repeated_generate_gives_the_first_answer_and_sends_nothing(claude, connect):
    await claude.say()
    answer = await claude.generate("Once.", commandId="g")
    again = await replace(claude, client=await connect()).call("generate", apiKey="other", commandId="g")
    assert Message.model_validate(again) == answer and len(claude.sim.requests) == 1


async def test_arguments_nested_past_what_can_be_stored_do_not_block_the_thread(client, sim, workspace):
    chat = await Chat.open(client, sim, workspace, CHAT)
    for depth in (240, 250, 600):
        await chat.say()
        arguments = '{"a":' * depth + "1" + "}" * depth
        call = {"id": "deep", "type": "function", "function": {"name": "read", "arguments": arguments}}
        choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
        await chat.settle(await chat.prepare(), response={"choices": [choice]})
        await chat.give_results("deep")
        await chat.update(route=route(sim, ANTHROPIC))
        await goes_on(chat)
        await chat.update(route=route(sim, CHAT))
