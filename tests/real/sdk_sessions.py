"""Run by test_sdks.py, where only loopback exists, beside the project that it has installed."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from promptfreeze_protocol.home import Home
from tests.cli.conftest import routes_to
from tests.simulator import Reply, Simulator, ToolCall, text_of
from tests.support import write_config
from tests.support.gateway import KEY, Agent
from tests.support.guides import (
    SCENES,
    Scene,
    changed_prompt_costs_no_miss,
    gateways_of,
    only_task,
    run_program,
    wait_for_gateways,
)

from .third_party import require_isolation


@pytest.fixture
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    require_isolation()
    return tmp_path_factory.getbasetemp().with_name("project")


@pytest.fixture
def sim(home: Home, workspace: Path) -> Iterator[Simulator]:
    (workspace / "AGENTS.md").write_text(text_of(5000))
    with Simulator() as sim:
        # As the provider's own address is, this one is open to added markers.
        write_config(home, routes_to(sim).replace("claude-sonnet-5", "claude-sonnet-5-5"))
        yield sim
        assert not sim.rejections


@pytest.mark.parametrize("scene", SCENES, ids=str)
def test_each_program_in_the_guides(scene: Scene, sim: Simulator, workspace: Path, project: Path) -> None:
    scene.play("ts", sim, workspace, [project / "node"], project / f"{scene}.mts")


@pytest.mark.parametrize(
    "command",
    [
        "with_openai.py chat",
        "with_openai.py responses",
        "with_langchain.py",
        "with_openai.mts chat",
        "with_openai.mts responses",
        "with_ai_sdk.mts",
    ],
)
def test_one_line_freezes_a_library(command: str, sim: Simulator, workspace: Path, project: Path) -> None:
    file, *arguments = command.split()
    runner = sys.executable if file.endswith(".py") else project / "node"
    variables = {"PYTHONPATH": str(project / "langchain")} if "langchain" in file else {}
    sim.enqueue("First answer.", "Second answer.", "Third answer.")
    output = run_program([runner, project / file, *arguments], workspace, UPSTREAM=sim.url, **variables)
    changed_prompt_costs_no_miss(output, sim)


async def test_the_gateway_outlives_a_ctrl_c_and_ends_after_a_kill(
    sim: Simulator, workspace: Path, project: Path
) -> None:
    (project / "waiting.cjs").write_text("""
        const { frozenUrl } = require("promptfreeze-client");
        process.on("SIGINT", () => console.log("interrupted")).stdin.resume();
        const urls = [process.argv[2], process.argv[2], "--help"].map((url) => frozenUrl(url).catch(String));
        Promise.all(urls).then((urls) => console.log(urls.join("|")));
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(
        [project / "node", project / "waiting.cjs", sim.url], cwd=workspace, **pipes
    ) as node:
        address, again, refusal = node.stdout.readline().decode().split("|")
        assert address == again and len(gateways_of(workspace)) == 1
        assert refusal.startswith("Refusal: The gateway could not start: The upstream must be an http")
        os.killpg(node.pid, signal.SIGINT)
        assert node.stdout.readline() == b"interrupted\n"
        await Agent(address).say("Hello")
        os.killpg(node.pid, signal.SIGKILL)
    wait_for_gateways(workspace)
    assert len(only_task()[1]) == 1


def test_the_example_agent(sim: Simulator, workspace: Path, project: Path) -> None:
    (workspace / "src").mkdir()
    (workspace / "src/fees.py").write_text("RATE = 3\n")
    (workspace / "src/AGENTS.md").write_text("Fees are in cents.\n")
    for path in (workspace.parent / "outside.txt", workspace / ".env"):
        path.write_text("planted secret")
    (workspace / "out.txt").symlink_to("../outside.txt")
    paths = [
        "src/fees.py",
        "../outside.txt",
        str(workspace.parent / "outside.txt"),
        ".env",
        "out.txt",
        "\0",
        7,
    ]
    reads = [ToolCall("read_file", {"path": path}) for path in paths]
    sim.enqueue(Reply(ToolCall("list_folder", {"path": "."}), *reads, ToolCall("rm")), "Three\x1b cents.")
    agent = [project / "node", project / "agent.mts", "--task", "fees"]
    assert run_program([*agent, "What is the rate?"], workspace, SIM_KEY=KEY) == "Three\ufffd cents.\n"
    first, second = sim.requests
    assert all(text in second.text for text in ("RATE = 3", "Fees are in cents.", "This tool is unknown"))
    assert "planted secret" not in second.text and second.extends(first) and second.usage.read > 5000

    sim.enqueue(ToolCall("list_folder", {"path": "src"}), "A summary of it all.", "Done.")
    assert run_program([*agent, "--compact-at", "5000", "More?"], workspace, SIM_KEY=KEY) == "Done.\n"
    *_, compaction, after = sim.requests
    assert (
        compaction.extends(second) and "A summary of it all." in after.text and "RATE = 3" not in after.text
    )
