"""Process start to `initialize` answered, beside a bare pygls server.

Run it with `python -m tests.benchmarks.startup`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from promptfreeze_protocol import launcher
from promptfreeze_protocol.home import Home
from tests.support.stdio import Json, frame

RELAY = [str(Path(sys.executable).with_name("promptfreeze")), "serve", "--stdio"]
BARE_PYGLS = [
    sys.executable,
    "-c",
    "from pygls.lsp.server import LanguageServer as S; S('bare', '1').start_io()",
]


class Medians(NamedTuple):
    """In milliseconds."""

    ours: float
    bare_pygls: float

    @property
    def ratio(self) -> float:
        return self.ours / self.bare_pygls


def attach(rounds: int = 15) -> Medians:
    """The daemon is running."""
    return _compare(rounds, cold=False)


def cold_start(rounds: int = 15) -> Medians:
    """The daemon is not running. Its store exists."""
    return _compare(rounds, cold=True)


def _compare(rounds: int, cold: bool) -> Medians:
    ours, bare = [], []
    with tempfile.TemporaryDirectory() as folder:
        home = Home.at(folder)
        try:
            _time_to_initialize(RELAY, folder)
            for _ in range(rounds):
                if cold:
                    launcher.stop_daemon(home)
                bare.append(_time_to_initialize(BARE_PYGLS, folder))
                ours.append(_time_to_initialize(RELAY, folder))
        finally:
            launcher.stop_daemon(home)
    return Medians(statistics.median(ours), statistics.median(bare))


def _time_to_initialize(command: list[str], folder: str) -> float:
    params: Json = {"processId": None, "rootUri": Path(folder).as_uri(), "capabilities": {}}
    request = frame({"id": 1, "method": "initialize", "params": params})
    environment = os.environ | {"PROMPTFREEZE_HOME": folder}
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        process.stdin.write(request)
        process.stdin.flush()
        length = int(process.stdout.readline().split()[1])
        while process.stdout.readline().strip():
            pass
        answer = process.stdout.read(length)
        elapsed = time.perf_counter() - started
        process.kill()
    assert b"capabilities" in answer, answer
    return elapsed * 1000


if __name__ == "__main__":
    for measure in (attach, cold_start):
        ours, bare = medians = measure()
        print(f"{measure.__name__}: {ours:.0f} ms, bare pygls {bare:.0f} ms, ratio {medians.ratio:.2f}")
