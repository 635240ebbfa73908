"""Keep-warm for an observed agent. The daemon decides, and the gateway sends."""

import asyncio
import time

import pytest

from promptfreeze_protocol.client import Client
from tests.simulator import Gate, Reply
from tests.support import in_process_daemon, write_config
from tests.support.gateway import KEY, Agent, recorded

SESSION = {"x-session-id": "s"}


@pytest.fixture
async def daemon(home, workspace):
    """A client, and a function that lets a pause pass."""
    ahead = 0
    async with (
        in_process_daemon(home, lambda: time.time() + ahead) as app,
        await Client.connect([workspace], home, start=False) as client,
    ):

        async def pause(attempt) -> None:
            nonlocal ahead
            ahead = attempt.started_at + 280 - time.time()
            await app.keep_warm.tick()

        yield client, pause


async def test_with_consent_the_last_turn_is_repeated_without_output(home, daemon, gateway, sim):
    write_config(home, "[keep_warm]\npings = true\n")
    client, pause = daemon
    await Agent(gateway.url, SESSION).say("One")
    [(_, [turn])] = await recorded(client, 1)
    await pause(turn)

    [(task, attempts)] = await recorded(client, 2)
    first, ping = sim.requests[:2]
    assert (ping.blocks, ping.body["max_tokens"], ping.key) == (first.blocks, 0, KEY) and not sim.rejections
    assert (attempts[1].purpose, attempts[1].explanation.reason) == ("ping", "hit") and task.keep_warm.spent
    assert "Keep-warm also sent" in await gateway.stop()


@pytest.mark.parametrize("case", ["no consent", "subscription", "subagent", "agent left", "agent busy"])
async def test_no_ping_is_sent(case, home, daemon, gateway, sim):
    write_config(home, "" if case == "no consent" else "[keep_warm]\npings = true\n")
    client, pause = daemon
    extra = {
        "subscription": {"authorization": "Bearer sk-ant-oat-dummy"},
        "subagent": {"x-parent-session-id": "p"},
    }
    agent = Agent(gateway.url, SESSION | extra.get(case, {}))
    await agent.say("One")
    [turn] = [each for _, attempts in await recorded(client, 1) for each in attempts]
    if case == "agent left":
        await gateway.stop()
    if case == "agent busy":
        sim.enqueue(Reply("Slowly.", fault=(gate := Gate())))
        asking = asyncio.create_task(agent.say("Two"))
        await gate.reached
        # Copies reach the analyst in order, so it knows of the open request once this one is recorded.
        await agent.fork(system="Make a title.", tools=[], messages=[]).say("One")
        await recorded(client, 2)
    await pause(turn)
    assert all(request.body["max_tokens"] for request in sim.requests)
    if case == "agent busy":
        gate.release()
        await asking
