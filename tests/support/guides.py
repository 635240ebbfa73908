"""The programs in the guides. Each stands there in Python and in TypeScript, and both must do the same."""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import Simulator, ToolCall, text_of

from .gateway import KEY

DOCS = Path(__file__).parents[2] / "docs"
_ANSWERS = ("First answer.", "Second answer.", "Third answer.")


def programs(page: str, language: str) -> list[str]:
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return [text for text in found if "import " in text]


def run_program(command: Sequence[str | Path], workspace: Path, **variables: str) -> str:
    """Its output, once any gateway that it started has ended too."""
    environment = os.environ | {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY} | variables
    done = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr + done.stdout
    wait_for_gateways(workspace)
    return done.stdout


def gateways_of(workspace: Path) -> list[psutil.Process]:
    option = f"--workspace={workspace}"
    return [each for each in psutil.process_iter(["cmdline"]) if option in (each.info["cmdline"] or ())]


def wait_for_gateways(workspace: Path) -> None:
    while found := gateways_of(workspace):  # A zombie has no command line.
        psutil.wait_procs(found, timeout=0.1)


def only_task() -> tuple[Task, list[Attempt]]:
    with BlockingClient.connect() as client:
        [task] = client.list_tasks().tasks
        return task, client.list_attempts(task_id=task.task_id).attempts


@dataclass
class Scene:
    page: str
    index: int
    check: Callable[[str, Simulator], None]
    replies: Sequence[str | ToolCall] = _ANSWERS

    def __str__(self) -> str:
        return f"{self.page}-{self.index}"

    def program(self, language: str) -> str:
        return programs(self.page, language)[self.index]

    def play(
        self, language: str, sim: Simulator, workspace: Path, runner: Sequence[str | Path], file: Path
    ) -> None:
        """The default route must lead to `sim`. Only the provider's address is changed in the program."""
        (workspace / "AGENTS.md").write_text(f"Use tabs.\n{text_of(5000)}\n")
        file.write_text(
            self.program(language).replace("https://api.anthropic.com", sim.url), encoding="utf-8"
        )
        sim.enqueue(*self.replies)
        self.check(run_program([*runner, file], workspace, ANTHROPIC_BASE_URL=sim.url), sim)
        assert not sim.rejections


def _asks_once(output: str, sim: Simulator) -> None:
    [request] = sim.requests
    assert output == "First answer.\n" and "Use tabs." in request.text and request.key == KEY


def _goes_on_from_the_cache(output: str, sim: Simulator) -> None:
    first, second = sim.requests
    assert "Second answer." in output and "Use tabs." in first.text
    assert second.extends(first) and second.usage.read > 5000
    assert only_task()[0].health.status == "healthy"


def _uses_its_tool(output: str, sim: Simulator) -> None:
    _goes_on_from_the_cache(output, sim)
    assert "It is " in sim.requests[1].blocks[-1].text


def _edits(output: str, sim: Simulator) -> None:
    assert output == "user Name two rules.\nassistant Second answer.\n" and sim.requests[1].usage.read > 5000


def _forks(output: str, sim: Simulator) -> None:
    assert output == "Second answer.\n" and "Argue against them." in sim.requests[1].text
    assert sim.requests[1].extends(sim.requests[0]) and sim.requests[1].usage.read > 5000


def _prints(text: str) -> Callable[[str, Simulator], None]:
    def check(output: str, _: Simulator) -> None:
        assert text in output

    return check


def changed_prompt_costs_no_miss(output: str, sim: Simulator) -> None:
    """The system prompt starts with "It is" and a time, which differs in each of the three turns."""
    task, attempts = only_task()
    assert "Third answer." in output and len(attempts) == len(sim.requests) == 3
    told = [set(re.findall(r"It is \d{4}[-\d :.TZ]+", request.text)) for request in sim.requests]
    for n in (1, 2):
        assert told[n] > told[n - 1] and sim.requests[n].extends(sim.requests[n - 1])
        assert sim.requests[n].usage.read > 4000 and attempts[n].explanation.reason == "hit"
    assert task.frozen and task.frozen.amendments == 2 and task.cost.saved_by_freezing > 0
    assert sum(attempt.cost for attempt in attempts) == pytest.approx(sim.bill.total_cost)


SCENES = [
    Scene("agents.md", 0, _asks_once),
    Scene("agents.md", 1, _uses_its_tool, [ToolCall("clock"), "Second answer."]),
    Scene("branches.md", 0, _forks),
    Scene("conversations.md", 0, _edits),
    Scene("protocol.md", 0, _prints("Use tabs.")),
    Scene("protocol.md", 1, _prints("stale\n")),
    Scene("sdk.md", 0, changed_prompt_costs_no_miss),
    Scene("sending.md", 0, _goes_on_from_the_cache),
    Scene("sending.md", 1, _goes_on_from_the_cache),
    Scene("shipping.md", 0, _asks_once),
    Scene("tasks.md", 0, _prints("stale\nfresh\n")),
]
