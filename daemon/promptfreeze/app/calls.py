"""One call in progress: its place in its client's order, and its result for a repeat."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from attrs import Factory, define

from promptfreeze.adapters.store.commands import CommandStore, key_of
from promptfreeze.adapters.store.database import Database
from promptfreeze_protocol.methods import Methods
from promptfreeze_protocol.models.base import Command, JsonObject, Model, Params

from .clients import ConnectedClient

R = TypeVar("R", bound=Model)
_REPEATABLE = {Methods.get_prompt.name, Methods.prepare_request.name, Methods.acknowledge_request.name}


@define
class Commands:
    """The calls that have a `commandId`, running or done, of all clients."""

    db: Database
    store: CommandStore
    clock: Callable[[], float]
    running: dict[str, "Call"] = Factory(dict)


class Call:
    """A handler awaits what it needs, and then makes its change in `commit`."""

    def __init__(
        self, commands: Commands, client: ConnectedClient, turn: asyncio.Lock, method: str, params: Params
    ) -> None:
        self.client = client
        self._commands = commands
        self._turn = turn
        self._method = method
        needs_id = method not in _REPEATABLE
        self._command = params if needs_id and isinstance(params, Command) and params.command_id else None
        self._key = key_of(self._command) if self._command else None
        self._has_turn = True
        self._moved_on = asyncio.Event()

    async def earlier_result(self) -> JsonObject | None:
        """A repeat waits for its first call, which may still be running for a connection that was lost."""
        if self._command is None or self._key is None:
            return None
        while (first := self._commands.running.setdefault(self._key, self)) is not self:
            if not first._has_turn:
                self.step_aside()
            await first._moved_on.wait()
        return self._commands.store.earlier_result(self._method, self._command)

    def finish(self) -> None:
        if self._key and self._commands.running.get(self._key) is self:
            del self._commands.running[self._key]
        self.step_aside()

    def commit(self, task_id: str | None, change: Callable[[], R]) -> R:
        """One transaction holds the change and, for a `commandId`, its result."""
        with self._commands.db.transaction():
            result = change()
            self.remember(task_id, result)
        return result

    def remember(self, task_id: str | None, result: Model) -> None:
        if self._command:
            commands = self._commands
            commands.store.save(self._method, self._command, task_id, result.to_wire(), commands.clock())

    def step_aside(self) -> None:
        """Let the client's later calls run while this one waits."""
        if self._has_turn:
            self._has_turn = False
            self._turn.release()
        self._moved_on.set()
        self._moved_on.clear()
