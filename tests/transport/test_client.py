"""The Python client against the real server, with use cases that the test scripts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import pytest

from promptfreeze.server import logs
from promptfreeze_protocol import client as client_module
from promptfreeze_protocol import framing
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.methods import TASKS_CHANGED
from promptfreeze_protocol.models.base import Empty, Model
from promptfreeze_protocol.models.tasks import Prompt, TasksChanged
from promptfreeze_protocol.models.threads import Message
from promptfreeze_protocol.models.usage import Health
from promptfreeze_protocol.validation import parse_result
from tests.support import in_process_daemon, kill_daemon


class Script:
    """Stands in for every session of the app."""

    run: Callable[[Any], Awaitable[Model]]
    notify: Callable[[str, dict[str, Any]], None]

    def __init__(self) -> None:
        self.started, self.cancelled, self.closed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.run = self.hang

    def connect(self, notify: Any) -> "Script":
        self.notify = notify
        return self

    async def call(self, _method: object, params: Any) -> Model:
        return await self.run(params)

    async def hang(self, _params: Any) -> Model:
        self.started.set()
        try:
            return await asyncio.Future[Model]()
        finally:
            self.cancelled.set()

    async def set_folders(self, _uris: list[str]) -> None:
        await asyncio.sleep(0)

    def use_network(self, _variables: dict[str, str]) -> None:
        pass

    def close(self) -> None:
        self.closed.set()


@pytest.fixture
async def script(home: Home, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Script]:
    async with in_process_daemon(home) as app:
        script = Script()
        monkeypatch.setattr(app, "connect", script.connect)
        yield script


async def test_a_stream_yields_its_events_and_then_the_message(script: Script, client: Client) -> None:
    async def generate(params: Any) -> Message:
        for token, kind in [("other", "text"), *((params.partial_result_token, k) for k in ("text", "song"))]:
            script.notify("$/progress", {"token": token, "value": {"type": kind, "text": params.api_key}})
        return Message(id="m", role="assistant", parts=[])

    script.run = generate
    stream = client.stream(thread_id="t", api_key="k")
    assert [(event.type, event.text) async for event in stream] == [("text", "k"), ("song", "k")]
    assert stream.message.id == "m"
    assert client.progress_handlers == {}


async def test_leaving_a_stream_early_cancels_the_call(script: Script, client: Client) -> None:
    async def generate(params: Any) -> Model:
        script.notify("$/progress", {"token": params.partial_result_token, "value": {"type": "started"}})
        return await script.hang(params)

    script.run = generate
    async for _ in client.stream(thread_id="t"):
        break
    await script.cancelled.wait()


async def test_a_cancelled_request_is_answered_once(script: Script, peer: Any) -> None:
    peer.send({"id": "slow", "method": "promptfreeze/daemonStatus"})
    for _ in range(2):
        peer.notify("$/cancelRequest", {"id": "slow"})
    assert (await peer.response("slow"))["error"]["code"] == -32800
    assert script.cancelled.is_set()
    await peer.call("shutdown")
    assert peer.unread == []


async def test_leaving_cancels_the_running_calls(script: Script, client: Client) -> None:
    call = asyncio.create_task(client.daemon_status())
    await script.started.wait()
    await client.close()
    with pytest.raises(Refusal, match="lost"):
        await call
    await script.closed.wait()
    assert script.cancelled.is_set()


async def test_a_killed_daemon_fails_calls_and_ends_notifications(home: Home, client: Client) -> None:
    # The folder is announced after `initialize`, and would otherwise race the kill.
    await client.next_notification()
    kill_daemon(home)
    for attempt in (client.daemon_status, client.daemon_status, client.next_notification):
        with pytest.raises(Refusal) as refusal:
            await attempt()
        assert refusal.value.reason == "daemon_unavailable"
    assert [notification async for notification in client.notifications()] == []


async def test_a_refusal_keeps_its_details_and_a_bug_keeps_its_text_to_itself(
    script: Script, client: Client, caplog: pytest.LogCaptureFixture
) -> None:
    failures = [Refusal(Reason.THREAD_BUSY, "Wait for \udcff.", requestId="r"), KeyError("marker" + "-text")]

    async def fail(_params: Any) -> Model:
        raise failures.pop(0) from ValueError("marker" + "-cause")

    script.run = fail
    with pytest.raises(Refusal, match="Wait for") as refusal:
        await client.list_routes()
    assert (refusal.value.reason, refusal.value.details) == ("thread_busy", {"requestId": "r"})
    with pytest.raises(Refusal) as bug:
        await client.list_routes()
    logged = logs.PrivateFormatter().format(caplog.records[-1])
    assert bug.value.reason == "internal_error"
    assert all(word in logged for word in ("KeyError", "ValueError", "in fail"))
    assert "marker" not in logged + bug.value.message


async def test_a_result_that_cannot_be_sent_is_still_answered(
    script: Script, client: Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(framing, "MAX_FRAME_BYTES", 1000)
    for text, reason in [("\udcff", "internal_error"), ("x" * 1000, "frame_too_large")]:
        script.run = lambda _, text=text: asyncio.sleep(0, TasksChanged(workspace=text))
        with pytest.raises(Refusal) as refusal:
            await client.request("listRoutes")
        assert refusal.value.reason == reason


async def test_a_required_null_is_sent(script: Script, client: Client) -> None:
    script.run = lambda params: asyncio.sleep(0, Health(sample_count=int(params.usage is None)))
    assert (await client.report_usage(task_id="t", usage=None)).sample_count == 1


async def test_unread_notifications_are_bounded_and_unknown_ones_ignored(
    script: Script, connect: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(client_module, "MAX_UNREAD_NOTIFICATIONS", 2)
    client = await connect()
    for name in "abc":
        script.notify(TASKS_CHANGED, {"workspace": name, "newField": 1})
        script.notify("promptfreeze/somethingNew", {})
    script.run = lambda _: asyncio.sleep(0, Empty())
    await client.stop(thread_id="t")
    await client.close()
    assert [found async for found in client.notifications()] == [
        TasksChanged(workspace=name) for name in "bc"
    ]


def test_what_only_a_newer_daemon_knows_is_left_out() -> None:
    text, video = {"type": "text", "text": "hi", "new": 1}, {"type": "video"}
    result = {"type": "toolResult", "callId": "c", "content": [video, text, video]}
    message = parse_result(Message, {"id": "m", "role": "narrator", "parts": [video, result, video, text]})
    assert (message.role, message.text) == ("narrator", "hi")
    assert message.to_wire()["parts"][0]["content"] == [{"type": "text", "text": "hi"}]
    tools = [{"name": "t", "requires": "telepathy"}]
    raw = {"system": "", "tools": tools, "runtime": {"telepathy": True}, "hash": "h", "reason": "whim"}
    assert [tool.name for tool in parse_result(Prompt, raw).tools] == ["t"]
