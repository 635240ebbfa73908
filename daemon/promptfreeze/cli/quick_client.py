"""The client of the commands that only ask the daemon.

asyncio and the wire models take several times longer to load than such a command takes to run. So this
client blocks, and leaves validation to the daemon. To a type checker, its results are still the models.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import click

from promptfreeze_protocol.blocking import BlockingClient

from .choose import find_task, find_tasks

if TYPE_CHECKING:
    from promptfreeze_protocol.models.base import JsonObject
    from promptfreeze_protocol.models.tasks import Task

P = ParamSpec("P")


class QuickClient(BlockingClient):
    if not TYPE_CHECKING:

        def __getattr__(self, method):
            def call(**fields):
                params = {_camel(name): value for name, value in fields.items() if value is not None}
                return _as_model(self.request(_camel(method), params))

            return call

    def choose_task(self, workspace: Path | None, task_id: str | None, *, or_closed: bool = False) -> Task:
        task: Task = _as_model(find_task(self.request, workspace, task_id, or_closed=or_closed))
        return task

    def workspace_tasks(self, given: Path | None, limit: int | None = None) -> tuple[Path, list[Task]]:
        folder, tasks = find_tasks(self.request, given, limit)
        return folder, _as_model(tasks)


def with_quick_client(command: Callable[Concatenate[QuickClient, P], int | None]) -> Callable[P, None]:
    """Make a click callback of `def command(client, ...)`. What the command returns is the exit code."""

    @functools.wraps(command)
    def callback(*args: P.args, **options: P.kwargs) -> None:
        with QuickClient.connect() as client:
            click.get_current_context().exit(command(client, *args, **options) or 0)

    return callback


class _Fields:
    """A JSON object, read by its model's field names. The wire leaves out a field that is None."""

    def __init__(self, wire: JsonObject) -> None:
        self._wire = wire

    def __getattr__(self, name: str) -> Any:
        return _as_model(self._wire.get(_camel(name)))

    def to_wire(self) -> JsonObject:
        return self._wire


def _as_model(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_model(each) for each in value]
    return _Fields(value) if isinstance(value, dict) else value


@functools.cache
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
