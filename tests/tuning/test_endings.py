"""Pings stop when a conversation is over."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from promptfreeze_protocol.client import Client
from tests.simulator import ToolCall
from tests.support import COMMAND, in_process_daemon, transcripts, write_config
from tests.support.gateway import Agent, recorded


@pytest.fixture
async def talk(home, workspace, sim, request) -> AsyncIterator:
    """Says one turn in each named session, and gives those that a pause then pings."""
    write_config(home, "[keep_warm]\npings = true\n")
    ahead, agents = 0, {}
    async with (
        in_process_daemon(home, lambda: time.time() + ahead) as app,
        await Client.connect([workspace], home, start=False) as client,
    ):
        words = ("gateway", "--upstream", sim.url, "--port", "0", *request.param)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        gateway = await asyncio.create_subprocess_exec(*COMMAND, *words, cwd=workspace, **pipes)
        url = (await gateway.stdout.readline()).decode().strip()

        async def talk(sessions: str, quits: str = "") -> str:
            nonlocal ahead
            for name in sessions:
                headers = {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": name}
                await agents.setdefault(name, Agent(url, headers)).say(name)
                found = await recorded(client, len(sim.requests))
            for name in quits:
                session = transcripts.ClaudeCode(Path.home(), workspace)
                session.id, session.path = name, session.path.with_stem(name)
                answer = sim.requests[sessions.rindex(name)].response
                session.append(session.entry("assistant", message=answer))
                session.end(1.0)
                await client.import_history(home=str(Path.home()), variables={})
            # The gateway reports in order, so it has said which sessions are over once this is recorded.
            await agents[sessions[-1]].fork(system="Make a title.", tools=[], messages=[]).say("Title")
            await recorded(client, len(sim.requests))
            ahead = max(each.started_at for _, attempts in found for each in attempts) + 240 - time.time()
            await app.keep_warm.tick()
            pings = [each.body for each in sim.requests if not each.body["max_tokens"]]
            return "".join(sorted(body["messages"][-1]["content"][0]["text"] for body in pings))

        yield talk
        gateway.terminate()
        await gateway.communicate()


@pytest.mark.parametrize("talk", [["--attached"]], indirect=True)
@pytest.mark.parametrize(
    ("sessions", "runs_a_tool", "pinged"), [("aabc", False, "c"), ("abac", False, "abc"), ("ab", True, "ab")]
)
async def test_a_new_session_ends_the_idle_one(talk, sim, sessions, runs_a_tool, pinged) -> None:
    if runs_a_tool:
        sim.enqueue(ToolCall("a"))
    assert await talk(sessions) == pinged


@pytest.mark.parametrize("talk", [[]], indirect=True)
async def test_a_standing_gateway_goes_by_the_transcript(talk) -> None:
    assert await talk("abc", quits="b") == "ac"
