"""The time that a gateway adds before the upstream has an 800 kB request, beside other proxies.

Run it with `python -m tests.benchmarks.gateway`. Portkey's gateway and LiteLLM's proxy are installed on first
use. All of it runs in a loopback-only network namespace, against a local upstream.
"""

import argparse
import http.client
import os
import secrets
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import orjson
import psutil

from promptfreeze_protocol import launcher
from promptfreeze_protocol.home import Home
from tests.real.third_party import npm_modules, python_programs, require_isolation, run_isolated

PORTKEY = "@portkey-ai/gateway@1.15.2"
LITELLM = "litellm[proxy]==1.108.36"
MODEL = "gpt-4o"
ANSWER = orjson.dumps(
    {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": MODEL,
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": "OK."}, "finish_reason": "stop"}
        ],
        "usage": {"prompt_tokens": 200_000, "completion_tokens": 1, "total_tokens": 200_001},
    }
)
# It opens nothing but the LiteLLM of this run, which will not start without a key of its own.
_KEY = f"sk-{secrets.token_hex(32)}"
_LITELLM_SETTINGS = {
    "OPENAI_API_KEY": "dummy",
    "LITELLM_MASTER_KEY": _KEY,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_WARM_UP_ROUNDS = 10
# As between an agent's requests. Each proxy's work after an answer ends before the next is timed.
_PAUSE_SECONDS = 0.15
_TICKS, _TICK_SECONDS = 400, 0.005


class Figures(NamedTuple):
    added_ms: float
    """The median, less that of a direct request."""
    resident_mb: float
    """Of all its processes, as the CPU time is. Ours are the forwarder, the analyst and the daemon."""
    cpu_ms: float
    """For each request, with the work that follows its answer."""


class Comparison(NamedTuple):
    direct_ms: float
    proxies: dict[str, Figures]
    stream_delay_ms: dict[str, tuple[float, float]]
    """The median and the 99th percentile of a chunk's delay through our gateway."""


def compare(rounds: int = 40) -> Comparison:
    portkey = npm_modules(PORTKEY) / "@portkey-ai/gateway/build/start-server.js"
    litellm = python_programs(LITELLM) / "litellm"
    code = "import sys, tests.benchmarks.gateway as g; g.measure(*sys.argv[1:])"
    result = run_isolated(["-c", code, str(rounds), str(portkey), str(litellm)])
    if result.returncode:
        raise RuntimeError(result.stderr)
    direct, figures, delays = orjson.loads(result.stdout)
    return Comparison(direct, {name: Figures(*values) for name, values in figures.items()}, delays)


class _Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    arrival = (0.0, 0)

    def do_POST(self) -> None:
        size = len(self.rfile.read(int(self.headers["Content-Length"])))
        _Upstream.arrival = (time.perf_counter(), size)
        self._begin(len(ANSWER))
        self.wfile.write(ANSWER)

    def do_GET(self) -> None:
        """A stream of the times at which its chunks were written."""
        self._begin(_TICKS * 20)
        for _ in range(_TICKS):
            time.sleep(_TICK_SECONDS)
            self.wfile.write(b"%19.6f\n" % time.perf_counter())

    def _begin(self, length: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def measure(rounds: str, portkey: str, litellm: str) -> None:
    """Prints the figures as JSON."""
    require_isolation()
    upstream = ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{upstream.server_port}/v1"
    ours = [sys.executable, "-m", "promptfreeze", "gateway", "--upstream", url]
    # Every port is free in a new namespace.
    commands = {
        "promptfreeze": (8701, ours),
        "promptfreeze --freeze": (8704, [*ours, "--freeze"]),
        "Portkey": (8702, ["node", portkey, "--headless"]),
        "LiteLLM": (8703, [litellm, "--model", f"openai/{MODEL}", "--api_base", url]),
    }
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {_KEY}",
        "x-portkey-provider": "openai",
        "x-portkey-custom-host": url,
    }
    with ExitStack() as stack:
        processes = {name: _start(stack, command, port) for name, (port, command) in commands.items()}
        ports = {"direct": upstream.server_port} | {name: port for name, (port, _) in commands.items()}
        connections = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in ports.items()}
        times: dict[str, list[float]] = {name: [] for name in ports}
        for turn in range(_WARM_UP_ROUNDS + int(rounds)):
            if turn == _WARM_UP_ROUNDS:
                families = {name: _family(process, ports[name]) for name, process in processes.items()}
                assert len(families["promptfreeze"]) == 3, "its daemon has not started"
                cpu_before = {name: _cpu_ms(family) for name, family in families.items()}
            for name, connection in connections.items():
                times[name].append(_time_to_arrival(connection, _body(800_000, turn), headers))
                time.sleep(_PAUSE_SECONDS)
        medians = {name: statistics.median(values[_WARM_UP_ROUNDS:]) for name, values in times.items()}
        figures = {
            name: Figures(
                medians[name] - medians["direct"],
                sum(each.memory_info().rss for each in family) / 1e6,
                (_cpu_ms(family) - cpu_before[name]) / int(rounds),
            )
            for name, family in families.items()
        }
        large = _body(8_000_000, 0)
        delays = {
            "alone": _stream_delay(ports["promptfreeze"], None, headers),
            "beside 8 MB requests": _stream_delay(ports["promptfreeze"], large, headers),
        }
    print(orjson.dumps([medians["direct"], figures, delays], default=list).decode())


def _start(stack: ExitStack, command: list[str], port: int) -> psutil.Process:
    stack.callback(launcher.stop_daemon, Home.at(_home(port)))
    environment = os.environ | _LITELLM_SETTINGS | {"PROMPTFREEZE_HOME": _home(port)}
    process = subprocess.Popen(
        [*command, f"--port={port}"], cwd=Path.home(), env=environment, stdout=subprocess.DEVNULL
    )
    stack.callback(process.wait)
    stack.callback(process.terminate)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return psutil.Process(process.pid)
        time.sleep(0.1)
    raise RuntimeError(f"{command[0]} ended before it listened")


def _body(size: int, turn: int) -> bytes:
    """A conversation of 2 kB messages that grows by a turn. Its system prompt tells the time."""
    code = 'def step(value):\n    return f"{value} and then"  # one more line\n' * 29
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": f"{index} {code}"}
        for index in range((size - 20_000) // 4000 * 2 + 1)
    ]
    messages += [{"role": "assistant", "content": "OK."}, {"role": "user", "content": "Go on."}] * turn
    rules = "".join(f"Rule {number}: keep each function short and plain.\n" for number in range(450))
    system = {"role": "system", "content": f"{rules}The time is {turn}."}
    return orjson.dumps({"model": MODEL, "messages": [system, *messages]})


def _time_to_arrival(connection: http.client.HTTPConnection, body: bytes, headers: dict[str, str]) -> float:
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    answer, (arrived, size) = response.read(), _Upstream.arrival
    assert response.status == 200 and arrived > started and size >= len(body), answer
    return (arrived - started) * 1000


def _stream_delay(port: int, other_body: bytes | None, headers: dict[str, str]) -> tuple[float, float]:
    done = threading.Event()

    def send_others() -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        while other_body and not done.wait(_PAUSE_SECONDS):
            _time_to_arrival(connection, other_body, headers)

    (others := threading.Thread(target=send_others)).start()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/v1/ticks")
    delays = [(time.perf_counter() - float(line)) * 1000 for line in connection.getresponse()]
    done.set()
    others.join()
    return statistics.median(delays), statistics.quantiles(delays, n=100)[-1]


def _family(process: psutil.Process, port: int) -> list[psutil.Process]:
    daemon = launcher.daemon_process(Home.at(_home(port)))
    return [process, *process.children(recursive=True), *filter(None, [daemon])]


def _home(port: int) -> str:
    """Each of ours has a daemon of its own, so that their CPU times stay apart."""
    return str(Path.home() / str(port))


def _cpu_ms(family: list[psutil.Process]) -> float:
    return sum(each.cpu_times().user + each.cpu_times().system for each in family) * 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    result = compare(**vars(parser.parse_args()))
    print(f"direct: {result.direct_ms:.2f} ms")
    for name, (added, resident, cpu) in result.proxies.items():
        share = f"{added / result.proxies['Portkey'].added_ms:.2f} of Portkey's"
        print(f"{name}: +{added:.2f} ms ({share}), {cpu:.0f} ms of CPU a request, {resident:.0f} MB resident")
    for name, (median, slow) in result.stream_delay_ms.items():
        print(f"a chunk's delay, {name}: median {median:.2f} ms, 99th percentile {slow:.2f} ms")
