"""What the benchmarks run on: a daemon of their own, a workspace, a conversation and an instant server."""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.support import write_config

USUAL = {
    "rules": 10,
    "skills": 20,
    "tools": 30,
    "tasks": 20,
    "clients": 3,
    "kB": 400,
    "forks": 20,
    "attempts": 500,
}
USAGE = {"input_tokens": 10, "cache_read_input_tokens": 9_000, "cache_creation_input_tokens": 99}
COMMAND = str(Path(sys.executable).with_name("promptfreeze"))
_SAMPLE = 'the a cache of "request" in prefix\n for token, def return value: (index) naïve = 缓存 {key}'
_WORDS = _SAMPLE.split(" ")


class Ratio(NamedTuple):
    """Medians in milliseconds, taken in turns in one run."""

    ours: float
    peer: float

    def __str__(self) -> str:
        return f"{self.ours:.2f} ms against {self.peer:.2f} ms: {self.ours / self.peer:.2f}"

    @classmethod
    def of(cls, ours: list[float], peer: list[float]) -> "Ratio":
        return cls(statistics.median(ours), statistics.median(peer))


class Scene(NamedTuple):
    home: Home
    workspace: Path
    client: Client
    server_url: str

    @property
    def environment(self) -> dict[str, str]:
        """Its home holds no agent's files."""
        return {
            "PATH": os.environ["PATH"],
            "PROMPTFREEZE_HOME": str(self.home.config_path.parent),
            "HOME": str(self.workspace.parent),
            "ANTHROPIC_API_KEY": "key",
        }


@asynccontextmanager
async def scene() -> AsyncIterator[Scene]:
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "tests.benchmarks.instant_server", stdout=asyncio.subprocess.PIPE
    )
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, HOME=folder):
        home, workspace = Home.at(Path(folder, "home")), Path(folder, "workspace").resolve()
        workspace.mkdir()
        try:
            url = (await server.stdout.readline()).decode().strip()
            write_config(
                home,
                '[defaults]\nroute = "instant"\n[routes.instant]\nprovider = "anthropic"\n'
                f'model = "claude-sonnet-5-5"\nbase_url = "{url}"\nrollout = "enabled"\n'
                "facts.input_budget_tokens = 100_000_000\n",
            )
            async with await Client.connect([], home) as client:
                yield Scene(home, workspace, client, url)
        finally:
            launcher.stop_daemon(home)
            server.kill()
            await server.wait()


async def timed(work: Awaitable[object] | Callable[[], object]) -> float:
    started = time.perf_counter()
    work() if callable(work) else await work
    return (time.perf_counter() - started) * 1000


def prose(size: int, seed: object = 0) -> str:
    return " ".join(random.Random(str(seed)).choices(_WORDS, k=size // 4))[:size]


def write_inputs(workspace: Path, rules: int, skills: int) -> None:
    files = {"AGENTS.md": prose(6_000)}
    files |= {f".claude/rules/rule-{n}.md": prose(1_500, n) for n in range(rules)}
    files |= {".claude/rules/python.md": f"---\npaths: src/**/*.py\n---\n{prose(1_000, 'python')}"}
    for n in range(skills):
        front = f"---\nname: skill-{n}\ndescription: Does job {n} when the user asks for it\n---\n"
        files[f".claude/skills/skill-{n}/SKILL.md"] = front + prose(3_000, n)
    for path, text in files.items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text, encoding="utf-8")


def tools(count: int) -> list[dict[str, Any]]:
    fields = {f"field_{n}": {"type": "string", "description": prose(80, n)} for n in range(6)}
    schema = {"type": "object", "properties": fields}
    return [{"name": f"tool_{n}", "description": prose(500, n), "inputSchema": schema} for n in range(count)]


def conversation(size: int) -> list[dict[str, Any]]:
    """An agent's tool loop of about `size` bytes, in steps of 4 kB, with a user's turn every ten."""
    messages: list[dict[str, Any]] = []
    for step in range(size // 4_400):
        if step % 10 == 0:
            messages.append({"role": "user", "content": prose(300, step)})
        call = {"type": "toolCall", "callId": f"old_{step}", "name": "tool_0", "input": {"field_0": "a.py"}}
        result = {"type": "toolResult", "callId": f"old_{step}", "content": prose(3_300, step)}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": prose(200, step)}, call]})
        messages.append({"role": "tool", "content": [result]})
    return messages


async def populate(at: Scene, scale: int) -> dict[str, Any]:
    """Tasks t0, t1 and so on. The first has the forks and the requests. Returns their inputs."""
    size = {name: count * scale for name, count in USUAL.items()}
    inputs = {"kernel": prose(10_000), "tools": tools(size["tools"])}
    write_inputs(at.workspace, size["rules"], size["skills"])
    for number in range(size["tasks"]):
        task = await at.client.open_task(workspace=at.workspace.as_uri(), task_id=f"t{number}", inputs=inputs)
    history = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": "Gone"}]
    await at.client.import_messages(
        thread_id=(task := await at.client.get_task(task_id="t0")).thread_id, messages=history
    )
    source = (await at.client.get_thread(thread_id=task.thread_id)).messages[-1]
    for _ in range(size["forks"]):
        await at.client.fork_thread(message_id=source.id)
    for _ in range(size["attempts"]):
        await at.client.report_usage(task_id="t0", usage=USAGE)
    return inputs
