"""What hosts really do: crash, send `null`, and pass on their HTTP library's values as they come."""

import asyncio
from dataclasses import replace

import pytest

from tests.simulator import Gate
from tests.support import Clock, in_process_daemon
from tests.support.conversations import Chat, refusal


async def acknowledged_by_a_host_that_left(chat, connect):
    host = replace(chat, client=await connect())
    await host.say()
    request = await host.prepare()
    await host.client.acknowledge_request(request_id=request.request_id, command_id="c")
    assert (await refusal(chat.say())).reason == "thread_busy"
    await host.client.close()
    while (await chat.client.daemon_status()).clients > 1:
        await asyncio.sleep(0)
    return request


async def test_the_answer_of_a_host_that_left_fails_when_the_thread_is_next_used(claude, connect):
    await acknowledged_by_a_host_that_left(claude, connect)
    await claude.generate()
    assert [message.status for message in (await claude.thread()).messages[1:]] == ["failed", "completed"]


async def test_a_host_that_reconnects_can_still_settle(claude, connect):
    request = await acknowledged_by_a_host_that_left(claude, connect)
    assert (await claude.send(request)).message.status == "completed"


async def test_a_host_that_acknowledges_again_is_waited_for_again(claude, connect):
    request = await acknowledged_by_a_host_that_left(claude, connect)
    await claude.client.acknowledge_request(request_id=request.request_id, command_id="c")
    assert (await refusal(claude.say())).reason == "thread_busy"


async def test_calls_that_can_be_repeated_ignore_their_command_id(claude):
    await claude.say(commandId="c")
    assert await claude.prepare(commandId="c")


async def test_the_daemon_stays_for_an_answer_that_a_host_is_receiving(home, sim, workspace, connect):
    clock = Clock(1_800_000_000)
    async with in_process_daemon(home, clock) as app:
        chat = await Chat.open(await connect(start=False), sim, workspace, "anthropic-messages")
        await chat.say()
        request = await chat.prepare()
        assert not app.busy
        await chat.client.acknowledge_request(request_id=request.request_id)
        assert app.busy
        clock.advance(3_601)
        assert not app.busy


async def test_a_stopped_answer_has_no_made_up_output_count(claude):
    await claude.say()
    running = await claude.held(Gate(after="content"))
    await claude.call("stop")
    stopped = await running
    assert stopped.usage.prompt_tokens > 5_000 and (stopped.usage.output_tokens, stopped.cost) == (None, None)


async def test_null_means_not_set(claude):
    tool = {"name": "list", "description": None, "inputSchema": None, "annotations": None}
    await claude.client.request("updateTask", {"taskId": claude.task_id, "inputs": {"tools": [tool]}})
    await claude.client.request("refreshPrompt", {"taskId": claude.task_id, "strategy": None})
    await claude.say(quotes=None, touchedPaths=None)
    assert '"name":"list"' in (await claude.prepare(purpose=None)).body
    assert "content: it is required" in (await refusal(claude.say(None))).message


async def test_fields_that_would_be_lost_are_refused(claude):
    tool = {"name": "read", "parameters": {"type": "object", "properties": {"path": {}}}}
    update = claude.client.request("updateTask", {"taskId": claude.task_id, "inputs": {"tools": [tool]}})
    assert "inputSchema" in (await refusal(update)).message
    answer = {"role": "assistant", "content": "", "tool_calls": [{"id": "a"}]}
    assert "tool_calls" in (await refusal(claude.call("importMessages", messages=[answer]))).message


@pytest.mark.parametrize("wait", [7, "7", ["7"]])
async def test_an_error_is_taken_as_an_http_library_gives_it(claude, wait):
    await claude.say()
    headers = {"retry-after": wait, "set-cookie": ["a=1", "b=2"]}
    error = {"status": 429, "headers": headers, "body": [{"error": {"message": "Slow down."}}]}
    settled = await claude.settle(await claude.prepare(), error=error)
    assert settled.action == "retry" and settled.retry_after_ms >= 7_000 and "Slow down." in settled.detail


async def test_an_output_limit_on_each_call_does_not_hide_a_rebuild(claude):
    limit = {"maxOutputTokens": 500}
    await claude.say()
    await claude.generate(params=limit)
    await claude.update(params={"effort": "low"})
    await claude.refresh()
    await claude.say()
    assert (await claude.prepare(params=limit)).manifest.breaks == ["rebuild"]
