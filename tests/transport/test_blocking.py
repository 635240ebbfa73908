"""The blocking client, as synchronous programs and status lines use it."""

import asyncio
import signal
import subprocess
import sys

import pytest

from promptfreeze_protocol import VERSION, calls, launcher
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.tasks import Task
from tests.simulator import ANTHROPIC, Gate
from tests.support import kill_daemon
from tests.support.conversations import KEY, Chat


def test_plain_and_typed_calls_and_their_refusals(home, workspace, monkeypatch):
    with BlockingClient.connect() as client:
        assert client.server.version == VERSION
        task = client.open_task(workspace=workspace.as_uri())
        assert isinstance(task, Task)
        assert client.request("getTask", {"taskId": task.task_id})["freshness"]["status"] == "fresh"
        with pytest.raises(Refusal) as refused:
            client.request("getTask", {"taskId": 5})
        assert (refused.value.reason, refused.value.details) == ("invalid_params", {"field": "taskId"})
        for unsendable in (object(), "\ud800", float("nan")):
            with pytest.raises(Refusal, match="cannot be sent as JSON"):
                client.request("getTask", {"taskId": unsendable})
        assert not hasattr(client, "open_tasks")

        monkeypatch.setattr(calls, "PROTOCOL_VERSION", 0)
        with pytest.raises(Refusal, match="Upgrade the older"):
            BlockingClient.connect()

        kill_daemon(home)
        for _ in range(2):
            with pytest.raises(Refusal, match="was lost"):
                client.daemon_status()
        assert client.closed


def test_a_plain_call_loads_no_slow_module(home):
    launcher.connect(home).close()
    code = """
import sys
before = set(sys.modules)
from promptfreeze_protocol.blocking import BlockingClient
print(BlockingClient.connect(start=False).request("daemonStatus")["tasks"], *set(sys.modules) - before)
"""
    tasks, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert tasks == "0"
    assert not {"asyncio", "pydantic", "orjson", "typing", "pathlib", "psutil"} & set(loaded)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_a_missing_or_suspended_daemon_is_not_waited_for(home):
    with pytest.raises(Refusal, match="not running"):
        BlockingClient.connect(start=False)
    with BlockingClient.connect() as patient, BlockingClient.connect(timeout=1) as client:
        launcher.daemon_process(home).send_signal(signal.SIGSTOP)
        with pytest.raises(Refusal, match="did not answer"):
            client.request("daemonStatus")
        with pytest.raises(Refusal):
            BlockingClient.connect(start=False, timeout=0.1)
        launcher.daemon_process(home).send_signal(signal.SIGCONT)
        assert patient.daemon_status().pid == patient.server.pid


async def test_a_stream_yields_events_and_is_cancelled_by_leaving_it(client, sim, workspace):
    chat = await Chat.open(client, sim, workspace, ANTHROPIC)

    def read(most: int):
        with BlockingClient.connect() as blocking:
            stream, text = blocking.stream(thread_id=chat.thread_id, api_key=KEY), ""
            for event in stream:
                text += event.text or ""
                assert blocking.daemon_status().tasks == 1  # Other calls can be made meanwhile.
                if len(text) >= most:
                    break
            else:
                return text, stream.message
            return text, asyncio.run_coroutine_threadsafe(disconnected(), loop).result()

    async def disconnected():
        await gate.disconnected

    loop = asyncio.get_running_loop()
    await chat.say()
    text, message = await asyncio.to_thread(read, 10**6)
    assert text and (message.status, message.text) == ("completed", text)

    await chat.say()
    sim.enqueue(gate := Gate())
    assert (await asyncio.to_thread(read, 1))[0]
