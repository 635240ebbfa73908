"""One connected client: what it hears about, and how its calls are carried out."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from promptfreeze.adapters.store.commands import key_of
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.methods import TASKS_CHANGED, Method, Methods
from promptfreeze_protocol.models.base import Command, JsonObject, Model, Params
from promptfreeze_protocol.models.tasks import TasksChanged

from .state import State
from .uris import workspace_root

R = TypeVar("R", bound=Model)
Handler = Callable[["Call", Any], Awaitable[Model]]
_REPEATABLE = {Methods.get_prompt.name, Methods.prepare_request.name, Methods.acknowledge_request.name}


class Call:
    """One call in progress. A use case awaits what it needs, and then makes its change in `commit`."""

    def __init__(self, state: State, session: "Session", method: str, params: Params) -> None:
        self.session = session
        self._state = state
        self._method = method
        needs_id = method not in _REPEATABLE
        self._command = params if needs_id and isinstance(params, Command) and params.command_id else None
        self._key = key_of(self._command) if self._command else None
        self._has_turn = True
        self._moved_on = asyncio.Event()

    async def earlier_result(self, running: dict[str, "Call"]) -> JsonObject | None:
        """A repeat waits for its first call, which may still be running for a connection that was lost."""
        if self._command is None or self._key is None:
            return None
        while (first := running.setdefault(self._key, self)) is not self:
            if not first._has_turn:
                self.step_aside()
            await first._moved_on.wait()
        return self._state.commands.earlier_result(self._method, self._command)

    def finish(self, running: dict[str, "Call"]) -> None:
        if self._key and running.get(self._key) is self:
            del running[self._key]
        self.step_aside()

    def commit(self, task_id: str | None, change: Callable[[], R]) -> R:
        """One transaction holds the change and, for a `commandId`, its result."""
        with self._state.db.transaction():
            result = change()
            self.remember(task_id, result)
        return result

    def remember(self, task_id: str | None, result: Model) -> None:
        if self._command:
            state = self._state
            state.commands.save(self._method, self._command, task_id, result.to_wire(), state.clock())

    def step_aside(self) -> None:
        """Let the client's later calls run while this one waits."""
        if self._has_turn:
            self._has_turn = False
            self.session.turn.release()
        self._moved_on.set()
        self._moved_on.clear()


class Session(Methods):
    def __init__(
        self,
        state: State,
        handlers: Mapping[Method[..., Any], Handler],
        running: dict[str, Call],
        notify: Callable[[str, JsonObject], None],
    ) -> None:
        self.turn = asyncio.Lock()
        """Calls take effect in the order in which they were sent."""
        self.opened: set[str] = set()
        self.pinged_threads: set[str] = set()
        self._state = state
        self._handlers = handlers
        self._running = running
        self._notify = notify
        self._folders: set[str] = set()
        self._used: dict[str, str] = {}
        self.is_open = True
        state.board.listeners.add(self)

    async def call(self, method: Method[..., R], params: Params) -> R:
        await self.turn.acquire()
        call = Call(self._state, self, method.name, params)
        try:
            if (earlier := await call.earlier_result(self._running)) is not None:
                return self._replayed(method.result.model_validate(earlier), earlier)
            result = await self._handlers[method](call, params)
        finally:
            call.finish(self._running)
        assert isinstance(result, method.result)
        return result

    def hears(self, task: TaskRecord) -> bool:
        return task.workspace in self._folders or task.id in self.opened

    def notify(self, method: str, params: JsonObject) -> None:
        self._notify(method, params)

    def use(self, task: TaskRecord) -> None:
        """Keep the task's workspace watched while this client stays."""
        if self.is_open and not task.closed and task.id not in self._used:
            self._used[task.id] = task.workspace
            self._state.workspaces.hold(task.workspace)

    def uses(self, task_id: str) -> bool:
        return task_id in self._used

    def let_go(self, task_id: str) -> None:
        if root := self._used.pop(task_id, None):
            self._release(root)

    async def set_folders(self, uris: list[str]) -> None:
        state, folders = self._state, set()
        for uri in uris:
            # An editor may also have virtual folders open.
            with suppress(Refusal):
                folders.add(workspace_root(uri))
        async with self.turn:
            added = self._replace_folders(folders) if self.is_open else set()
            for root in added:
                with suppress(Refusal):
                    await state.assessor.check_workspace(root)
                self.notify(TASKS_CHANGED, TasksChanged(workspace=state.workspaces.get(root).uri).to_wire())

    def close(self) -> None:
        self.is_open = False
        self._state.board.listeners.discard(self)
        self._replace_folders(set())
        for task_id in list(self._used):
            self.let_go(task_id)
        for thread_id in self.pinged_threads:
            self._state.keep_warm.disarm(thread_id)

    def _replayed(self, result: R, wire: JsonObject) -> R:
        """A client that repeats `openTask` on a new connection must hear about the task there."""
        if "snapshot" in wire and (task := self._state.tasks.find(wire["taskId"])):
            self.opened.add(task.id)
            self.use(task)
            self._state.board.changed(task.id)
        return result

    def _replace_folders(self, folders: set[str]) -> set[str]:
        added, removed, self._folders = folders - self._folders, self._folders - folders, folders
        for root in added:
            self._state.workspaces.hold(root)
        for root in removed:
            self._release(root)
        return added

    def _release(self, root: str) -> None:
        self._state.workspaces.release(root)
        self._state.board.forget_unwatched()
