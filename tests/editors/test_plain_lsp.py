"""What an editor with no custom code gets, through the real relay and daemon."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import Task
from tests.support import StdioPeer

from .story import HOSTILE_TITLE, hit, miss, observe_outdated_agent, open_task, write_rule

StartPeer = Callable[..., Awaitable[StdioPeer]]
REFRESH = "promptfreeze.server.refresh"
PUBLISH = "textDocument/publishDiagnostics"
START = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 0}}
FULL_CLIENT = {
    "window": {"showMessage": {}},
    "workspace": {"codeLens": {"refreshSupport": True}},
    "textDocument": {"codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}}},
}


@pytest.fixture
async def stale(client: Client, workspace: Path) -> Task:
    """A task whose AGENTS.md has changed."""
    write_rule(workspace, "Use tabs.")
    task = await open_task(client, workspace)
    write_rule(workspace, "Use spaces.")
    return await client.get_task(task_id=task.task_id)


@pytest.fixture
def rule(workspace: Path) -> str:
    return (workspace / "AGENTS.md").as_uri()


async def diagnostics(peer: StdioPeer, uri: str) -> Any:
    return (await peer.notification(PUBLISH, lambda params: params["uri"] == uri))["diagnostics"]


async def lenses(peer: StdioPeer, uri: str) -> Any:
    return await peer.call("textDocument/codeLens", {"textDocument": {"uri": uri}})


async def actions(peer: StdioPeer, uri: str, **context: Any) -> Any:
    params = {"textDocument": {"uri": uri}, "range": START, "context": {"diagnostics": [], **context}}
    return await peer.call("textDocument/codeAction", params)


def open_document(peer: StdioPeer, uri: str) -> None:
    document = {"uri": uri, "languageId": "markdown", "version": 1, "text": ""}
    peer.notify("textDocument/didOpen", {"textDocument": document})


def change_folders(peer: StdioPeer, **event: Path) -> None:
    folders = {change: [{"uri": folder.as_uri(), "name": ""}] for change, folder in event.items()}
    peer.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": []} | folders})


def sent(peer: StdioPeer, method: str) -> list[Any]:
    return [message for message in peer.unread if message.get("method") == method]


async def test_a_client_with_no_capabilities_sees_an_edit_and_refreshes(
    peer: StdioPeer, client: Client, workspace: Path, rule: str
) -> None:
    write_rule(workspace, "Use tabs.")
    task = await open_task(client, workspace)
    write_rule(workspace, "Use spaces.")

    [diagnostic] = await diagnostics(peer, rule)
    assert diagnostic["message"] == 'This file changed after the prompt of "Fix login" was made.'
    assert (diagnostic["source"], diagnostic["code"]) == ("promptfreeze", "stale")
    [lens] = await lenses(peer, rule)
    assert (lens["command"]["command"], lens["command"]["arguments"]) == (REFRESH, [task.task_id])
    assert await actions(peer, rule) == [lens["command"]]
    rebuild = (await client.preview_refresh(task_id=task.task_id)).strategies[0]
    assert lens["command"]["title"] == f'Refresh the prompt of "Fix login". {rebuild.detail}'
    assert await lenses(peer, (workspace / "other.md").as_uri()) == []
    assert await lenses(peer, "untitled:1") == []

    await peer.call("workspace/executeCommand", {"command": REFRESH, "arguments": [task.task_id]})
    assert await diagnostics(peer, rule) == []
    assert await lenses(peer, rule) == []
    assert "Use spaces." in (await client.get_prompt(task_id=task.task_id)).system
    assert not sent(peer, "workspace/codeLens/refresh")


async def test_undoing_the_edit_clears_the_diagnostic(
    stale: Task, peer: StdioPeer, workspace: Path, rule: str
) -> None:
    assert await diagnostics(peer, rule)
    write_rule(workspace, "Use tabs.")
    assert await diagnostics(peer, rule) == []


@pytest.mark.parametrize("choice", ["rebuild", "append", "dismiss", "cancel"])
async def test_a_capable_client_is_asked_with_prices(
    stale: Task, start_peer: StartPeer, client: Client, workspace: Path, rule: str, choice: str
) -> None:
    peer = await start_peer()
    await peer.initialize(workspace, capabilities=FULL_CLIENT)
    await peer.notification("workspace/codeLens/refresh")
    [action] = await actions(peer, rule)
    assert (action["kind"], action["diagnostics"]) == ("quickfix", await diagnostics(peer, rule))
    assert await actions(peer, rule, only=["source.fixAll"]) == []

    peer.send({"id": "click", "method": "workspace/executeCommand", "params": action["command"]})
    question = await peer.receive(lambda message: message.get("method") == "window/showMessageRequest")
    offers = (await client.preview_refresh(task_id=stale.task_id)).strategies
    assert question["params"]["actions"] == [{"title": offer.label} for offer in offers]
    assert all(offer.detail in question["params"]["message"] for offer in offers)
    answers: dict[str, dict[str, Any]] = {
        "dismiss": {"result": None},
        "cancel": {"error": {"code": -32800, "message": "Cancelled"}},
        **{offer.strategy: {"result": {"title": offer.label}} for offer in offers},
    }
    peer.send({"id": question["id"], **answers[choice]})
    assert "error" not in await peer.response("click")

    task = await client.get_task(task_id=stale.task_id)
    assert task.freshness.status == ("fresh" if choice in ("rebuild", "append") else "stale")
    assert (task.snapshot.hash != stale.snapshot.hash) == (choice == "rebuild")


async def test_an_edit_made_during_the_question_is_asked_about_again(
    stale: Task, start_peer: StartPeer, client: Client, workspace: Path
) -> None:
    peer = await start_peer()
    await peer.initialize(workspace, capabilities=FULL_CLIENT)
    command = {"command": REFRESH, "arguments": [stale.task_id]}
    peer.send({"id": "click", "method": "workspace/executeCommand", "params": command})
    for named in ("Rules changed: AGENTS.md.", "CLAUDE.md (added)"):
        question = await peer.receive(lambda message: message.get("method") == "window/showMessageRequest")
        assert named in question["params"]["message"]
        assert (await client.get_task(task_id=stale.task_id)).snapshot.hash == stale.snapshot.hash
        write_rule(workspace, "A late rule.", "CLAUDE.md")
        peer.send({"id": question["id"], "result": {"title": "Rebuild"}})
    assert "error" not in await peer.response("click")
    assert (await client.get_task(task_id=stale.task_id)).freshness.status == "fresh"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([], "invalid_params"), ([7], "invalid_params"), ([""], "invalid_params"), (["nope"], "unknown_task")],
)
async def test_a_bad_command_is_refused(peer: StdioPeer, arguments: list[Any], reason: str) -> None:
    response = await peer.request("workspace/executeCommand", {"command": REFRESH, "arguments": arguments})
    assert response["error"]["data"]["reason"] == reason


async def test_many_tasks_share_one_diagnostic_until_all_are_closed(
    start_peer: StartPeer, client: Client, workspace: Path, rule: str
) -> None:
    tasks = [await open_task(client, workspace, f"Task {number}") for number in range(5)]
    write_rule(workspace, "New rule.")
    for task in tasks:
        await client.get_task(task_id=task.task_id)
    peer = await start_peer()
    await peer.initialize(workspace)

    [diagnostic] = await diagnostics(peer, rule)
    assert diagnostic["message"] == "This file was added after the prompt of 5 tasks was made."
    offered = await actions(peer, rule)
    assert (len(await lenses(peer, rule)), len(offered)) == (3, 5)
    assert ["may cost a cache miss" in action["title"] for action in offered] == [False] * 3 + [True] * 2
    for task in tasks:
        await client.close_task(task_id=task.task_id)
    await peer.notification(PUBLISH, lambda params: params == {"uri": rule, "diagnostics": []})


async def test_a_skipped_link_is_marked_itself_and_a_pipe_not_at_all(
    peer: StdioPeer, client: Client, workspace: Path, tmp_path: Path, rule: str
) -> None:
    (workspace / "AGENTS.md").symlink_to(write_rule(tmp_path, "Outside.", "outside.md"))
    os.mkfifo(workspace / "CLAUDE.md")
    task = await open_task(client, workspace)
    problems = {problem.uri: problem.message for problem in task.problems}
    assert len(problems) == 2

    [diagnostic] = await diagnostics(peer, rule)
    assert (diagnostic["code"], diagnostic["message"]) == ("skipped", problems[rule])
    assert await lenses(peer, rule) == []
    assert not sent(peer, PUBLISH)


async def test_folders_come_and_go(
    stale: Task, start_peer: StartPeer, client: Client, workspace: Path, tmp_path: Path, rule: str
) -> None:
    other = write_rule(tmp_path / "other", "One.").parent
    await open_task(client, other)
    other_rule = write_rule(other, "Two.").as_uri()
    peer = await start_peer()
    await peer.initialize(other, tmp_path / "missing")
    assert await diagnostics(peer, other_rule)
    assert await lenses(peer, rule) == []

    change_folders(peer, added=workspace)
    assert await diagnostics(peer, rule)
    change_folders(peer, removed=other)
    assert await diagnostics(peer, other_rule) == []
    assert await lenses(peer, rule)


async def test_uris_are_spelled_as_the_client_spells_them(
    start_peer: StartPeer, client: Client, workspace: Path, tmp_path: Path
) -> None:
    await open_task(client, workspace)
    write_rule(workspace, "A rule.", ".claude/rules/a+é b.md")
    (tmp_path / "my@link").symlink_to(workspace)
    folder = f"{tmp_path.as_uri()}/my@link/"
    peer = await start_peer()
    await peer.initialize(workspaceFolders=None, rootUri=folder)
    by_folder = f"{folder}.claude/rules/a%2B%C3%A9%20b.md"
    assert await diagnostics(peer, by_folder)

    as_opened = f"{tmp_path.as_uri()}/my%40link/.claude/rules/a+%c3%a9%20b.md"
    open_document(peer, as_opened)
    cleared, shown = await peer.notification(PUBLISH), await peer.notification(PUBLISH)
    assert cleared == {"uri": by_folder, "diagnostics": []}
    assert (shown["uri"], len(shown["diagnostics"])) == (as_opened, 1)
    assert await lenses(peer, as_opened)


async def test_opening_a_file_repeats_its_diagnostic(stale: Task, peer: StdioPeer, rule: str) -> None:
    first = await diagnostics(peer, rule)
    open_document(peer, rule)
    assert await diagnostics(peer, rule) == first


async def test_each_health_warning_is_one_message(
    peer: StdioPeer, client: Client, workspace: Path, rule: str
) -> None:
    task = await open_task(client, workspace)
    await miss(client, task)
    shown = await peer.notification("window/showMessage")
    banner = (await client.get_task(task_id=task.task_id)).view.banner
    assert shown["type"] == 2
    assert banner.remedy and banner.remedy in shown["message"]

    await miss(client, task)
    write_rule(workspace, "A later update shows that no second message is on its way.")
    assert await diagnostics(peer, rule)
    assert await lenses(peer, rule)
    assert not sent(peer, "window/showMessage")

    await hit(client, task)
    await miss(client, task)
    assert "Fix login" in (await peer.notification("window/showMessage"))["message"]


async def test_a_title_stays_text(peer: StdioPeer, client: Client, workspace: Path, rule: str) -> None:
    await miss(client, await open_task(client, workspace, HOSTILE_TITLE))
    write_rule(workspace, "A rule.")
    assert await diagnostics(peer, rule)
    [lens] = await lenses(peer, rule)
    for text in lens["command"]["title"], (await peer.notification("window/showMessage"))["message"]:
        assert "command:quit" in text
        assert not re.search(r"\]\(|[<*\n\x1b\u202e]|\$\(", text)


async def test_own_ui_keeps_only_diagnostics_and_a_host_gets_nothing(
    start_peer: StartPeer, client: Client, workspace: Path, rule: str
) -> None:
    own_ui, host = await asyncio.gather(start_peer(), start_peer())
    for peer, options in (own_ui, {"promptfreeze": {"ownUi": True}}), (host, {"editorFeatures": False}):
        result = await peer.initialize(workspace, capabilities=FULL_CLIENT, initializationOptions=options)
        offered = result["capabilities"]
        assert not {"codeLensProvider", "codeActionProvider"} & offered.keys()
        assert offered["executeCommandProvider"]["commands"] == []
        assert offered["textDocumentSync"]["change"] == 0

    await miss(client, await open_task(client, workspace))
    write_rule(workspace, "A rule.")
    assert await diagnostics(own_ui, rule)
    for peer in own_ui, host:
        await peer.call("promptfreeze/daemonStatus")
        assert all(message["method"].startswith("promptfreeze/") for message in peer.unread)


async def test_an_observed_task_has_a_diagnostic_and_no_refresh(
    peer: StdioPeer, client: Client, workspace: Path, rule: str
) -> None:
    write_rule(workspace, "A rule.")
    task = await observe_outdated_agent(client, workspace)
    assert await diagnostics(peer, rule)
    assert (await lenses(peer, rule), await actions(peer, rule)) == ([], [])
    response = await peer.request(
        "workspace/executeCommand", {"command": REFRESH, "arguments": [task.task_id]}
    )
    assert response["error"]["data"]["reason"] == "task_observed"
