"""All that a user does with one build of promptfreeze, briefly. It is driven only from outside."""

import asyncio
import json
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from tests.simulator import Simulator, text_of
from tests.support import StdioPeer
from tests.support.stdio import HANG_SECONDS

CONFIG = """
[defaults]
route = "claude"
[routes.claude]
provider = "anthropic"
model = "claude-sonnet-5"
baseUrl = "{url}"
rollout = "enabled"
"""
REQUEST = {
    "model": "claude-sonnet-5",
    "max_tokens": 100,
    "system": [{"type": "text", "text": text_of(3000), "cache_control": {"type": "ephemeral"}}],
    "messages": [{"role": "user", "content": "Hello"}],
}
HEADERS = {"x-api-key": "dummy", "anthropic-version": "2023-06-01", "content-type": "application/json"}
AGENT = f"""
import json, os, sys, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
request = urllib.request.Request(url, json.dumps({REQUEST!r}).encode(), {HEADERS!r})
print(json.load(urllib.request.urlopen(request))["content"][0]["text"], os.environ.get("LD_LIBRARY_PATH"))
sys.exit(7)
"""
PIPE = subprocess.PIPE


@dataclass
class Build:
    command: Sequence[str | Path]
    environment: dict[str, str]
    workspace: Path
    python: str
    """What an agent is run with."""
    path_of: Callable[[Path], str] = str

    @asynccontextmanager
    async def started(self, *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *self.command,
            *arguments,
            cwd=self.workspace,
            env=self.environment,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )
        try:
            async with asyncio.timeout(HANG_SECONDS):
                yield process
        finally:
            if process.returncode is None:
                process.kill()

    async def run(self, *arguments: str, status: int = 0) -> str:
        async with self.started(*arguments) as process:
            output, errors = await process.communicate(b"")
        assert process.returncode == status, (
            arguments,
            output.decode(errors="replace"),
            errors.decode(errors="replace"),
        )
        return output.decode()

    async def json(self, *arguments: str, status: int = 0) -> Any:
        return json.loads(await self.run(*arguments, "--json", status=status))


async def do_the_whole_job(build: Build, home: Path) -> None:
    async with Simulator() as sim:
        home.mkdir(parents=True, exist_ok=True)
        (home / "config.toml").write_text(CONFIG.format(url=sim.url))
        build.environment |= {
            "PROMPTFREEZE_HOME": build.path_of(home),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": sim.url,
        }
        try:
            await _watch_and_refresh(build)
            await _relay(build)
            await _ask(build, sim)
            await _run_an_agent(build)
            await _serve_the_gateway(build, sim)
            assert (await build.json("doctor"))["ok"]
            await build.run("report", "--html", "report.html")
            assert "<style" in (build.workspace / "report.html").read_text(encoding="utf-8")
        finally:
            stopped = await build.json("daemon", "stop")
        assert stopped == {"stopped": True} and not sim.rejections
        assert "Traceback" not in (log := (home / "state/daemon.log").read_text()) and log.endswith(
            "Stopped\n"
        ), log


async def _read_until(process: asyncio.subprocess.Process, text: str) -> None:
    while text.encode() not in (line := await process.stdout.readline()):
        assert line, (await process.stderr.read()).decode(errors="replace")


async def _watch_and_refresh(build: Build) -> None:
    (build.workspace / "AGENTS.md").write_bytes(b"Use tabs.\r\n")
    (build.workspace / "CLAUDE.md").write_text(text_of(3000))
    async with build.started("watch", "--plain") as watch:  # It starts the daemon.
        await _read_until(watch, "AGENTS.md")
        (rules := build.workspace / ".claude/rules").mkdir(parents=True)
        (rules / "größe.md").write_text("Sizes are in µm → always.\n", encoding="utf-8")
        await _read_until(watch, "stale")
        task = await build.json("status", status=1)
        assert [item["name"] for change in task["freshness"]["changes"] for item in change["items"]] == [
            ".claude/rules/größe.md"
        ]
        assert "+Sizes are in µm → always." in await build.run("diff", status=1)
        await build.run("refresh")
        await _read_until(watch, "fresh")


async def _relay(build: Build) -> None:
    async with build.started("serve", "--stdio") as process:
        peer = StdioPeer(process)
        await peer.initialize()
        (task,) = (await peer.call("promptfreeze/listTasks", {}))["tasks"]
        await peer.call("promptfreeze/openTask", {"workspace": task["workspace"], "taskId": task["taskId"]})
        system = (await peer.call("promptfreeze/getPrompt", {"taskId": task["taskId"]}))["system"]
        assert "Use tabs.\n" in system and "µm →" in system
        (build.workspace / "AGENTS.md").write_text("Use spaces.\n")
        await peer.notification(
            "promptfreeze/freshnessChanged", lambda n: n["freshness"]["status"] == "stale"
        )
        await peer.call("shutdown")
        peer.notify("exit")
        assert await peer.exit_status() == 0


async def _ask(build: Build, sim: Simulator) -> None:
    for question in ("Wie groß?", "And now?"):
        sim.enqueue("Größer → 日本語")
        assert "Größer → 日本語" in await build.run("ask", question)
    assert sim.requests[-1].usage.read > 2000


async def _observed(build: Build) -> list[Any]:
    return [task for task in (await build.json("tasks"))["tasks"] if task["kind"] == "observed"]


async def _run_an_agent(build: Build) -> None:
    (build.workspace / "agent.py").write_text(AGENT)
    assert (await build.run("run", "--", build.python, "agent.py", status=7)).split() == ["OK.", "None"]
    assert len(await _observed(build)) == 1


async def _serve_the_gateway(build: Build, sim: Simulator) -> None:
    async with (
        build.started("serve", "--stdio") as relay,
        build.started("gateway", "--upstream", sim.url) as gateway,
    ):
        peer = StdioPeer(relay)
        (task,) = await _observed(build)
        await peer.initialize(workspaceFolders=[{"uri": task["workspace"], "name": "project"}])
        url = (await gateway.stdout.readline()).decode().strip()
        other = REQUEST | {"system": "Another agent.", "messages": [{"role": "user", "content": "Hi"}]}
        async with aiohttp.request("POST", f"{url}/v1/messages", json=other, headers=HEADERS) as response:
            assert response.status == 200
        while len((await peer.call("promptfreeze/listTasks", {}))["tasks"]) < 3:
            await peer.notification("promptfreeze/tasksChanged")
        await peer.close()
