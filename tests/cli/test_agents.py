"""examples/agent.py, and the Python programs in the guides."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from promptfreeze_protocol.home import Home
from tests.simulator import Reply, Simulator, ToolCall
from tests.support import write_config
from tests.support.guides import SCENES, Scene, programs

from .conftest import routes_to

ROOT = Path(__file__).parents[2]


def python(*args: str | Path) -> str:
    done = subprocess.run([sys.executable, *args], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def agent(*args: str) -> str:
    return python(ROOT / "examples/agent.py", *args)


def test_it_uses_its_tools_gets_scoped_rules_and_reads_the_cache(sim: Simulator, workspace: Path) -> None:
    (workspace / "src").mkdir()
    (workspace / "src/fees.py").write_text("RATE = 3\n")
    (workspace / "src/AGENTS.md").write_text("Fees are in cents.\n")
    sim.enqueue(
        Reply(ToolCall("list_files"), ToolCall("search", {"text": "rate ="})),
        ToolCall("read_file", {"path": "src/fees.py"}),
        "Three cents.",
    )
    assert agent("What is the rate?") == "Three cents.\n"
    first, second, third = sim.requests
    assert "src/fees.py:1: RATE = 3" in second.text
    assert "Fees are in cents." in third.text and "Fees are in cents." not in second.text
    assert second.extends(first) and third.extends(second) and third.usage.read > 5000


def test_its_tools_stay_inside_the_workspace(sim: Simulator, workspace: Path) -> None:
    for path in (workspace.parent / "outside.txt", workspace / ".env"):
        path.write_text("planted secret")
    (workspace / "out.txt").symlink_to("../outside.txt")
    (workspace / "env.txt").symlink_to(".env")
    paths = ["../outside.txt", str(workspace.parent / "outside.txt"), ".env", "out.txt", "env.txt", "\0", 7]
    reads = [ToolCall("read_file", {"path": path}) for path in paths]
    others = [
        ToolCall("search", {"text": "planted"}),
        ToolCall("list_files", {"path": ".."}),
        ToolCall("_lines"),
    ]
    sim.enqueue(Reply(*reads, *others))
    agent("Find it")
    sent = sim.requests[-1].text
    assert "planted secret" not in sent and "outside the project" in sent and "This tool is unknown" in sent


def test_a_tool_that_was_switched_off_is_not_run(home: Home, sim: Simulator, workspace: Path) -> None:
    (workspace / "notes.txt").write_text("private words")
    agent("Hello", "--task", "one")
    write_config(home, routes_to(sim) + "[defaults.toggles.tools]\nread_file = false\n")
    sim.enqueue(ToolCall("read_file", {"path": "notes.txt"}))
    agent("Read it", "--task", "one")
    assert "This tool is revoked" in sim.requests[-1].text and "private words" not in sim.requests[-1].text
    assert sim.requests[-1].extends(sim.requests[0])


def test_it_compacts_and_goes_on(sim: Simulator) -> None:
    sim.enqueue(ToolCall("list_files"), "A summary of it all.", "Done.")
    assert agent("A forgettable question", "--compact-at", "5000") == "Done.\n"
    turn, compaction, after = sim.requests
    assert compaction.extends(turn) and after.usage.read > 5000
    assert "A summary of it all." in after.text and "A forgettable question" not in after.text


@pytest.mark.parametrize("scene", SCENES, ids=str)
def test_each_program_in_the_guides_runs(scene: Scene, sim: Simulator, workspace: Path) -> None:
    scene.play("python", sim, workspace, [sys.executable], workspace.parent / "program.py")


def test_no_program_in_the_guides_is_left_out() -> None:
    counts = Counter(scene.page for scene in SCENES)
    for page in (ROOT / "docs").glob("*.md"):
        assert len(programs(page.name, "python")) == len(programs(page.name, "ts")) == counts[page.name], page


def test_the_examples_import_only_the_client() -> None:
    sources = [scene.program("python") for scene in SCENES] + [(ROOT / "examples/agent.py").read_text()]
    assert not re.search(r"(from|import) promptfreeze\b", "".join(sources))
