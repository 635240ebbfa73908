"""Every method and editor action, at two sizes, and how long each holds up other clients."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.methods import METHODS, PREFIX
from tests.editors.story import observe_outdated_agent
from tests.support import StdioPeer

from . import instant_server
from .bystander import NOTICED_MS
from .scene import USAGE, USUAL, Scene, conversation, populate, prose, scene

ROUNDS = 5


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


async def measure(scale: int) -> dict[str, tuple[float, float]]:
    """By call: its median time, and the longest wait that it caused another client in any round."""
    size = {name: count * scale for name, count in USUAL.items()}
    async with scene() as at, AsyncExitStack() as stack:
        inputs = await populate(at, scale)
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
            max(0, *(longest_wait(*span) for span in spans)) * 1000,
        )
        for name, spans in watch.spans.items()
    }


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
    await call("reportUsage", **task, usage=USAGE)
    await call("getThread", **thread)
    for method in ("listThreads", "listAttempts", "getTimeline"):
        await call(method, taskId="t0")
    for method in ("getReport", "getReportPage", "getHistory", "listRoutes", "daemonStatus"):
        await call(method)
    await call("planProbe", route="instant")
    await call("probeRoute", route="instant", apiKey="key")
    await call("purgeTasks", olderThanDays=30)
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
    await call("reopenTask", **task)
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
    print(f"Usual size: {', '.join(f'{count} {name}' for name, count in USUAL.items())}. In ms.")
    print("| Call | Median | Longest wait | Ten times: median | Longest wait |\n|---|--:|--:|--:|--:|")
    for name in sorted(usual, key=lambda name: (name.startswith("editor"), name)):
        cells = (
            f"{took:.1f} | {f'{held:.0f}' if held >= NOTICED_MS else f'under {NOTICED_MS}'}"
            for took, held in (usual[name], large[name])
        )
        print(f"| {name} | {' | '.join(cells)} |")
    for label, figures in (("the usual size", usual), ("ten times that", large)):
        name = max(figures, key=lambda name: figures[name][1])
        print(f"The longest wait of another client at {label}: {figures[name][1]:.0f} ms, by {name}")
    timed = {name.split()[0] for name in usual}
    if untimed := {name.removeprefix(PREFIX) for name in METHODS} - timed:
        print("Not timed:", ", ".join(sorted(untimed)))


if __name__ == "__main__":
    asyncio.run(main())
