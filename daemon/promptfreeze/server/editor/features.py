"""The standard LSP features, through which an editor with no custom code shows a task's state."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import CACHE_HEALTH_CHANGED, TASK_UPDATED, TASKS_CHANGED, Methods
from promptfreeze_protocol.models.tasks import RefreshPreview, Strategy, Task

from .marks import (
    REFRESH_COMMAND,
    TOP_OF_FILE,
    Mark,
    marked_path,
    marks_by_file,
    plain,
    real_path,
    task_name,
    uri_under,
)

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_UPDATES = 0.25
_MAX_LENSES = 3
"""The code action lists every task."""


class EditorFeatures:
    """One connection's diagnostics, lenses, actions and messages."""

    def __init__(self, server: LanguageServer, session: Methods) -> None:
        self._server = server
        self._session = session
        self._active = False
        self._own_ui = False
        self._tasks: dict[str, Task] = {}
        self._updates: dict[str, dict[str, Any] | None] = {}
        self._must_list = True
        self._marks: dict[Path, Mark] = {}
        self._published: dict[Path, tuple[list[str], lsp.Diagnostic]] = {}
        self._warning_shown: dict[str, bool] = {}
        """By id, the tasks that are in a health warning."""
        self._outdated = False
        self._updating: asyncio.Task[None] | None = None
        server.feature(lsp.INITIALIZE)(lambda params: self._initialize(params))

    def on_notification(self, method: str, params: dict[str, Any]) -> None:
        if method == TASK_UPDATED:
            self._updates[params["taskId"]] = params.get("task")
            self._update_soon()
        elif method == TASKS_CHANGED and self._must_list:
            self._update_soon()
        elif method == CACHE_HEALTH_CHANGED:
            if params["health"]["status"] == "warning":
                self._warning_shown.setdefault(params["taskId"], False)
            else:
                self._warning_shown.pop(params["taskId"], None)

    def close(self) -> None:
        self._active = False
        if self._updating:
            self._updating.cancel()

    def _initialize(self, params: lsp.InitializeParams) -> None:
        options = params.initialization_options if isinstance(params.initialization_options, dict) else {}
        ours = options.get("promptfreeze")
        self._own_ui = isinstance(ours, dict) and ours.get("ownUi") is True
        self._active = options.get("editorFeatures") is not False
        if not self._active:
            return
        # pygls sets attributes on a handler, which a bound method does not allow.
        feature = self._server.feature
        feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(lambda _: self._folders_changed())
        feature(lsp.TEXT_DOCUMENT_DID_OPEN)(lambda params: self._opened(params.text_document.uri))
        if self._own_ui:
            return

        @feature(lsp.TEXT_DOCUMENT_CODE_LENS)
        async def lenses(params: lsp.CodeLensParams) -> list[lsp.CodeLens]:
            return await self._lenses(params.text_document.uri)

        @feature(lsp.TEXT_DOCUMENT_CODE_ACTION)
        async def actions(params: lsp.CodeActionParams) -> list[lsp.Command] | list[lsp.CodeAction]:
            return await self._actions(params)

        @self._server.command(REFRESH_COMMAND)
        async def refresh(*arguments: Any) -> None:
            await self._refresh(arguments)

    def _supports(self, capability: str) -> bool:
        value: object = self._server.client_capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return bool(value)

    def _folders(self) -> dict[Path, str]:
        uris = [folder.uri for folder in self._server.workspace.folders.values()]
        return {path: uri for uri in uris if (path := real_path(uri))}

    def _folders_changed(self) -> None:
        self._must_list = True
        self._update_soon()

    def _update_soon(self) -> None:
        self._outdated = True
        if self._active and (self._updating is None or self._updating.done()):
            self._updating = asyncio.create_task(self._update_while_outdated())

    async def _update_while_outdated(self) -> None:
        while self._outdated:
            self._outdated = False
            started = time.monotonic()
            try:
                await self._update()
            except Exception:
                log.exception("An editor's diagnostics could not be updated")
            # With very many tasks an update is slow, and must not take the daemon from its hosts.
            await asyncio.sleep(max(_SECONDS_BETWEEN_UPDATES, 4 * (time.monotonic() - started)))

    async def _current_tasks(self) -> list[Task]:
        """Most recently used first. An update that arrives during a listing waits for the next round."""
        updates, self._updates = self._updates, {}
        if self._must_list:
            self._must_list, self._tasks = False, {}
            for folder in self._folders():
                try:
                    listed = await self._session.list_tasks(
                        workspace=folder.as_uri(), include_closed=False, follow=True, subfolders=True
                    )
                    self._tasks |= {task.task_id: task for task in listed.tasks}
                except Refusal:  # such as a folder that is gone
                    self._must_list = True
        else:
            for task_id, wire in updates.items():
                self._tasks.pop(task_id, None)
                if wire and not wire["closed"]:
                    self._tasks[task_id] = Task.model_validate(wire)
        return sorted(self._tasks.values(), key=lambda task: -task.updated_at)

    async def _update(self) -> None:
        tasks = await self._current_tasks()
        commands = self._commands_by_file()
        self._marks = marks_by_file(tasks)
        self._publish()
        if self._own_ui:
            return
        if commands != self._commands_by_file() and self._supports("workspace.code_lens.refresh_support"):
            self._server.workspace_code_lens_refresh(None)
        for task in tasks:
            if task.view.banner.severity == "warning" and self._warning_shown.get(task.task_id) is False:
                self._warning_shown[task.task_id] = True
                banner = task.view.banner
                heading = f"{task_name(task)}: {banner.title.removesuffix('.')}."
                message = plain(heading, banner.detail, banner.remedy, banner.more)
                self._server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Warning, message))

    def _commands_by_file(self) -> dict[Path, list[lsp.Command]]:
        return {path: found for path, mark in self._marks.items() if (found := mark.refresh_commands())}

    def _publish(self, again: Path | None = None) -> None:
        """Send what changed. A file that is open gets its diagnostic under the URI that opened it."""
        opened: dict[Path | None, list[str]] = {}
        for document in self._server.workspace.text_documents.values():
            opened.setdefault(marked_path(self._marks, document.uri), []).append(document.uri)
        folders = self._folders()
        wanted = {
            path: (opened.get(path) or [uri_under(folders, path)], mark.diagnostic())
            for path, mark in self._marks.items()
        }
        send = self._server.text_document_publish_diagnostics
        # Clear first: to the client, the old and the new URI may be the same file.
        for path, (uris, _) in self._published.items():
            for uri in uris:
                if path not in wanted or uri not in wanted[path][0]:
                    send(lsp.PublishDiagnosticsParams(uri, []))
        for path, (uris, diagnostic) in wanted.items():
            if path == again or self._published.get(path) != (uris, diagnostic):
                for uri in uris:
                    send(lsp.PublishDiagnosticsParams(uri, [diagnostic]))
        self._published = wanted

    def _opened(self, uri: str) -> None:
        # Some clients drop the diagnostics of a file that is not open.
        if path := marked_path(self._marks, uri):
            self._publish(again=path)

    def _mark(self, uri: str) -> Mark:
        path = marked_path(self._marks, uri)
        return self._marks[path] if path else Mark()

    async def _priced(self, commands: list[lsp.Command]) -> list[lsp.Command]:
        """A client that cannot be asked rebuilds at once, so it gets the price in the title."""
        if self._supports("window.show_message"):
            return commands
        # Editors ask at each move of the cursor, and a preview for each of 200 tasks takes seconds.
        for command in commands[_MAX_LENSES:]:
            command.title = f"{command.title}. It rebuilds at once, which may cost a cache miss."
        for command in commands[:_MAX_LENSES]:
            assert command.arguments
            with suppress(Refusal):  # such as a task that has just closed
                preview = await self._session.preview_refresh(
                    task_id=str(command.arguments[0]), strategy="rebuild"
                )
                details = (offer.detail for offer in preview.strategies if offer.strategy == "rebuild")
                command.title = f"{command.title}. {plain(*details)}"
        return commands

    async def _lenses(self, uri: str) -> list[lsp.CodeLens]:
        commands = await self._priced(self._mark(uri).refresh_commands()[:_MAX_LENSES])
        return [lsp.CodeLens(TOP_OF_FILE, command) for command in commands]

    async def _actions(self, params: lsp.CodeActionParams) -> list[lsp.Command] | list[lsp.CodeAction]:
        kind = lsp.CodeActionKind.QuickFix
        if params.context.only and kind not in params.context.only:
            return []
        mark = self._mark(params.text_document.uri)
        commands = await self._priced(mark.refresh_commands())
        if not self._supports("text_document.code_action.code_action_literal_support"):
            return commands
        return [
            lsp.CodeAction(command.title, kind=kind, diagnostics=[mark.diagnostic()], command=command)
            for command in commands
        ]

    async def _refresh(self, arguments: tuple[Any, ...]) -> None:
        match arguments:
            case (str(task_id),) if 0 < len(task_id) <= 200:
                task = await self._session.get_task(task_id=task_id)
            case _:
                raise Refusal(Reason.INVALID_PARAMS, f"{REFRESH_COMMAND} takes one argument: a task's id.")
        if not (self._supports("window.show_message") and "refresh" in task.actions):
            await self._session.refresh_prompt(task_id=task_id)
            return
        news = None
        while True:
            preview = await self._session.preview_refresh(task_id=task_id)
            try:
                if strategy := await self._ask_strategy(task, preview, news):
                    await self._session.refresh_prompt(
                        task_id=task_id, strategy=strategy, preview_id=preview.preview_id
                    )
                return
            except Refusal as refusal:
                if refusal.reason != Reason.PREVIEW_OUTDATED:
                    raise
                news = refusal.message

    async def _ask_strategy(self, task: Task, preview: RefreshPreview, news: str | None) -> Strategy | None:
        offers = {plain(offer.label): offer for offer in preview.strategies if offer.available}
        changes = (f"{summary}." for summary in preview.summaries)
        prices = (f"{label}: {offer.detail}" for label, offer in offers.items())
        question = lsp.ShowMessageRequestParams(
            lsp.MessageType.Info,
            plain(news, f"{task_name(task)}:", *changes, task.view.button.confirmation, *prices),
            [lsp.MessageActionItem(label) for label in offers],
        )
        try:
            answer = await self._server.window_show_message_request_async(question)
        except JsonRpcException:  # LSP4IJ cancels a question that the user dismisses
            return None
        chosen = offers.get(answer.title) if answer else None
        return chosen.strategy if chosen else None
