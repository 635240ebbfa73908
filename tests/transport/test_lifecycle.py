"""One connection, from `initialize` to `exit`."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import pytest
import pytest_lsp
from lsprotocol import types

from promptfreeze_protocol import PROTOCOL_VERSION, VERSION
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.support import COMMAND, StdioPeer, kill_daemon
from tests.support.stdio import frame

STATUS = "promptfreeze/daemonStatus"


async def reason(peer: StdioPeer, method: str) -> str:
    return str((await peer.request(method, {}))["error"]["data"]["reason"])


async def test_the_lifecycle_is_enforced_and_exit_ends_one_connection(
    start_peer: Any, client: Client
) -> None:
    peer = await start_peer("--clientProcessId=1")
    assert await reason(peer, STATUS) == "not_initialized"
    result = await peer.call("initialize", {})
    assert result["protocolVersion"] == PROTOCOL_VERSION
    assert result["capabilities"]["experimental"]["promptfreeze"]["protocolVersion"] == PROTOCOL_VERSION
    assert result["serverInfo"] == {"name": "promptfreeze", "version": VERSION}
    assert await reason(peer, "initialize") == "invalid_request"
    assert await peer.call("shutdown") is None
    assert await reason(peer, STATUS) == "invalid_request"
    peer.notify("exit")
    assert await peer.exit_status() == 0
    assert (await client.daemon_status()).clients == 1


async def test_capabilities_of_a_newer_lsp_do_not_fail_initialize(start_peer: Any) -> None:
    capabilities = {"textDocument": {"hover": {"contentFormat": ["hologram"]}}}
    result = await (await start_peer()).initialize(capabilities=capabilities)
    assert result["protocolVersion"] == PROTOCOL_VERSION


async def test_the_relay_ends_with_its_input_or_with_the_daemon(home: Home, start_peer: Any) -> None:
    leaving, staying = await start_peer(), await start_peer(stderr=asyncio.subprocess.PIPE)
    await leaving.initialize()
    await staying.initialize()
    leaving.write(b"Content-Length: 100\r\n\r\n{")
    leaving.stdin.close()
    assert await leaving.exit_status() == 0
    assert (await staying.call(STATUS))["clients"] == 1
    kill_daemon(home)
    assert await staying.exit_status() == 1
    assert b"daemon closed the connection" in await staying.process.stderr.read()


async def test_requests_sent_in_one_write_are_each_answered_once(start_peer: Any, workspace: Path) -> None:
    peer = await start_peer()
    messages = [{"id": "first", "method": "initialize", "params": {"rootUri": workspace.as_uri()}}]
    messages += [{"id": number, "method": STATUS} for number in range(200)]
    peer.write(b"".join(map(frame, messages)))
    await peer.call("shutdown")
    assert [response["id"] for response in peer.unread_responses] == ["first", *range(200)]


@pytest.mark.parametrize("given_by", ["workspaceFolders", "rootUri", "rootPath", "change"])
async def test_a_client_hears_about_its_folders(
    start_peer: Any, client: Client, tmp_path: Path, given_by: str
) -> None:
    folder = tmp_path.resolve() / "ä b"
    folder.mkdir()
    entry = {"uri": folder.as_uri(), "name": "other"}
    ways = {"workspaceFolders": [entry], "rootUri": folder.as_uri(), "rootPath": str(folder), "change": None}
    peer = await start_peer()
    await peer.initialize(**{given_by: ways[given_by]})
    if given_by == "change":
        peer.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [entry], "removed": []}})
    await peer.call(STATUS)
    peer.unread.clear()
    await client.open_task(workspace=folder.as_uri())
    assert await peer.notification("promptfreeze/tasksChanged") == {"workspace": folder.as_uri()}

    peer.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": [entry]}})
    await peer.call(STATUS)
    peer.unread.clear()
    await client.open_task(workspace=folder.as_uri())
    await peer.call(STATUS)
    assert peer.unread == []


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=[*COMMAND, "serve", "--stdio"]))
async def editor(lsp_client: pytest_lsp.LanguageClient, workspace: Path) -> AsyncIterator[None]:
    lsp_client.feature(types.WORKSPACE_CODE_LENS_REFRESH)(lambda _: None)
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    folders = [types.WorkspaceFolder(workspace.as_uri(), "workspace")]
    await lsp_client.initialize_session(types.InitializeParams(capabilities, workspace_folders=folders))
    yield
    await lsp_client.shutdown_session()


async def test_a_stock_lsp_client_sees_a_task_go_stale(
    editor: pytest_lsp.LanguageClient, workspace: Path
) -> None:
    rules = workspace / "AGENTS.md"
    rules.write_text("Use tabs.\n")
    task = await editor.protocol.send_request_async(
        "promptfreeze/openTask", {"workspace": workspace.as_uri()}
    )
    assert task.freshness.status == "fresh"
    changed = editor.protocol.wait_for_notification_async("promptfreeze/freshnessChanged")
    rules.write_text("Use spaces.\n")
    assert (await changed).freshness.status == "stale"
    refreshed = await editor.protocol.send_request_async(
        "promptfreeze/refreshPrompt", {"taskId": task.taskId}
    )
    assert refreshed.freshness.status == "fresh"
