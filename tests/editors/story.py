"""The host's side of the story that every editor is tested with."""

import time
from pathlib import Path

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.inputs import Inputs, RouteSpec
from promptfreeze_protocol.models.observed import ObservedAnswer, ObservedPrompt, Piece, SentFile, Speaker
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Usage

ROUTE = RouteSpec(provider="anthropic", model="claude-sonnet-4-5")
HOSTILE_TITLE = "100% %{1+1} [go](command:quit) <b>*x*</b> $(bug)\n\x1b[31mred\u202e"


def write_rule(workspace: Path, text: str, name: str = "AGENTS.md") -> Path:
    rule = workspace / name
    rule.parent.mkdir(parents=True, exist_ok=True)
    rule.write_text(f"{text}\n", encoding="utf-8")
    return rule


async def open_task(
    host: Client, workspace: Path, title: str = "Fix login", route: RouteSpec = ROUTE
) -> Task:
    inputs = Inputs(route=route, kernel="You are a careful engineer.")
    return await host.open_task(workspace=workspace.as_uri(), title=title, inputs=inputs)


async def miss(host: Client, task: Task, times: int = 3) -> None:
    for _ in range(times):
        await _report(host, task, written=20_000, read=0)


async def hit(host: Client, task: Task) -> None:
    await _report(host, task, written=0, read=20_000)


async def _report(host: Client, task: Task, written: int, read: int) -> None:
    usage = {
        "input_tokens": 50,
        "output_tokens": 100,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
    }
    await host.report_usage(task_id=task.task_id, usage=usage)


async def observe_outdated_agent(gateway: Client, workspace: Path) -> Task:
    """The task of an agent that sent another text of AGENTS.md than the file holds."""
    piece = Piece(hash="1" * 16, tokens=5_000)
    sent = SentFile(path="AGENTS.md", hash="2" * 16, piece=piece.hash)
    observed = await gateway.observe_request(
        attempt_id="first",
        workspace=workspace.as_uri(),
        api="anthropic-messages",
        base_url="http://127.0.0.1:9",  # nothing is sent to it
        model="claude-sonnet-4-5",
        speaker=Speaker(agent="Agent"),
        prompt=ObservedPrompt(
            tools=piece, system=piece, messages=[piece], tool_count=3, params_hash=piece.hash, files=[sent]
        ),
        answer=ObservedAnswer(started_at=time.time(), usage=Usage(prompt_tokens=15_000, read_tokens=0)),
    )
    return await gateway.get_task(task_id=observed.task_id)
