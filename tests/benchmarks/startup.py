"""From starting `serve --stdio` to the answer to `initialize`, beside a bare pygls server."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from promptfreeze_protocol import launcher
from promptfreeze_protocol.home import Home
from tests.support.stdio import frame

from .scene import COMMAND, Ratio

_RELAY = [COMMAND, "serve", "--stdio"]
_BARE_PYGLS = [
    sys.executable,
    "-c",
    "from pygls.lsp.server import LanguageServer as S; S('bare', '1').start_io()",
]
_ROUNDS = 15


def bare_pygls_start() -> float:
    return _time_to_initialize(_BARE_PYGLS, tempfile.gettempdir())


def _time_to_initialize(command: list[str], folder: str) -> float:
    params = {"processId": None, "rootUri": Path(folder).as_uri(), "capabilities": {}}
    request = frame({"id": 1, "method": "initialize", "params": params})
    environment = os.environ | {"PROMPTFREEZE_HOME": folder, "HOME": folder}
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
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


def main() -> None:
    cold, warm, bare = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        home = Home.at(folder)
        bare_pygls_start()
        try:
            first = _time_to_initialize(_RELAY, folder)
            for _ in range(_ROUNDS):
                warm.append(_time_to_initialize(_RELAY, folder))
                launcher.stop_daemon(home)
                bare.append(bare_pygls_start())
                cold.append(_time_to_initialize(_RELAY, folder))
        finally:
            launcher.stop_daemon(home)
    print(f"A cold daemon, against a bare pygls start: {Ratio.of(cold, bare)}")
    print(f"The very first start, which makes the store (once): {first:.0f} ms")
    print(f"Attaching to a running daemon: {statistics.median(warm):.0f} ms")


if __name__ == "__main__":
    main()
