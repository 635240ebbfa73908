"""From saving a rule file to the notification, beside the usual design: chokidar's write-settle."""

import asyncio
import subprocess
import time
from pathlib import Path

import psutil

from promptfreeze_protocol.models.tasks import FreshnessChanged
from tests.real.tools import TOOLS
from tests.support import wait_for

from .scene import Ratio, prose, scene, timed, tools, write_inputs

_PEER = """
const { watch } = await import('chokidar');
let timer;
const awaitWriteFinish = { stabilityThreshold: 300, pollInterval: 100 };
watch(process.argv[1], { ignoreInitial: true, awaitWriteFinish })
  .on('ready', () => console.log('ready'))
  .on('all', () => { clearTimeout(timer); timer = setTimeout(() => console.log('changed'), 200); });
"""


async def save_to_notification(files: int, tasks: int, rounds: int = 15) -> tuple[Ratio, int, float]:
    """Until the last task's notification. Also the number of watches, and the idle CPU in percent."""
    async with scene() as at:
        write_inputs(at.workspace, rules=5, skills=10)
        for number in range(files):
            folder = at.workspace / f"src/{number // 1000}/{number // 10}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.py").touch()
        inputs = {"kernel": prose(10_000), "tools": tools(20)}
        for _ in range(tasks):
            await at.client.open_task(workspace=at.workspace.as_uri(), inputs=inputs)
        rule, peer_rule = at.workspace / "AGENTS.md", at.workspace.with_name("AGENTS.md")
        original = rule.read_text(encoding="utf-8")
        peer_rule.touch()
        peer = await asyncio.create_subprocess_exec(
            "node", "--input-type=module", "-e", _PEER, peer_rule, cwd=_chokidar(), stdout=subprocess.PIPE
        )

        async def ours(text: str) -> None:
            rule.write_text(text, encoding="utf-8")
            for _ in range(tasks):
                await wait_for(at.client, FreshnessChanged)

        async def theirs(text: str) -> None:
            peer_rule.write_text(text, encoding="utf-8")
            await peer.stdout.readline()

        try:
            await peer.stdout.readline()
            texts = [original if turn % 2 else original + "edit" for turn in range(rounds)]
            pairs = [(await timed(ours(text)), await timed(theirs(text))) for text in texts]
        finally:
            peer.kill()
            await peer.wait()
        [workspace] = (await at.client.daemon_status()).workspaces
        return (
            Ratio.of(*map(list, zip(*pairs, strict=True))),
            workspace.watches,
            _idle_cpu(at.client.server.pid),
        )


def _idle_cpu(pid: int) -> float:
    time.sleep(1)
    return psutil.Process(pid).cpu_percent(interval=3)


def _chokidar() -> Path:
    folder = TOOLS / "chokidar"
    if not (folder / "node_modules/chokidar").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--silent", "--prefix", ".", "chokidar@4"], cwd=folder, check=True)
    return folder


async def main() -> None:
    for files, tasks in ((100, 1), (100_000, 1), (100, 100)):
        ratio, watches, cpu = await save_to_notification(files, tasks)
        print(f"Save to notification, {files:,} files, {tasks} tasks, beside chokidar: {ratio}", end="; ")
        print(f"{watches} watches, {cpu:.1f}% CPU when idle")


if __name__ == "__main__":
    asyncio.run(main())
