"""Carries out one client's calls, in the order in which it sent them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from attrs import define, field

from promptfreeze.adapters.network import Network
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.methods import Method, Methods
from promptfreeze_protocol.models.base import Model, Params
from promptfreeze_protocol.models.tasks import Task

from .cache.keep_warm import CacheWarmer
from .calls import Call, Commands, R
from .clients import ConnectedClient
from .tasks.publisher import Publisher
from .uris import workspace_root


class Steps:
    """A method's handler, and what must be done before it runs."""

    def __init__(
        self, handler: Callable[[Call, Any], Awaitable[Model]], *needs: Callable[[Any], Awaitable[None]]
    ) -> None:
        self.handler = handler
        self.needs = needs


@define(eq=False)
class Session(Methods):
    _client: ConnectedClient
    _table: Mapping[Method[..., Any], Steps]
    _commands: Commands
    _publisher: Publisher
    _keep_warm: CacheWarmer
    _turn: asyncio.Lock = field(init=False, factory=asyncio.Lock)

    async def call(self, method: Method[..., R], params: Params) -> R:
        await self._turn.acquire()
        call = Call(self._commands, self._client, self._turn, method.name, params)
        try:
            if (earlier := await call.earlier_result()) is not None:
                return self._replayed(method.result.model_validate(earlier))
            steps = self._table[method]
            for need in steps.needs:
                await need(params)
            result = await steps.handler(call, params)
        finally:
            call.finish()
        assert isinstance(result, method.result)
        return result

    async def set_folders(self, uris: list[str]) -> None:
        folders = set()
        for uri in uris:
            # An editor may also have virtual folders open.
            with suppress(Refusal):
                folders.add(workspace_root(uri))
        async with self._turn:
            for root in self._client.set_folders(folders) if self._client.is_connected else ():
                await self._publisher.introduce(self._client, root)

    def use_network(self, variables: Mapping[str, str]) -> None:
        self._client.network = Network(variables)

    def close(self) -> None:
        self._publisher.clients.discard(self._client)
        self._client.disconnect()
        self._keep_warm.disarm_owner(self._client)

    def _replayed(self, result: R) -> R:
        """A client that repeats `openTask` on a new connection must hear about the task there."""
        if isinstance(result, Task):
            self._publisher.subscribe(self._client, result.task_id)
        return result
