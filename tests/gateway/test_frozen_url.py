"""The gateway that `frozen_url` starts lives exactly as long as its program."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.frozen import frozen_url
from tests.simulator import Simulator, text_of
from tests.support.gateway import Agent, reasons
from tests.support.guides import gateways_of, only_task, programs, run_program, wait_for_gateways

WAITING = """
import signal, sys
from promptfreeze_protocol.frozen import frozen_url
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
print(frozen_url(sys.argv[1]), frozen_url(sys.argv[1]), flush=True)
sys.stdin.read()
"""
FORKING = """
import os
from promptfreeze_protocol.frozen import frozen_url
address = frozen_url("http://127.0.0.1:9")
if os.fork() == 0:
    print(frozen_url("http://127.0.0.1:9") == address)
"""


async def test_it_outlives_a_ctrl_c_and_ends_after_a_kill(sim: Simulator, workspace: Path) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", WAITING, sim.url], cwd=workspace, **pipes) as program:
        address, again = program.stdout.readline().decode().split()
        assert address == again and len(gateways_of(workspace)) == 1
        os.killpg(program.pid, signal.SIGINT)
        assert program.stdout.readline() == b"interrupted\n"
        await Agent(address).say("Hello")
        os.killpg(program.pid, signal.SIGKILL)
    wait_for_gateways(workspace)
    assert [attempt.cost for attempt in only_task()[1]] == [pytest.approx(sim.bill.total_cost)]


def test_a_short_chat_without_tools_or_an_id_misses_once_and_is_told_why(workspace: Path) -> None:
    (workspace / "AGENTS.md").write_text(text_of(5000))
    program = programs("sdk.md", "python")[0].replace("extra_headers=headers,", "")
    with Simulator() as sim:
        run_program([sys.executable, "-c", program.replace("https://api.anthropic.com", sim.url)], workspace)
    assert reasons(only_task()[1]) == ["cold_start", "system_changed", "hit"]


def test_a_forked_worker_shares_it(workspace: Path) -> None:
    assert run_program([sys.executable, "-c", FORKING], workspace) == "True\n"


@pytest.mark.parametrize(
    "upstream, options, cause",
    [
        ("--help", {}, "must be an http or https URL"),
        ("http://127.0.0.1:9", {"workspace": "nowhere"}, "nowhere"),
        ("http://127.0.0.1:9", {"executable": "./no-program"}, "no-program"),
    ],
)
def test_it_says_why_it_cannot_start(upstream: str, options: dict[str, str], cause: str) -> None:
    with pytest.raises(Refusal, match=f"^The gateway could not start: .*{cause}"):
        frozen_url(upstream, **options)
