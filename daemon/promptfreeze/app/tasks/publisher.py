"""Each task as clients see it, and telling them when that changes."""

import logging
import time
from collections.abc import Callable
from typing import Protocol

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.background import Background, Pacer
from promptfreeze.app.cache.keep_warm import KeepWarm
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.config import UserConfig
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core import task_view
from promptfreeze.core.prompt.freshness import UNKNOWN
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.methods import CACHE_HEALTH_CHANGED, FRESHNESS_CHANGED, TASKS_CHANGED
from promptfreeze_protocol.models.base import JsonObject, Model
from promptfreeze_protocol.models.tasks import (
    BuildReason,
    CacheHealthChanged,
    Freshness,
    FreshnessChanged,
    Problem,
    SnapshotInfo,
    Task,
    TasksChanged,
)

from .freshness import FreshnessChecker

logger = logging.getLogger(__name__)

# Freshness and health have their own notifications, and the view follows from the rest.
_ANNOUNCED = ("title", "closed", "parent_task_id", "route", "snapshot", "problems", "cost", "keep_warm")


class Listener(Protocol):
    def hears(self, task: TaskRecord) -> bool: ...
    def uses(self, task_id: str) -> bool: ...
    def let_go(self, task_id: str) -> None: ...
    def notify(self, method: str, params: JsonObject) -> None: ...


TaskStatus = tuple[Route | None, Freshness, BuildReason | None, list[Problem]]
"""A task's route, freshness, due rebuild and problems."""


class Publisher:
    def __init__(
        self,
        tasks: TaskStore,
        assessor: FreshnessChecker,
        workspaces: Workspaces,
        config: UserConfig,
        ledger: Ledger,
        keep_warm: KeepWarm,
        background: Background,
    ) -> None:
        self.listeners: set[Listener] = set()
        self.standing: dict[str, Callable[[TaskRecord], TaskStatus]] = {"managed": self._managed_standing}
        """How each kind of task is assessed."""
        self._tasks = tasks
        self._assessor = assessor
        self._workspaces = workspaces
        self._config = config
        self._ledger = ledger
        self._keep_warm = keep_warm
        self._background = background
        self._published: dict[str, dict[str, Task]] = {}
        self._dirty: dict[str, None] = {}
        self._publishing = False

    def describe(self, task: TaskRecord) -> Task:
        workspace = self._workspaces.get(task.workspace)
        try:
            route, freshness, due, problems = self.standing[task.kind](task)
        except Refusal as refusal:
            route, freshness, due = None, UNKNOWN, None
            problems = [Problem(uri=self._config.path.as_uri(), message=refusal.message)]
        info = route.info() if route else None
        health, cost = self._ledger.health(task.id, route), self._ledger.cost(task.id)
        keep_warm, snapshot = self._keep_warm.status(task.id), task.snapshot
        return Task(
            task_id=task.id,
            thread_id=task.root_thread_id,
            kind=task.kind,
            workspace=workspace.uri,
            title=task.title,
            parent_task_id=task.parent_id,
            closed=task.closed,
            created_at=task.created_at,
            updated_at=self._tasks.updated_at(task.id),
            route=info,
            actions=task_view.actions(task, keep_warm),
            snapshot=SnapshotInfo(
                hash=snapshot.hash, reason=snapshot.reason, built_at=snapshot.built_at, due=due
            ),
            freshness=freshness,
            health=health,
            problems=[*self._config.problems, *workspace.problems, *problems],
            cost=cost,
            keep_warm=keep_warm,
            view=task_view.describe(task, info, freshness, due, health, cost, keep_warm),
        )

    def try_describe(self, task: TaskRecord) -> Task | None:
        with self._tasks.sparing_others(task.id):
            return self.describe(task)
        return None

    def changed(self, task_id: str) -> None:
        """Publish the task soon. Its parents' cost includes its own."""
        while task_id not in self._dirty and (task := self._tasks.readable(task_id)):
            self._dirty[task_id] = None
            task_id = task.parent_id or task_id
        if not self._publishing:
            self._publishing = True
            self._background.start(self._publish_dirty())

    def workspace_changed(self, root: str) -> None:
        if root in self._workspaces.watched:
            for listed in self._tasks.listed(root):
                self.changed(listed.id)

    def publish(self, task: TaskRecord, value: Task) -> None:
        """Tell the task's listeners at once of whatever is new."""
        if self._announce(task, value):
            self._send(task, TASKS_CHANGED, TasksChanged(workspace=value.workspace))

    def removed(self, task: TaskRecord) -> None:
        self._published.get(task.workspace, {}).pop(task.id, None)
        self._send(task, TASKS_CHANGED, TasksChanged(workspace=self._workspaces.get(task.workspace).uri))

    def forget_unwatched(self) -> None:
        for root in self._published.keys() - self._workspaces.watched.keys():
            for task_id in self._published.pop(root):
                self._assessor.forget(task_id)

    def _managed_standing(self, task: TaskRecord) -> TaskStatus:
        assessment = self._assessor.assess(task)
        return assessment.current.route, assessment.freshness, assessment.due, assessment.skipped

    async def _publish_dirty(self) -> None:
        started, pacer, count = time.perf_counter(), Pacer(), 0
        to_tell: dict[tuple[Listener, str], None] = {}
        try:
            while self._dirty:
                del self._dirty[task_id := next(iter(self._dirty))]
                task = self._tasks.readable(task_id)
                if task and not task.closed and task.workspace in self._workspaces.watched:
                    value, count = self.try_describe(task), count + 1
                    if value and self._announce(task, value):
                        to_tell |= {
                            (each, value.workspace): None for each in self.listeners if each.hears(task)
                        }
                await pacer.breathe()
        finally:
            self._publishing = False
        for listener, workspace in to_tell:
            listener.notify(TASKS_CHANGED, TasksChanged(workspace=workspace).to_wire())
        logger.debug(
            "[PromptFreshnessPerf] %d tasks in %.1f ms", count, (time.perf_counter() - started) * 1000
        )

    def _announce(self, task: TaskRecord, value: Task) -> bool:
        """Send the task's own notifications, and say whether `tasksChanged` is due as well."""
        if task.workspace not in self._workspaces.watched:
            return False
        published = self._published.setdefault(task.workspace, {})
        before, published[task.id] = published.get(task.id), value
        if before is None:
            return True
        if before.freshness != value.freshness and not task.closed:
            self._send(task, FRESHNESS_CHANGED, FreshnessChanged(task_id=task.id, freshness=value.freshness))
        if before.health != value.health:
            self._send(task, CACHE_HEALTH_CHANGED, CacheHealthChanged(task_id=task.id, health=value.health))
        return before.view.subtitle != value.view.subtitle or any(
            getattr(before, name) != getattr(value, name) for name in _ANNOUNCED
        )

    def _send(self, task: TaskRecord, method: str, params: Model) -> None:
        wire = params.to_wire()
        for listener in [each for each in self.listeners if each.hears(task)]:
            listener.notify(method, wire)
