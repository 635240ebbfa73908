"""Every method, command and editor action, at two sizes, and how long each holds up other clients."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.methods import METHODS, PREFIX
from tests.editors.story import observe_outdated_agent
from tests.support import StdioPeer

from . import instant_server
from .scene import Scene, conversation, prose, scene, tools, write_inputs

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
ROUNDS = 5
_USAGE = {"input_tokens": 10, "cache_read_input_tokens": 9_000, "cache_creation_input_tokens": 99}
_COMMAND = str(Path(sys.executable).with_name("promptfreeze"))


class Stopwatch:
    def __init__(self, at: Scene) -> None:
        self.spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._at = at

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.spans[name].append((started, time.monotonic()))

    async def call(self, method: str, label: str = "", **params: Any) -> Any:
        with self.timing(f"{method} {label}".strip()):
            return await self._at.client.request(method, params)

    async def command(self, label: str, *arguments: str, stays: bool = False) -> None:
        """A command that stays is timed until its first line."""
        with self.timing(f"promptfreeze {label}"):
            process = await asyncio.create_subprocess_exec(
                *(_COMMAND, label, *arguments), cwd=self._at.workspace, env=self._at.environment,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            )  # fmt: skip
            if stays:
                assert await process.stdout.readline(), await process.stderr.read()
            else:
                _, errors = await process.communicate()
                assert process.returncode in (0, 1), errors
        if stays:
            process.terminate()
            await process.communicate()


async def measure(scale: int) -> dict[str, tuple[float, float]]:
    """By call: its median time, and the median of the longest wait that it caused another client."""
    size = {name: count * scale for name, count in USUAL.items()}
    async with scene() as at, AsyncExitStack() as stack:
        inputs = {"kernel": prose(10_000), "tools": tools(size["tools"])}
        await _populate(at, size, inputs)
        for _ in range(size["clients"]):
            await stack.enter_async_context(await Client.connect([at.workspace], at.home))
        bystander = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "tests.benchmarks.bystander", env=at.environment, stdout=subprocess.PIPE
        )
        await bystander.stdout.readline()
        printed, watch = asyncio.create_task(bystander.stdout.read()), Stopwatch(at)
        try:
            for turn in range(ROUNDS):
                await _round(at, watch, inputs, conversation(size["kB"] * 1000), turn)
        finally:
            bystander.kill()
            await bystander.wait()
        await watch.call("stopDaemon")
        waits = [tuple(map(float, line.split())) for line in (await printed).splitlines()]

    def longest_wait(started: float, ended: float) -> float:
        return max((min(end, ended) - max(start, started) for start, end in waits), default=0)

    return {
        name: (
            statistics.median(ended - started for started, ended in spans) * 1000,
            max(0, statistics.median(longest_wait(*span) for span in spans)) * 1000,
        )
        for name, spans in watch.spans.items()
    }


async def _populate(at: Scene, size: dict[str, int], inputs: dict[str, Any]) -> None:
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
        await at.client.report_usage(task_id="t0", usage=_USAGE)


async def _round(at: Scene, watch: Stopwatch, inputs: dict[str, Any], history: list[Any], turn: int) -> None:
    call, workspace = watch.call, at.workspace.as_uri()
    opened = await call("openTask", workspace=workspace, inputs=inputs)
    task, thread = {"taskId": opened["taskId"]}, {"threadId": opened["threadId"]}
    await call("importMessages", **thread, messages=history)
    await _requests(watch, thread)
    await _branches(watch, thread)

    for strategy in ("append", "rebuild"):
        with (at.workspace / "AGENTS.md").open("a", encoding="utf-8") as rule:
            rule.write(f"\nRule {turn} for {strategy}.")
        await call("getTask", "(after an edit)", **task)
        await call("previewRefresh", **task)
        await call("refreshPrompt", f"({strategy})", **task, strategy=strategy)
        await call("listTasks", workspace=workspace)
    await call("addMessage", **thread, content="And now?")
    await call("generate", "(after a rebuild)", **thread, apiKey="key")
    await call("updateTask", **task, inputs={"projectContract": f"Contract {turn}"})
    for method in ("getTask", "getPrompt", "inspectPrompt", "pauseKeepWarm"):
        await call(method, **task)
    await call("checkToolCall", **task, name="tool_1")
    await call("reportUsage", **task, usage=_USAGE)
    await call("getThread", **thread)
    for method in ("listThreads", "listAttempts"):
        await call(method, taskId="t0")
    for method in ("getReport", "listRoutes", "daemonStatus"):
        await call(method)
    await call("planProbe", route="instant")
    await call("probeRoute", route="instant", apiKey="key")
    await call("purgeTasks", olderThanDays=30)
    await _commands(watch, opened["taskId"], at.server_url)
    await _editor(at, watch, opened["taskId"])
    with watch.timing("observeRequest (and getTask)"):
        observed = await observe_outdated_agent(at.client, at.workspace)
    await at.client.delete_task(task_id=observed.task_id)
    await call("endSessions", taskIds=[])
    await call("settlePing", pingId="none")
    await call("retryTurn", **thread)
    await call("editLatestTurn", **thread, content="Something else.")
    await call("commitCompaction", **thread, summary=prose(4_000))
    await call("rewindThread", **thread)
    await call("closeTask", **task)
    await call("deleteTask", **task)


async def _requests(watch: Stopwatch, thread: dict[str, str]) -> None:
    call = watch.call
    request = await call("prepareRequest", "(first)", **thread)
    await call("abandonRequest", requestId=request["requestId"])
    request = {"requestId": (await call("prepareRequest", **thread))["requestId"]}
    await call("acknowledgeRequest", **request)
    settled = await call("settleRequest", **request, sse=instant_server.stream().decode())
    results = [{"callId": settled["message"]["parts"][-1]["callId"], "content": prose(3_000)}]
    await call("addToolResults", "(touched paths)", **thread, results=results, touchedPaths=["src/a/b.py"])
    answer = await call("generate", **thread, apiKey="key")
    await call(
        "addToolResults", **thread, results=[{"callId": answer["parts"][-1]["callId"], "content": "Done."}]
    )
    await call("stop", **thread)


async def _branches(watch: Stopwatch, thread: dict[str, str]) -> None:
    call, anchor = watch.call, {"exact": "me look"}
    source = {"messageId": (await call("generate", **thread, apiKey="key"))["id"]}
    fork = await call("forkThread", **source, anchor=anchor, firstTurn={"content": "Why?"})
    await call("generate", "(new fork)", **fork, apiKey="key")
    artifact = await call("addArtifact", **source, markdown=prose(20_000) + "\n\nLet me **look**.")
    await call("commentOnArtifact", artifactId=artifact["id"], comments=[{"anchor": anchor, "comment": "Hm"}])
    await call("updateDraft", **thread, edits=[{"op": "setText", "text": "See my comment."}])
    await call("getDraft", **thread)
    await call("submitDraft", **thread)


async def _commands(watch: Stopwatch, task_id: str, upstream: str) -> None:
    for name in ("status", "tasks", "report", "doctor", "keep-warm"):
        await watch.command(name)
    for name in ("show", "diff", "threads", "explain"):
        await watch.command(name, "--task", task_id)
    await watch.command("refresh", "--task", task_id)
    await watch.command("ask", "--task", task_id, "What next?")
    await watch.command("purge", "--dry-run")
    await watch.command("daemon", "status")
    await watch.command("probe", "instant", "--yes")
    await watch.command("run", "--", "true")
    await watch.command("watch", stays=True)
    await watch.command("gateway", "--upstream", upstream, stays=True)


async def _editor(at: Scene, watch: Stopwatch, task_id: str) -> None:
    """A plain LSP client, through the relay. Older tasks are stale, so the rule file has a diagnostic."""
    document = {"textDocument": {"uri": (at.workspace / "AGENTS.md").as_uri()}}
    top = {"line": 0, "character": 0}
    with watch.timing("editor: start to first diagnostic"):
        editor = await StdioPeer.start(env=at.environment)
        await editor.initialize(at.workspace)
        await editor.notification("textDocument/publishDiagnostics")
    try:
        for method, params in {
            "textDocument/codeLens": document,
            "textDocument/codeAction": document
            | {"range": {"start": top, "end": top}, "context": {"diagnostics": []}},
            "workspace/executeCommand": {"command": "promptfreeze.server.refresh", "arguments": [task_id]},
        }.items():
            with watch.timing(f"editor: {method}"):
                await editor.call(method, params)
    finally:
        await editor.close()


async def main() -> None:
    usual, large = await measure(1), await measure(10)
    print(f"Usual size: {', '.join(f'{count} {name}' for name, count in USUAL.items())}. Medians in ms.")
    print("| Call | Usual | Holds others | Ten times | Holds others |\n|---|--:|--:|--:|--:|")
    for name in sorted(
        usual, key=lambda name: (name.startswith("promptfreeze"), name.startswith("editor"), name)
    ):
        print(f"| {name} | " + " | ".join(f"{ms:.1f}" for ms in (*usual[name], *large[name])) + " |")
    timed = {name.split()[0] for name in usual}
    if untimed := {name.removeprefix(PREFIX) for name in METHODS} - timed:
        print("Not timed:", ", ".join(sorted(untimed)))


if __name__ == "__main__":
    asyncio.run(main())
