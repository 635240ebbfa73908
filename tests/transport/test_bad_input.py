"""Whatever one client sends, it gets an answer that names the cause, and the others are served."""

import asyncio
from pathlib import Path
from typing import Any

import pytest

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.support import StdioPeer, write_config
from tests.support.stdio import frame

STATUS = "promptfreeze/daemonStatus"
MARKER = "s3cret-marker"


def with_params(params: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","method":"promptfreeze/openTask","params":{"id":5,"x":%b},"id":7}' % params


UNREADABLE: list[tuple[bytes, int | None, int, str]] = [
    (b"not json", None, -32700, "not valid JSON"),
    (b"", None, -32700, "not valid JSON"),
    (b'{"jsonrpc":"2.0","id":7,"method":', 7, -32700, "not valid JSON"),
    (with_params(b"NaN"), 7, -32700, "not valid JSON"),
    (with_params(b'"\xff"'), 7, -32700, "UTF-8"),
    (with_params(rb'"cut \ud83d"'), 7, -32602, "surrogate"),
    (with_params(rb'"\ude00 cut"'), 7, -32602, "surrogate"),
    (with_params(rb'{"\ud83d\u0041":1}'), 7, -32602, "surrogate"),
    (with_params(b"[" * 300 + b"]" * 300), 7, -32602, "nested"),
    (with_params(b"[" * 50_000 + b"]" * 50_000), 7, -32602, "nested"),
    (with_params(b"123456789012345678901234567890"), 7, -32602, "64 bits"),
    (b'[{"jsonrpc":"2.0","id":7,"method":"shutdown"}]', None, -32600, "batches"),
    (b'{"id":7,"method":"shutdown"}', 7, -32600, "jsonrpc"),
    (b'{"jsonrpc":"2.0","id":7}', 7, -32600, "method"),
    (b'{"jsonrpc":"2.0","id":[7],"method":"shutdown"}', None, -32600, "id"),
    (b'{"jsonrpc":"2.0","id":7,"method":"promptfreeze/nothing"}', 7, -32601, "promptfreeze/nothing"),
    (b'{"jsonrpc":"2.0","id":7,"method":"textDocument/hover","params":{}}', 7, -32601, "hover"),
    (b'{"jsonrpc":"2.0","id":7,"method":"textDocument/codeLens","params":{}}', 7, -32602, "codeLens"),
]


async def test_each_unreadable_message_is_answered_and_the_connection_lives(peer: StdioPeer) -> None:
    for body, request_id, code, cause in UNREADABLE:
        peer.send(body)
        error = (await peer.response(request_id))["error"]
        assert (error["code"], cause in error["message"]) == (code, True), error
        assert error["data"]["reason"]
    assert (await peer.call(STATUS))["clients"] == 1
    assert peer.unread_responses == []


async def test_wrong_params_name_the_field_and_never_the_value(
    home: Home, start_peer: Any, workspace: Path
) -> None:
    write_config(home, 'log_level = "debug"')
    peer = await start_peer()
    await peer.initialize(workspace, initializationOptions=MARKER)
    uri = workspace.as_uri()
    cases: list[tuple[str, Any, str]] = [
        ("openTask", None, "workspace: it is required"),
        ("openTask", [MARKER], "must be an object"),
        ("openTask", {"workspace": [MARKER]}, "workspace: input should be a valid string"),
        ("openTask", {"workspace": uri, "titel": MARKER}, "titel: there is no such field"),
        ("openTask", {"workspace": uri, "inputs": {"route": {"provider": MARKER}}}, "inputs.route.model:"),
        ("openTask", {"workspace": uri, "inputs": {"tools": [{"name": [MARKER]}]}}, "inputs.tools[0].name:"),
        ("addMessage", {"threadId": "t", "content": [{"type": MARKER}]}, "content[0]: its 'type' should be"),
        (
            "addMessage",
            {"threadId": "t", "content": [{"type": "text", "text": "", "native": 1}]},
            "[0].native",
        ),
        ("refreshPrompt", {"taskId": "t", "strategy": MARKER}, "strategy: input should be 'rebuild'"),
    ]
    for method, params, complaint in cases:
        error = (await peer.request(f"promptfreeze/{method}", params))["error"]
        assert (error["code"], error["data"]["reason"]) == (-32602, "invalid_params")
        assert complaint in error["message"]
        assert MARKER not in str(error)
    error = (await peer.request("promptfreeze/forkThread", {"messageId": "m", "sourceThreadId": "t"}))[
        "error"
    ]
    assert error["data"]["reason"] == "source_thread_supplied"
    peer.notify("textDocument/didOpen", {"textDocument": {"uri": MARKER}})
    await peer.call(STATUS)
    assert "listening" in home.log_path.read_text()
    assert MARKER not in home.log_path.read_text()


async def test_bad_notifications_and_stray_responses_get_no_answer(peer: StdioPeer) -> None:
    for method in ("$/cancelRequest", "$/setTrace", "workspace/didChangeWorkspaceFolders", "what", STATUS):
        for params in (None, 3, [1], {"id": []}, {"id": 99}, {"text": "\ud83d"}):
            peer.notify(method, params)
    peer.send({"id": 4, "result": {"a": 1}})
    peer.send({"id": None, "error": "no"})
    for params in (None, [], {}):
        assert "pid" in await peer.call(STATUS, params)
    assert peer.unread_responses == []


async def test_unknown_ids_and_a_missing_workspace_are_named(peer: StdioPeer, workspace: Path) -> None:
    cases = [
        ("getTask", {"taskId": "nobody"}, "unknown_task"),
        ("openTask", {"workspace": (workspace / "gone").as_uri()}, "workspace_not_found"),
        ("openTask", {"workspace": workspace.as_uri(), "taskId": "../../escape"}, "invalid_params"),
    ]
    for method, params, reason in cases:
        assert (await peer.request(f"promptfreeze/{method}", params))["error"]["data"]["reason"] == reason


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"Content-Length: 99999999999\r\n\r\n", "frame_too_large"), (b"hello\r\n", "parse_error")],
)
async def test_broken_framing_ends_only_that_connection(
    peer: StdioPeer, client: Client, data: bytes, reason: str
) -> None:
    peer.write(data + b"x" * 10_000)
    assert (await peer.response(None))["error"]["data"]["reason"] == reason
    assert await peer.exit_status() == 1
    assert (await client.daemon_status()).clients == 1


async def test_a_client_that_stops_reading_is_dropped_alone(
    home: Home, client: Client, workspace: Path
) -> None:
    task = await client.open_task(workspace=workspace.as_uri(), inputs={"kernel": "word " * 400_000})
    request = frame({"id": 2, "method": "promptfreeze/getPrompt", "params": {"taskId": task.task_id}})
    with launcher.connect(home) as deaf:
        deaf.sendall(frame({"id": 1, "method": "initialize"}) + request * 60)
        while "stopped reading" not in home.log_path.read_text():
            await client.daemon_status()
        while (await client.daemon_status()).clients > 1:
            await asyncio.sleep(0.01)
    assert len((await client.get_prompt(task_id=task.task_id)).system) >= 1_999_999


async def test_a_tools_schema_passes_through_intact(peer: StdioPeer, workspace: Path) -> None:
    properties = {"z": {"$ref": "#/$defs/a-b"}, "jsonrpc": {"const": None}, "class": {"maximum": 1.5e308}}
    schema = {"type": "object", "jsonrpc": "2.0", "id": 1, "properties": properties, "$defs": {"a-b": {}}}
    inputs = {"tools": [{"name": "rpc", "inputSchema": schema}]}
    task = await peer.call("promptfreeze/openTask", {"workspace": workspace.as_uri(), "inputs": inputs})
    prompt = await peer.call("promptfreeze/getPrompt", {"taskId": task["taskId"]})
    assert repr(prompt["tools"][0]["inputSchema"]) == repr(schema)
