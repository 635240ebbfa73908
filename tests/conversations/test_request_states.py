"""What each call does to a request that a host has prepared, is receiving, or has left behind."""

import asyncio
from dataclasses import replace

import pytest

from promptfreeze_protocol.errors import Refusal
from tests.support.conversations import KEY

CALLS = {
    "addMessage": {"content": "More."},
    "commitCompaction": {"summary": "So far."},
    "prepareRequest": {},
    "generate": {"apiKey": KEY},
    "stop": {},
}
REFUSED = {"prepared": {"addMessage"}, "receiving": set(CALLS) - {"stop"}, "orphaned": set()}


@pytest.mark.parametrize("method", CALLS)
@pytest.mark.parametrize("state", REFUSED)
async def test_a_call_meets_an_open_request(claude, connect, state, method):
    host = replace(claude, client=await connect())
    await host.say()
    request = await host.prepare()
    if state != "prepared":
        await host.client.acknowledge_request(request_id=request.request_id)
    if state == "orphaned":
        await host.client.close()
        while (await claude.client.daemon_status()).clients > 1:
            await asyncio.sleep(0.01)

    if method in REFUSED[state]:
        with pytest.raises(Refusal) as refused:
            await claude.call(method, **CALLS[method])
        assert refused.value.reason == "thread_busy"
        assert (await host.send(request)).message.status == "completed"
    else:
        await claude.call(method, **CALLS[method])
        statuses = [message.status for message in (await claude.thread()).messages]
        assert "generating" not in statuses
        assert ("failed" in statuses) == (state == "orphaned" and method != "stop")
