"""Importing and reporting a long history, beside ccusage and kvleak on the same files.

Run it with `python -m tests.benchmarks.history [REQUESTS...]`. A request takes about 13 kB on disk.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from promptfreeze_protocol import launcher
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.home import Home
from tests.real.third_party import npm_modules, python_programs, run_isolated
from tests.support.transcripts import OPUS, SONNET, ClaudeCode

from .scene import Ratio, prose

SIZES = (7_500, 75_000)
OURS = str(Path(sys.executable).with_name("promptfreeze"))
_ROUNDS = 5


class _Session(ClaudeCode):
    def append(self, *records: dict) -> None:
        self.waiting += records


def write_history(user: Path, requests: int) -> str:
    """Ninety days in twelve projects, with subagents, pauses and switches. Returns the last session's id."""
    chance, texts = random.Random(requests), [prose(size, size) for size in (300, 2_000, 8_000, 29_000)]
    while requests > 0:
        main = _Session(user, user / f"project-{chance.randrange(12)}", days_ago=chance.uniform(1, 90))
        main.model = chance.choice([SONNET, OPUS])
        for session in [main, *(main.subagent() for _ in range(chance.choice([0, 0, 1, 2])))]:
            session.__class__, session.waiting = _Session, []
            turns = min(requests, chance.randint(10, 250) if session is main else chance.randint(3, 40))
            for _ in range(turns):
                session.text, luck = chance.choice(texts), chance.random()
                pause = chance.uniform(300, 5000) if luck < 0.05 else chance.uniform(3, 40)
                session.turn(after=pause, model=SONNET if luck > 0.998 else None)
            ClaudeCode.append(session, *session.waiting)
            requests -= turns
    return main.id


def run(*command: str, input: str = "") -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, input=input, capture_output=True, text=True, check=True)
    return (time.perf_counter() - started) * 1000, done.stdout


def in_turns(rounds: int, ours: list[str], peer: list[str], input: str = "") -> Ratio:
    times = [(run(*ours, input=input)[0], run(*peer)[0]) for _ in range(rounds)]
    return Ratio.of(*map(list, zip(*times, strict=True)))


def first_import(home: Home, requests: int) -> float:
    """With another client that calls all the while."""
    waits, memory, is_done = [], [], threading.Event()

    def stand_by(client: BlockingClient) -> None:
        while not is_done.wait(0.05):
            started = time.perf_counter()
            client.request("listRoutes")
            waits.append((time.perf_counter() - started) * 1000)
            with suppress(psutil.Error):
                memory.append(sum(each.memory_info().rss for each in processes) >> 20)
                processes[1:] = processes[1:] or daemon.children()

    started = time.perf_counter()
    with BlockingClient.connect(home) as client:
        processes = [daemon := launcher.daemon_process(home)]
        (bystander := threading.Thread(target=stand_by, args=[client])).start()
        try:
            assert json.loads(run(OURS, "import", "--json")[1])["newRequests"] == requests
        finally:
            elapsed = (time.perf_counter() - started) * 1000
            is_done.set()
            bystander.join()
    seconds = [sum(each.cpu_times()[:2]) for each in processes]
    print(f"  CPU: daemon {seconds[0]:.1f} s, reader {seconds[1]:.1f} s; together at most {max(memory)} MB")
    print(f"  another client waited {statistics.median(waits):.0f} ms, and at most {max(waits):.0f} ms")
    return elapsed


def compare(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"HOME": folder, "PROMPTFREEZE_HOME": f"{folder}/pf"}
        home, session_id = Home.at(f"{folder}/pf"), write_history(Path(folder), requests)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.jsonl"))
        print(f"{requests:,} requests in {size / 1e6:,.0f} MB")
        kvleak = statistics.median(run("kvleak", "audit", "--json", "--since", "365d")[0] for _ in range(3))
        try:
            first = Ratio(first_import(home, requests), kvleak)
            print(f"  first import, with the daemon's start, against kvleak: {first}")
            report = in_turns(_ROUNDS, [OURS, "report"], ["ccusage", "daily", "--offline", "--json"])
            print(f"  report against ccusage: {report}")
            session = json.dumps({"session_id": session_id})
            assert run(OURS, "statusline", input=session)[1].startswith("cache cold")
            status_line = in_turns(21, [OURS, "statusline"], [sys.executable, "-c", ""], session)
            print(f"  statusline against a bare Python: {status_line}")
            launcher.stop_daemon(home)
            print(f"  report with no daemon running: {Ratio(run(OURS, 'report')[0], report.peer)}")
        finally:
            launcher.stop_daemon(home)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--isolated"]:
        for requests in map(int, arguments[1:]):
            compare(requests)
        return
    [ccusage] = npm_modules("ccusage@20.0.24").glob("@ccusage/*/bin/ccusage")
    ccusage.chmod(0o755)
    peers = [ccusage, python_programs("kvleak==0.12.0") / "kvleak"]
    done = run_isolated(["-m", __spec__.name, "--isolated", *(arguments or map(str, SIZES))], peers)
    print(done.stdout + done.stderr, end="")
    sys.exit(done.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
