"""From saving a rule file to the last task's notification, and attaching among thousands of tasks."""

import asyncio
import statistics
import time
from pathlib import Path

import psutil

from promptfreeze.app.background import QUIET_SECONDS
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.methods import FRESHNESS_CHANGED
from tests.support import StdioPeer

from .scene import Scene, prose, scene, timed, tools, write_inputs

_ROUNDS = 11
_MANY = 5_000


async def saves(files: int, tasks: int) -> None:
    async with scene() as at:
        write_inputs(at.workspace, rules=5, skills=10)
        for number in range(files):
            folder = at.workspace / f"src/{number // 1000}/{number // 10}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.py").touch()
        async with await Client.connect([], at.home) as host:
            inputs = {"kernel": prose(10_000), "tools": tools(20)}
            for _ in range(tasks):
                await host.request("openTask", {"workspace": at.workspace.as_uri(), "inputs": inputs})
            editor = await StdioPeer.start(env=at.environment)
            await editor.initialize(at.workspace, initializationOptions={"editorFeatures": False})
            await editor.call("promptfreeze/daemonStatus")
        rule = at.workspace / "AGENTS.md"
        original = rule.read_text(encoding="utf-8")

        async def save(text: str) -> None:
            rule.write_text(text, encoding="utf-8")
            for _ in range(tasks):
                await editor.notification(FRESHNESS_CHANGED)

        times = [await timed(save(original + "edit" * (turn % 2))) for turn in range(1, _ROUNDS + 1)]
        [workspace] = (await at.client.daemon_status()).workspaces
        time.sleep(0.5)
        idle = psutil.Process(at.client.server.pid).cpu_percent(interval=2)
        await editor.close()
    print(
        f"Save to notification, {files:,} files, {tasks:,} tasks: median {statistics.median(times):.0f} ms, "
        f"slowest {max(times):.0f} ms; {workspace.watches} watches, {idle:.1f}% CPU when idle"
    )


async def attaching() -> None:
    async with scene() as at:
        few, many = at.workspace, at.workspace.with_name("many")
        many.mkdir()
        await _open(at, few, 10)
        print(f"Attaching, and listing a folder's 10 open tasks: {await _attach(at, few):.0f} ms")
        task_ids = await _open(at, many, _MANY)
        print(f"  with {_MANY:,} open in another folder: {await _attach(at, few):.0f} ms")
        print(f"  the latest 10 of {_MANY:,} open: {await _attach(at, many, limit=10):.0f} ms")
        print(f"  all {_MANY:,}: {await _attach(at, many, rounds=3):.0f} ms")
        for task_id in task_ids[10:]:
            await at.client.request("closeTask", {"taskId": task_id})
        print(f"  10 open among {_MANY - 10:,} closed: {await _attach(at, many):.0f} ms")


async def _open(at: Scene, folder: Path, count: int) -> list[str]:
    async with await Client.connect([], at.home) as host:
        params = {"workspace": folder.as_uri()}
        return [(await host.request("openTask", params))["taskId"] for _ in range(count)]


async def _attach(at: Scene, folder: Path, limit: int | None = None, rounds: int = _ROUNDS) -> float:
    """As an editor's plugin does it, from the relay's start. No other client watches the folder."""
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        editor = await StdioPeer.start(env=at.environment)
        await editor.initialize(folder, initializationOptions={"editorFeatures": False})
        wanted = {"workspace": folder.as_uri(), "includeClosed": False, "limit": limit}
        listed = await editor.call("promptfreeze/listTasks", wanted | {"follow": True, "subfolders": True})
        times.append((time.perf_counter() - started) * 1000)
        assert len(listed["tasks"]) in (10, _MANY)
        await editor.close()
        await asyncio.sleep(0.2)
    return statistics.median(times)


async def main() -> None:
    print(f"Each save includes {QUIET_SECONDS * 1000:.0f} ms of waiting for the files to be quiet.")
    for files, tasks in ((100, 1), (100_000, 1), (100, 100), (100, 2_000)):
        await saves(files, tasks)
    await attaching()


if __name__ == "__main__":
    asyncio.run(main())
