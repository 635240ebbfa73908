"""Each task as clients see it, and telling them when that changes."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from attrs import define, field
from cachetools import LRUCache

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.background import Background, Pacer
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.clients import ConnectedClient
from promptfreeze.app.config import UserConfig
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core import task_view
from promptfreeze.core.cache_view import describe_cache
from promptfreeze.core.prompt.freshness import UNKNOWN
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import CACHE_HEALTH_CHANGED, FRESHNESS_CHANGED, TASK_UPDATED, TASKS_CHANGED
from promptfreeze_protocol.models.base import Model
from promptfreeze_protocol.models.tasks import (
    CacheHealthChanged,
    FreshnessChanged,
    Problem,
    SnapshotInfo,
    Task,
    TasksChanged,
    TaskUpdated,
)

from .freshness import FreshnessChecker, TaskStatus

logger = logging.getLogger(__name__)

# Freshness and health have their own notifications, and the view follows from the rest.
_ANNOUNCED = (
    "title",
    "closed",
    "parent_task_id",
    "route",
    "snapshot",
    "frozen",
    "problems",
    "cost",
    "keep_warm",
)
# A timer stands still while the machine sleeps, so a long one would be late.
_LONGEST_TIMER_SECONDS = 30


@define
class Publisher:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _config: UserConfig
    _ledger: Ledger
    _workspaces: Workspaces
    _keep_warm: CacheWarmer
    _freshness: FreshnessChecker
    _background: Background
    _status_by_kind: Mapping[str, Callable[[TaskRecord], TaskStatus]]
    clients: set[ConnectedClient]
    _published: dict[str, dict[str, Task]] = field(init=False, factory=dict)
    _dirty: dict[str, None] = field(init=False, factory=dict)
    _edited: set[str] = field(init=False, factory=set)
    """Their files changed. A second edit to one file alters the diff, but no field of the task."""
    _expiry_timers: dict[str, asyncio.TimerHandle] = field(init=False, factory=dict)
    _used_builds: LRUCache[str, float] = field(init=False, factory=lambda: LRUCache(1024))
    """By task, when the snapshot was built that is known to have a request. It saves a query."""
    _publishing: bool = field(init=False, default=False)

    def __attrs_post_init__(self) -> None:
        self._config.changed.connect(self._config_changed)
        self._workspaces.changed.connect(self._workspace_changed)
        self._workspaces.unwatched.connect(self._forget_workspace)
        self._keep_warm.pinged.connect(self._publish_soon)

    def describe(self, task: TaskRecord) -> Task:
        workspace = self._workspaces.get(task.workspace)
        try:
            route, freshness, due, problems = self._status_by_kind[task.kind](task)
        except Refusal as refusal:
            route, freshness, due = None, UNKNOWN, None
            problems = [self._problem(refusal, workspace.uri)]
        info = route.info() if route else None
        health, cost = self._ledger.health(task.id, route), self._ledger.cost(task.id)
        keep_warm, snapshot = self._keep_warm.status(task.id), task.snapshot
        cache = describe_cache(task.id, health, self._clock(), is_rebuilt=self._is_rebuilt(task, route))
        if cache.warm_until and not task.closed and task.workspace in self._workspaces.watched:
            self._publish_at(cache.warm_until, task.id)
        problems = [*self._config.problems, *workspace.problems, *problems]
        problem_rows = [task_view.problem_row(each, workspace.uri) for each in problems]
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
            actions=task_view.actions(task, freshness, keep_warm),
            snapshot=SnapshotInfo(
                hash=snapshot.hash, reason=snapshot.reason, built_at=snapshot.built_at, due=due
            ),
            frozen=task.frozen,
            freshness=freshness,
            health=health,
            problems=problems,
            cost=cost,
            keep_warm=keep_warm,
            view=task_view.describe(task, info, freshness, due, cache, health, cost, keep_warm, problem_rows),
        )

    def try_describe(self, task: TaskRecord) -> Task | None:
        with self._tasks.sparing_others(task.id):
            return self.describe(task)
        return None

    def announce(self, task_id: str) -> None:
        """Tell the task's clients what is new, if the current transaction commits."""
        self._db.after_commit(lambda: self._publish_soon(task_id))

    def published(self, task: TaskRecord) -> Task:
        """The task as a call's result. If the transaction commits, its clients hear before the caller."""
        value = self.describe(task)
        self._db.after_commit(lambda: self.publish(task, value))
        if task.parent_id:
            self.announce(task.parent_id)
        return value

    def subscribe(self, client: ConnectedClient, task_id: str) -> None:
        if task := self._tasks.find(task_id):
            client.follow(task)
            self._publish_soon(task_id)

    async def introduce(self, client: ConnectedClient, root: str) -> None:
        """Tell a client of the tasks in a folder that it has just opened."""
        with suppress(Refusal):
            await self._freshness.check_workspace(root)
        client.notify(TASKS_CHANGED, TasksChanged(workspace=self._workspaces.get(root).uri).to_wire())

    def publish_all(self) -> None:
        for root in list(self._workspaces.watched):
            self._workspace_changed(root)

    def publish(self, task: TaskRecord, value: Task) -> None:
        """Tell the task's clients at once of whatever is new."""
        if self._watch_subfolder(task):
            self._publish_soon(task.id)
        if self._notify_changes(task, value):
            self._send(task, TASKS_CHANGED, TasksChanged(workspace=value.workspace))

    def removed(self, task: TaskRecord) -> None:
        self._published.get(task.workspace, {}).pop(task.id, None)
        self._tasks.watched.discard(task.id)
        self._update_followers(task, None)
        self._send(task, TASKS_CHANGED, TasksChanged(workspace=self._workspaces.get(task.workspace).uri))

    def _problem(self, refusal: Refusal, workspace_uri: str) -> Problem:
        if refusal.reason == Reason.STORAGE_FAILED:
            return Problem(kind="store", uri=self._db.path.as_uri(), message=refusal.message)
        if refusal.reason == Reason.WORKSPACE_NOT_FOUND:
            return Problem(kind="workspace", uri=workspace_uri, message=refusal.message)
        return Problem(kind="config", uri=self._config.path.as_uri(), message=refusal.message)

    def _is_rebuilt(self, task: TaskRecord, route: Route | None) -> bool:
        """Whether the last rebuild gave up what its requests had cached, and none has been sent since."""
        snapshot = task.snapshot
        if snapshot.reason == "task_start" or self._used_builds.get(task.id) == snapshot.built_at:
            return False
        entries = [turn.entry for turn in self._ledger.store.last_turns(task.id)]
        prompt = (snapshot.hash, route.endpoint if route else None)
        if any(
            each.started_at > snapshot.built_at or (each.snapshot_hash, each.endpoint) == prompt
            for each in entries
        ):
            self._used_builds[task.id] = snapshot.built_at
            return False
        return bool(entries)

    def _publish_at(self, when: float, task_id: str) -> None:
        """Nothing else happens when a cache expires. Describing the task sets the next timer."""

        def publish() -> None:
            del self._expiry_timers[task_id]
            self._publish_soon(task_id)

        loop = asyncio.get_running_loop()
        due = loop.time() + min(when - self._clock(), _LONGEST_TIMER_SECONDS)
        if timer := self._expiry_timers.get(task_id):
            if timer.when() <= due:
                return
            timer.cancel()
        self._expiry_timers[task_id] = loop.call_at(due, publish)

    def _publish_soon(self, task_id: str) -> None:
        """Its parents follow, since their cost includes its own."""
        while task_id not in self._dirty and (task := self._tasks.readable(task_id)):
            self._dirty[task_id] = None
            self._watch_subfolder(task)
            task_id = task.parent_id or task_id
        self._start_publishing()

    def _start_publishing(self) -> None:
        if not self._publishing:
            self._publishing = True
            self._background.start(self._publish_dirty())

    def _workspace_changed(self, root: str) -> None:
        if root in self._workspaces.watched:
            task_ids = [listed.id for listed in self._tasks.listed(root)]
            self._edited.update(task_ids)
            # Not `_publish_soon`, which would read each one's record before another call could run.
            self._dirty.update(dict.fromkeys(task_ids))
            self._start_publishing()

    def _watch_subfolder(self, task: TaskRecord) -> bool:
        """Each client that follows a folder above it takes it on. Says whether any did."""
        return not task.closed and sum(each.watch_subfolder(task.workspace) for each in self.clients) > 0

    def _config_changed(self) -> None:
        for root in self._workspaces.watched:
            self._background.start(self._check_again(root))

    async def _check_again(self, root: str) -> None:
        await self._freshness.check_workspace(root)
        self._workspace_changed(root)

    def _forget_workspace(self, root: str) -> None:
        for task_id in self._published.pop(root, ()):
            self._tasks.watched.discard(task_id)
            self._freshness.forget(task_id)

    def _publishable(self, task_id: str) -> TaskRecord | None:
        task = self._tasks.readable(task_id)
        return task if task and not task.closed and task.workspace in self._workspaces.watched else None

    async def _publish_dirty(self) -> None:
        started, pacer, count = time.perf_counter(), Pacer(), 0
        to_tell: dict[tuple[ConnectedClient, str], None] = {}
        try:
            await asyncio.sleep(0)  # The answer to the call that made the change goes first.
            while self._dirty:
                del self._dirty[task_id := next(iter(self._dirty))]
                if task := self._publishable(task_id):
                    with suppress(Refusal):  # `describe` shows it as a problem.
                        await self._freshness.load(task)
                if task := self._publishable(task_id):
                    value, count = self.try_describe(task), count + 1
                    if value and self._notify_changes(task, value):
                        to_tell |= {
                            (each, value.workspace): None for each in self.clients if each.hears(task)
                        }
                await pacer.let_others_run()
        finally:
            self._publishing = False
        for client, workspace in to_tell:
            client.notify(TASKS_CHANGED, TasksChanged(workspace=workspace).to_wire())
        logger.debug(
            "[PromptFreshnessPerf] %d tasks in %.1f ms", count, (time.perf_counter() - started) * 1000
        )

    def _notify_changes(self, task: TaskRecord, value: Task) -> bool:
        """Send the task's own notifications, and say whether `tasksChanged` is due as well."""
        if task.workspace not in self._workspaces.watched:
            return False
        published = self._published.setdefault(task.workspace, {})
        before, published[task.id] = published.get(task.id), value
        if task.closed:
            self._tasks.watched.discard(task.id)
        else:
            self._tasks.watched.add(task.id)
        has_new_diff = task.id in self._edited and value.freshness.changes
        self._edited.discard(task.id)
        if before != value or has_new_diff:
            self._update_followers(task, value)
        if before is None:
            return True
        if before.freshness != value.freshness and not task.closed:
            self._send(task, FRESHNESS_CHANGED, FreshnessChanged(task_id=task.id, freshness=value.freshness))
        if before.health != value.health:
            self._send(task, CACHE_HEALTH_CHANGED, CacheHealthChanged(task_id=task.id, health=value.health))
        has_expired = before.health == value.health and before.view.banner != value.view.banner
        return (
            has_expired
            or before.view.subtitle != value.view.subtitle
            or any(getattr(before, name) != getattr(value, name) for name in _ANNOUNCED)
        )

    def _update_followers(self, task: TaskRecord, value: Task | None) -> None:
        if followers := [each for each in self.clients if each.wants_updates(task)]:
            wire = TaskUpdated(task_id=task.id, task=value).to_wire()
            for client in followers:
                client.notify(TASK_UPDATED, wire)

    def _send(self, task: TaskRecord, method: str, params: Model) -> None:
        wire = params.to_wire()
        for client in [each for each in self.clients if each.hears(task)]:
            client.notify(method, wire)
