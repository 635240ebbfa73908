"""A workspace's open tasks, kept current through notifications, crashes and restarts of the daemon."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from promptfreeze.cli.choose import existing_folder, workspace_tasks
from promptfreeze_protocol import launcher
from promptfreeze_protocol.address import Address
from promptfreeze_protocol.agent_variables import own_agent_variables
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.history import History
from promptfreeze_protocol.models.tasks import PromptContents, Task, TaskUpdated

_FIRST_RETRY_SECONDS = 0.25
_SLOWEST_RETRY_SECONDS = 8
_STOPPED_RETRY_SECONDS = 2
# However fast notifications come, the view is updated at most this often.
_RELOAD_GAP_SECONDS = 0.05
_TASKS_SCOUTED = 50


class Feed:
    def __init__(self, workspace: Path, client: Client, selected_id: str | None) -> None:
        self.workspace = workspace
        self.client = client
        self.tasks: list[Task] = []
        """Newest first, so that a task keeps its place while others are used."""
        self.outage: str | None = None
        """Why the tasks may be out of date."""
        self.offers_import = False
        self._home = Home.from_environment()
        self._selected_id = selected_id
        self._contents: tuple[object, PromptContents] | None = None
        self._tasks_outdated = True
        self._is_listed = False
        self._wake = asyncio.Event()

    @classmethod
    async def open(cls, given: Path | None) -> Self:
        existing_folder(given)
        async with await Client.connect() as scout:
            workspace, tasks = await workspace_tasks(scout, given, limit=_TASKS_SCOUTED)
            client = await Client.connect([workspace])
        feed = cls(workspace, client, next((task.task_id for task in tasks if not task.closed), None))
        if feed._selected_id is None:
            await feed.open_task()
        if not any(task.cost.attempts for task in tasks):
            feed.offers_import = not (await client.get_history()).following
        return feed

    @property
    def selected(self) -> Task | None:
        chosen = (task for task in self.tasks if task.task_id == self._selected_id)
        return next(chosen, self.tasks[0] if self.tasks else None)

    @property
    def contents(self) -> PromptContents | None:
        """Of the selected task. Those of the one before stay until they are replaced, to avoid a flicker."""
        return self._contents[1] if self._contents else None

    def select(self, task: Task) -> None:
        self._selected_id = task.task_id
        self._wake.set()

    async def open_task(self) -> None:
        self.select(await self.client.open_task(workspace=self.workspace.as_uri()))
        self._tasks_outdated = True

    async def import_history(self) -> History:
        self.offers_import = False
        return await self.client.import_history(home=str(Path.home()), variables=own_agent_variables())

    async def follow(self, changed: Callable[[], None]) -> None:
        """Call `changed` after each update, until cancelled."""
        pause = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            async with self.client:
                await self._follow_connection(changed)
            # A daemon that keeps crashing is restarted ever more slowly.
            lasted = time.monotonic() - began > _SLOWEST_RETRY_SECONDS
            pause = _FIRST_RETRY_SECONDS if lasted else min(2 * pause, _SLOWEST_RETRY_SECONDS)
            await self._reconnect(changed, pause)

    async def _follow_connection(self, changed: Callable[[], None]) -> None:
        listening = asyncio.create_task(self._listen())
        self._tasks_outdated = True
        try:
            while not self.client.closed:
                self._wake.clear()
                try:
                    await self._reload()
                    self.outage = None
                except Refusal as refusal:
                    if refusal.reason == Reason.DAEMON_UNAVAILABLE:
                        return
                    self.outage = refusal.message
                changed()
                await asyncio.sleep(_RELOAD_GAP_SECONDS)
                await self._wake.wait()
        finally:
            listening.cancel()

    async def _listen(self) -> None:
        async for update in self.client.notifications():
            if not self._is_listed:  # an answer that is on its way may be older than this news
                self._tasks_outdated = True
                self._wake.set()
            elif isinstance(update, TaskUpdated):
                others = [task for task in self.tasks if task.task_id != update.task_id]
                self._keep([*others, update.task] if update.task and not update.task.closed else others)
                self._wake.set()
        self._wake.set()

    def _keep(self, tasks: list[Task]) -> None:
        self.tasks = sorted(tasks, key=lambda task: -task.created_at)

    async def _reload(self) -> None:
        if self._tasks_outdated:
            self._tasks_outdated = self._is_listed = False
            uri = self.workspace.as_uri()
            self._keep((await self.client.list_tasks(workspace=uri, include_closed=False, follow=True)).tasks)
            self._is_listed = True
        task = self.selected
        version = task and (task.task_id, task.snapshot, task.freshness)
        if self._contents and self._contents[0] == version:
            return
        contents = None
        if task and "show" in task.actions:
            with suppress(Refusal):  # It was deleted meanwhile, and a notification is on its way.
                contents = await self.client.inspect_prompt(task_id=task.task_id)
        self._contents = (version, contents) if contents else None

    async def _reconnect(self, changed: Callable[[], None], pause: float) -> None:
        """Restart a daemon that crashed. One that was stopped stays so, until someone else starts it."""
        outage = "Lost the daemon. Reconnecting."
        while True:
            if outage != self.outage:
                self.outage = outage
                changed()
            await asyncio.sleep(pause)
            # A daemon takes its address down as it stops. A crash leaves it behind.
            if Address.read(self._home) is None:
                outage = "The daemon was stopped. This view goes on once another command starts it."
                pause = _STOPPED_RETRY_SECONDS
                continue
            try:
                crashed = launcher.daemon_process(self._home) is None and bool(Address.read(self._home))
                self.client = await Client.connect([self.workspace], self._home, start=crashed)
                return
            except Refusal as refusal:
                outage = refusal.message if crashed else outage
                pause = min(2 * pause, _SLOWEST_RETRY_SECONDS)
