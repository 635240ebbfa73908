"""The real freezing gateway, killed at each write."""

import sys

import aiohttp
import pytest

from tests.gateway.conftest import no_inherited_endpoints as no_inherited_endpoints
from tests.simulator import Reasoning, Reply
from tests.support import gateway as gateways
from tests.support.gateway import KEY, RunningGateway

from .careless import RULES, Agent
from .test_processes import RULE, SESSION, stored, turn
from .test_processes import start as start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGKILL")
KILL_AT_A_WRITE = """
import os
real, left = os.replace, iter(range({survived}))
def replace(draft, path):
    if "frozen" in str(path) and next(left, None) is None:
        os.kill(os.getpid(), 9)
    real(draft, path)
os.replace = replace
from promptfreeze.__main__ import main; main()
"""


@pytest.mark.parametrize("survived", range(3))
async def test_a_kill_while_the_prompt_is_stored(start, sim, connect, home, workspace, monkeypatch, survived):
    client = await connect()
    sim.responder = lambda record: Reply(Reasoning(f"Thought {record.number}."), "OK.")
    with monkeypatch.context() as patch:
        patch.setattr(gateways, "COMMAND", (sys.executable, "-c", KILL_AT_A_WRITE.format(survived=survived)))
        doomed = await RunningGateway.start(sim.url, workspace, {}, "--freeze")
    agent = Agent(system=[*RULES, RULE], headers=SESSION)
    try:
        with pytest.raises(aiohttp.ClientError):
            for step in range(survived + 1):
                agent.system[0] = f"Today is day {step}."
                await turn(doomed, sim, agent)
    finally:
        if doomed.process.returncode is None:
            doomed.process.kill()
        await doomed.process.communicate()
    killed, gateway = sim.requests[-1], await start("--freeze")
    again = await turn(gateway, sim, agent)
    assert again.blocks == killed.blocks and (await turn(gateway, sim, agent)).extends(again)
    await gateway.stop()
    assert not sim.rejections and b"zebra" in stored(home)
    assert not any(planted in stored(home) for planted in (b"Question", b"Thought", KEY.encode()))
    await client.purge_tasks(older_than_days=0, include_open=True)
    assert b"zebra" not in stored(home)
