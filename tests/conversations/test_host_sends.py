"""Requests that the host sends itself: prepare, acknowledge, settle and abandon."""

import asyncio
from dataclasses import replace

import aiohttp
import orjson
import pytest

from tests.simulator import ANTHROPIC, HttpError, Reply, ToolCall, rate_limit, spend_cap
from tests.support import write_config
from tests.support.conversations import KEY, MODELS, refusal, route


async def post(request):
    headers = request.headers | {"authorization": f"Bearer {KEY}"}
    async with aiohttp.request("POST", request.url, data=request.body.encode(), headers=headers) as response:
        return await response.text()


async def test_a_stream_and_a_response_settle_alike(chat):
    reply = Reply("Reading.", ToolCall("read", {"path": "é"}, "call_a"))
    await chat.say()
    request = await chat.prepare()
    assert not {"authorization", "x-api-key"} & request.headers.keys()
    chat.sim.enqueue(reply)
    streamed = await chat.settle(request, sse=await post(request))
    await chat.call("retryTurn")
    whole = await chat.send(await chat.prepare(), reply)
    for settlement in (streamed, whole):
        [call] = settlement.message.tool_calls
        assert (settlement.action, settlement.message.text, call.input) == ("done", "Reading.", {"path": "é"})
    assert whole.message.usage.read_tokens >= 5_000
    assert (await refusal(chat.settle(request, stopped=True))).reason == "unknown_request"


async def test_the_manifest_describes_the_body(chat):
    await chat.turn("First.")
    await chat.say("Second.", runtimeControl="It is Monday.")
    request = await chat.prepare()
    ends = {boundary.name: boundary for boundary in request.manifest.boundaries}
    assert [boundary.messages for boundary in ends.values()] == [0, 0, 2, 4]
    tail = request.body.encode()[ends["branch-history-end"].byte_offset : ends["request-end"].byte_offset]
    assert b"First." not in tail and tail.index(b"It is Monday.") < tail.index(b"Second.")
    ids = [chat.task_id, chat.thread_id, *(message.id for message in (await chat.thread()).messages)]
    assert not [each for each in ids if each in request.body]


async def test_a_prepared_request_is_frozen_until_it_is_abandoned(chat, workspace):
    await chat.say()
    request = await chat.prepare()
    (workspace / "AGENTS.md").write_text("Be brief.")
    await chat.update(route=route(chat.sim, ANTHROPIC, "claude-opus-5"), runtime={"webTools": True}, tools=[])
    await chat.refresh()
    retry = await chat.send(request, rate_limit(7))
    assert (retry.action, retry.retry_after_ms, retry.reason) == ("retry", 7_000, "rate_limited")
    assert await chat.prepare(params={"maxOutputTokens": 99}) == request
    busy = await refusal(chat.say())
    assert (busy.reason, busy.details["requestId"]) == ("thread_busy", request.request_id)
    assert (await refusal(chat.prepare(purpose="compaction"))).reason == "thread_busy"

    await chat.client.abandon_request(request_id=request.request_id)
    assert [message.role for message in (await chat.thread()).messages] == ["user"]
    later = await chat.prepare()
    assert later.request_id != request.request_id and "Be brief." in later.body


@pytest.mark.parametrize("ending", ["error", "abandon", "stop"])
async def test_nothing_is_replayed_after_content(claude, ending):
    await claude.turn()
    await claude.say("Before the edit.")
    request = await claude.prepare()
    for _ in range(2):
        await claude.client.acknowledge_request(request_id=request.request_id)
    assert (await refusal(claude.prepare())).reason == "thread_busy"
    if ending == "error":
        assert (await claude.settle(request, error={"status": 500})).action == "fail"
    elif ending == "abandon":
        await claude.client.abandon_request(request_id=request.request_id)
    else:
        await claude.call("stop")
    thread = await claude.thread()
    assert (thread.message_count, len(thread.messages)) == (4, 4)
    assert thread.messages[-1].status == ("stopped" if ending == "stop" else "failed")

    # The model saw that request, and it was paid for.
    attempts = (await claude.client.list_attempts(task_id=claude.task_id)).attempts
    assert [a.usage for a in attempts if a.request_id == request.request_id] == [None]
    await claude.call("editLatestTurn", content="After the edit.")
    assert (await claude.prepare()).manifest.breaks == ["edit"]


@pytest.mark.parametrize("stopped", [True, False])
async def test_a_cut_stream_is_stopped_or_failed(chat, stopped):
    await chat.say()
    request = await chat.prepare()
    chat.sim.enqueue(Reply("This reply is long.", ToolCall("read")))
    stream = await post(request)
    settlement = await chat.settle(request, sse=stream[: stream.index("ly is lo")], stopped=stopped)
    expected = ("done", "stopped") if stopped else ("fail", "failed")
    assert (settlement.action, settlement.message.status) == expected
    assert (settlement.message.text, settlement.message.tool_calls) == ("This rep", [])
    await chat.turn()
    assert ("This rep" in chat.last.text) == stopped


async def test_each_error_gets_its_action(claude):
    await claude.say()
    too_long = HttpError(400, "prompt is too long")
    request = await claude.prepare()
    assert [(await claude.settle(request, error={})).action for _ in range(3)] == ["retry", "retry", "fail"]
    assert (await claude.send(await claude.prepare(), spend_cap())).reason == "spend_cap"
    assert (await claude.send(await claude.prepare(), too_long)).action == "compact"
    # Being told to compact again would send a host round in a circle.
    summary = await claude.send(await claude.prepare(purpose="compaction"), too_long)
    assert (summary.action, summary.reason) == ("fail", "context_overflow")
    pairing = HttpError(400, "unexpected `tool_use_id` found")
    assert [(await claude.send(await claude.prepare(), pairing)).action for _ in range(2)] == [
        "reprepare",
        "fail",
    ]
    assert (await claude.send(await claude.prepare())).action == "done"


async def test_a_repair_is_named_in_the_manifest(claude):
    await claude.turn("Look.", ToolCall("read", id="call_a"))
    await claude.give_results("call_a")
    await claude.generate()
    await claude.say()
    await claude.send(await claude.prepare(), HttpError(400, "unexpected `tool_use_id` found"))
    assert (await claude.prepare()).manifest.breaks == ["history_repair"]


async def test_overriding_a_frozen_param_is_named(claude):
    await claude.turn()
    for params, breaks in [({"maxOutputTokens": 50}, []), ({"effort": "low"}, ["params_override"])]:
        await claude.say()
        request = await claude.prepare(params=params)
        assert request.manifest.breaks == breaks
        await claude.send(request)
    assert orjson.loads(request.body)["output_config"] == {"effort": "low"}


async def test_a_profile_switch_discards_a_prepared_request(claude, home):
    write_config(home, '[profiles.terse]\nproject_contract = "Be terse."')
    await claude.turn()
    await claude.say()
    request = await claude.prepare()
    await claude.update(profile="terse")
    assert (await refusal(claude.send(request))).reason == "unknown_request"
    later = await claude.prepare()
    assert "Be terse." in later.body and later.manifest.breaks == ["rebuild"]


async def test_a_command_is_carried_out_once(claude, connect):
    other = replace(claude, client=await connect())

    async def twice(method, **params):
        params["commandId"] = method
        first = await claude.client.request(method, params)
        assert await other.client.request(method, params) == first

    thread = {"threadId": claude.thread_id}
    await twice("importMessages", **thread, messages=[{"role": "user", "content": "Old."}])
    await twice("addMessage", **thread, content="Hi.")
    await twice("editLatestTurn", **thread, content="Hello.")
    request = await claude.prepare()
    await twice("acknowledgeRequest", requestId=request.request_id)
    claude.sim.enqueue(ToolCall("read", id="call_a"))
    response = claude.sim.send(ANTHROPIC, request.body).response
    await twice("settleRequest", requestId=request.request_id, response=response)
    await twice("addToolResults", **thread, results=[{"callId": "call_a", "content": "x"}])
    await twice("commitCompaction", **thread, summary="So far.")
    await twice("abandonRequest", requestId=(await claude.prepare()).request_id)
    roles = [message.role for message in (await claude.thread()).messages]
    assert roles == ["user", "user", "assistant", "tool", "summary"]
    assert (await refusal(claude.say("Other.", commandId="addMessage"))).reason == "command_conflict"


async def test_a_command_repeated_while_it_runs_is_carried_out_once(claude, connect):
    chats = [claude, replace(claude, client=await connect())]
    # Touched paths make the call wait for the disk.
    params = {"touchedPaths": ["a/b.py"], "commandId": "c"}
    results = await asyncio.gather(*(chat.say(**params) for chat in chats))
    [message] = (await claude.thread()).messages
    assert results == [message, message]
    assert await claude.say(**params) == message


async def test_a_generate_repeated_while_it_runs_is_sent_once(claude, connect):
    await claude.say()
    call = {"threadId": claude.thread_id, "apiKey": "dummy-key", "commandId": "c"}
    clients = [claude.client, await connect()]
    first, second = await asyncio.gather(*(client.request("generate", call) for client in clients))
    assert first == second and len(claude.sim.requests) == 1


async def test_a_refused_command_can_be_repeated(claude):
    await claude.say()
    request = await claude.prepare()
    assert (await refusal(claude.say(commandId="c"))).reason == "thread_busy"
    await claude.send(request)
    assert (await claude.say(commandId="c")).role == "user"


async def test_a_history_repair_drops_citations_with_the_results_that_they_cite(claude):
    cited = {"type": "text", "text": "It rains.", "native": {"citations": [{"encrypted_index": "x"}]}}
    origin = {"api": ANTHROPIC, "model": MODELS[ANTHROPIC]}
    answer = {"role": "assistant", "content": [cited], "origin": origin}
    await claude.call("importMessages", messages=[{"role": "user", "content": "Weather?"}, answer])
    await claude.say()
    request = await claude.prepare()
    assert "citations" in request.body
    error = {"status": 400, "body": "`tool_use` ids were found without `tool_result` blocks"}
    assert (await claude.settle(request, error=error)).action == "reprepare"
    repaired = await claude.prepare()
    assert "It rains." in repaired.body and "citations" not in repaired.body
