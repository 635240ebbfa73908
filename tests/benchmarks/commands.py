"""Each command, with a daemon running, at two sizes and beside a bare pygls start."""

import asyncio
import statistics
import subprocess
import time
from collections import defaultdict

from .scene import COMMAND, USUAL, Scene, conversation, populate, scene
from .startup import bare_pygls_start

_ONLY_ASK = (
    *("status", "tasks", "report", "purge --dry-run", "daemon status", "statusline"),
    *(f"{name} --task t0" for name in ("show", "diff", "threads", "explain", "refresh")),
)
_OTHERS = ("doctor", "keep-warm", "tune", "ask --task t1 Why?", "probe instant --yes", "run -- true")
_STAY = ("watch", "gateway --upstream URL")
"""Timed until their first line."""
_ROUNDS = 5


def _time(at: Scene, command: str) -> float:
    started = time.perf_counter()
    with subprocess.Popen(
        [COMMAND, *command.replace("URL", at.server_url).split()], cwd=at.workspace, env=at.environment,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    ) as process:  # fmt: skip
        if command in _STAY:
            assert process.stdout.readline(), process.stderr.read()
        else:
            _, errors = process.communicate()
            assert process.returncode in (0, 1) and b"Traceback" not in errors, errors
        elapsed = time.perf_counter() - started
        process.terminate()
        process.communicate()
    return elapsed * 1000


async def measure(scale: int, commands: tuple[str, ...]) -> dict[str, float]:
    """Medians in milliseconds."""
    times = defaultdict(list)
    async with scene() as at:
        await populate(at, scale)
        thread_id = (await at.client.get_task(task_id="t1")).thread_id
        await at.client.import_messages(thread_id=thread_id, messages=conversation(USUAL["kB"] * 1000))
        for turn in range(_ROUNDS):
            (at.workspace / "AGENTS.md").write_text(f"Rule {turn}.", encoding="utf-8")
            for command in commands:
                times[command].append(await asyncio.to_thread(_time, at, command))
            times["bare"] += [bare_pygls_start(), bare_pygls_start()]
    return {command: statistics.median(values) for command, values in times.items()}


async def main() -> None:
    usual, large = await measure(1, _ONLY_ASK + _OTHERS + _STAY), await measure(10, _ONLY_ASK)
    print(f"A bare pygls start takes {usual['bare']:.0f} ms, and {large['bare']:.0f} ms at the second size.")
    print("| Only asks the daemon | ms | Ratio | Ten times the size, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for command in _ONLY_ASK:
        cells = (f"{times[command]:.0f} | {times[command] / times['bare']:.2f}" for times in (usual, large))
        print(f"| {command} | {' | '.join(cells)} |")
    print("The others:", ", ".join(f"{each.split()[0]} {usual[each]:.0f} ms" for each in _OTHERS + _STAY))


if __name__ == "__main__":
    asyncio.run(main())
