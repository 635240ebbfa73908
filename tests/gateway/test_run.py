"""`promptfreeze run` around a stand-in for an agent."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys

import orjson
import psutil
import pytest

from promptfreeze_protocol.launcher import wait_for_exit
from tests.simulator import Simulator
from tests.support import COMMAND, run_cli
from tests.support.gateway import Agent

ASK = """
import os, sys, urllib.request
headers = {"x-api-key": "dummy", "anthropic-version": "2023-06-01", "content-type": "application/json"}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
urllib.request.urlopen(urllib.request.Request(url, sys.stdin.buffer.read(), headers)).read()
print(url, sys.argv[1:])
sys.exit(7)
"""
COUNT_INTERRUPTS = """
import signal, sys
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", sys.stdin.isatty(), flush=True)
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupted", flush=True)
"""
IN_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture
def sim(monkeypatch):
    with Simulator() as sim:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{sim.url}/v1")
        yield sim


def python(script: str) -> list[str]:
    return ["run", "--", sys.executable, "-c", script]


def test_it_chains_to_the_users_endpoint_and_sums_up(sim, workspace):
    (workspace / "orjson.py").write_text("raise SystemExit('a workspace file was imported')")
    body = orjson.dumps(Agent("").body("Hi")).decode()
    command = [sys.executable, "-P", "-m", "promptfreeze", *python(ASK), "--help", "--", "a b"]
    result = subprocess.run(command, cwd=workspace, input=body, capture_output=True, text=True)
    assert result.returncode == 7 and sim.requests[0].raw == body.encode()
    assert sim.url not in result.stdout and result.stdout.endswith("['--help', '--', 'a b']\n")
    assert "1 request, $0.02, 0% read from the cache" in result.stderr and "Next:" in result.stderr


def test_a_program_that_outlives_the_agent_keeps_the_gateway_until_it_ends(sim, workspace):
    leave = f"import subprocess as s, sys; s.Popen([sys.executable, '-c', {ASK!r}], stderr=s.STDOUT)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *python(leave)], cwd=workspace, **pipes) as run:
        assert run.wait() == 0
        successor = psutil.Process(int(re.search(rb"stays, as process (\d+)", run.stderr.read())[1]))
        run.stdin.write(orjson.dumps(Agent("").body("Hi")))
        run.stdin.close()
        assert b"/v1/messages []" in run.stdout.read()
    assert wait_for_exit(successor) or wait_for_exit(successor)
    assert "for 1 request" in run_cli("status", cwd=workspace).stdout


def test_only_a_makers_own_key_goes_to_a_maker_that_nobody_named(workspace, tmp_path, monkeypatch):
    """403 is the gateway's refusal. 404 comes from the simulator, which stands in for both makers."""
    ask = """if True:
        import os, urllib.request as web
        from promptfreeze.gateway.proxy.upstream import OPENAI
        assert '127.0.0.1' in OPENAI
        for maker, headers in [
            ("OPENAI", {"Authorization": "Bearer sk-or-dummy"}),
            ("OPENAI", {"Authorization": "Bearer sk-ant-dummy"}),
            ("OPENAI", {}),
            ("ANTHROPIC", {"X-Api-Key": "sk-ant-dummy", "Authorization": "Bearer dummy"}),
            ("OPENAI", {"Authorization": "Bearer sk-proj-dummy"}),
            ("ANTHROPIC", {"X-Api-Key": "sk-ant-dummy"}),
        ]:
            try:
                web.urlopen(web.Request(os.environ[maker + "_BASE_URL"] + "/x", b"{}", headers))
            except web.HTTPError as error:
                print(error.code)
    """
    with Simulator() as sim:
        (tmp_path / "sitecustomize.py").write_text(
            "from promptfreeze.gateway.proxy import upstream\n"
            f"upstream.ANTHROPIC, upstream.OPENAI = {sim.url!r}, {sim.url + '/v1'!r}"
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        result = run_cli(*python(ask), cwd=workspace)
    assert result.stdout.split() == ["403"] * 4 + ["404"] * 2
    assert "Set OPENAI_BASE_URL to the program's base URL" in result.stderr


def test_no_traffic_is_explained(sim, workspace):
    result = run_cli(*python("pass"), cwd=workspace)
    assert (result.returncode, result.stdout) == (0, "")
    assert "No model request was seen" in result.stderr and "ANTHROPIC_BASE_URL" in result.stderr


def test_a_command_that_cannot_start_has_a_shells_status(sim, workspace):
    (workspace / "plain").touch()
    assert run_cli("run", "no-such-agent", cwd=workspace).returncode == 127
    assert run_cli("run", "./plain", cwd=workspace).returncode == 126


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_reaches_the_agent_and_ends_both_alike(number, sim, workspace):
    script = "import signal; signal.signal(2, signal.SIG_DFL); print(flush=True); signal.pause()"
    with subprocess.Popen(
        [*COMMAND, *python(script)],
        cwd=workspace,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        run.stdout.readline()
        run.send_signal(number)
        assert run.stdout.read() == b"" and run.wait() == -number


def test_ctrl_z_stops_the_job_and_fg_resumes_it(sim, workspace):
    ours, theirs = pty.openpty()
    job = shlex.join([*COMMAND, *python("print('ready', flush=True); print(input().upper())")])
    script = f"set -m; {job}; echo suspended; fg >/dev/null"
    command = [sys.executable, "-c", IN_TERMINAL, shutil.which("bash"), "-c", script]
    with subprocess.Popen(command, cwd=workspace, stdin=theirs) as shell, open(ours, "r+b", 0) as terminal:
        for awaited, keys in {b"ready": b"\x1a", b"suspended": b"again\n", b"AGAIN": b""}.items():
            while terminal.readline().strip() != awaited:
                pass
            terminal.write(keys)
        assert shell.wait() == 0
    os.close(theirs)


def test_the_terminal_is_the_agents_and_ctrl_c_arrives_once(sim, workspace):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", IN_TERMINAL, *COMMAND, *python(COUNT_INTERRUPTS)]
    with subprocess.Popen(command, cwd=workspace, stdin=theirs) as run, open(ours, "r+b", 0) as terminal:
        assert terminal.readline() == b"ready True\r\n"
        terminal.write(b"\x03")
        assert b"interrupted" in terminal.readline()
        run.send_signal(signal.SIGUSR1)
        assert b"No model request was seen" in terminal.readline()
        assert run.wait() == 0
    os.close(theirs)
