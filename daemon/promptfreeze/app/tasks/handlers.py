"""Opening, changing, listing, closing and deleting tasks."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from secrets import token_hex

from attrs import define, evolve

from promptfreeze.adapters.frozen_files import FrozenFiles
from promptfreeze.adapters.store.context_file import ContextFiles
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import Listed, TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.background import Pacer
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.clients import ConnectedClient
from promptfreeze.app.config import UserConfig
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.app.ids import new_id
from promptfreeze.app.request_states import RequestStates
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.uris import workspace_root
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.cache.keep_warm import DAY_SECONDS
from promptfreeze.core.prompt.effective_inputs import chosen_conventions, updated_inputs
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs
from promptfreeze_protocol.models.tasks import (
    ListTasksParams,
    OpenTaskParams,
    Purged,
    PurgeParams,
    Task,
    TaskCommand,
    TaskParams,
    Tasks,
    UpdateTaskParams,
)

from .access import managed_task, open_task
from .freshness import FreshnessChecker
from .moves import FolderMoves, is_gone
from .publisher import Publisher
from .snapshots import Snapshots

# A task's id names its folder.
_TASK_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


@define
class TaskHandlers:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _context_files: ContextFiles
    _frozen_files: FrozenFiles
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _workspaces: Workspaces
    _keep_warm: CacheWarmer
    _states: RequestStates
    _histories: HistoryCache
    _freshness: FreshnessChecker
    _publisher: Publisher
    _snapshots: Snapshots
    _moves: FolderMoves

    async def open(self, call: Call, params: OpenTaskParams) -> Task:
        root = workspace_root(params.workspace)
        task_id = token_hex(6) if params.task_id is None else _checked_id(params.task_id)
        self._workspaces.get(root).require_folder()
        self._moves.follow(root)
        existing = self._resumable(task_id, root)
        # Watching starts before the scan, so that no edit falls between the two.
        self._workspaces.hold(root)
        try:
            await self._check_with(root, existing.inputs if existing else Inputs(), params.inputs)
            return call.commit(task_id, partial(self._open, call.client, task_id, root, params))
        finally:
            self._workspaces.release(root)

    async def update(self, call: Call, params: UpdateTaskParams) -> Task:
        task = open_task(self._tasks, params.task_id)
        call.client.use(task)
        await self._check_with(task.workspace, task.inputs, params.inputs)

        def change() -> Task:
            return self._saved(self._updated(open_task(self._tasks, task.id), params.inputs, params.title))

        return call.commit(task.id, change)

    async def get(self, call: Call, params: TaskParams) -> Task:
        await self._freshness.check_task(self._tasks.get(params.task_id))
        task = self._tasks.get(params.task_id)
        self._publisher.publish(task, value := self._publisher.describe(task))
        return value

    async def list(self, call: Call, params: ListTasksParams) -> Tasks:
        call.client.follows_folders |= params.follow
        if params.follow and params.subfolders:
            call.client.follows_subfolders = True
            for root in self._tasks.workspaces_in_use():
                call.client.watch_subfolder(root)
        waiting = self._listed(params.workspace, params.include_closed, params.subfolders)
        tasks = Tasks(tasks=[])
        # A damaged task is left out, and the next one takes its place.
        while wanted := waiting[: None if params.limit is None else params.limit - len(tasks.tasks)]:
            waiting = waiting[len(wanted) :]
            tasks.tasks.extend(await self._described(wanted))
        return tasks

    async def close(self, call: Call, params: TaskCommand) -> Task:
        await self._wind_down(params.task_id)

        def change() -> Task:
            task = evolve(self._tasks.get(params.task_id), closed=True)
            value = self._saved(task)
            self._db.after_commit(partial(self._unload, task, self._threads.ids(task.id)))
            return value

        return call.commit(params.task_id, change)

    async def reopen(self, call: Call, params: TaskCommand) -> Task:
        await self._freshness.check_task(self._tasks.get(params.task_id))

        def change() -> Task:
            return self._saved(evolve(self._tasks.get(params.task_id), closed=False))

        return call.commit(params.task_id, change)

    async def delete(self, call: Call, params: TaskCommand) -> Task:
        await self._wind_down(params.task_id)

        with self._db.transaction():
            task = self._tasks.remains(params.task_id)
            deleted = self._publisher.describe(task)
            self._delete(task)
            # What is kept for a repeat of the call outlives the task, so it holds nothing of the user's.
            call.remember(None, _without_names(deleted))
        await self._db.log.empty()
        return deleted

    async def purge(self, call: Call, params: PurgeParams) -> Purged:
        pacer, purged = Pacer(), []
        cutoff = self._clock() - params.older_than_days * DAY_SECONDS
        confirmed = None if params.task_ids is None else set(params.task_ids)
        for listed in self._listed(params.workspace, closed=True):
            if confirmed is not None and listed.id not in confirmed:
                continue
            # Another client may have deleted it meanwhile.
            task = self._tasks.remains(listed.id) if self._tasks.exists(listed.id) else None
            if task and self._tasks.updated_at(task.id) <= cutoff and self._is_purgeable(task, params):
                purged.append(task.id)
                if not params.dry_run:
                    with self._db.transaction():
                        self._delete(task)
            await pacer.let_others_run()
        if not params.dry_run and params.workspace is None:
            self._erase_ownerless_prompts(cutoff)
        await self._db.log.empty()
        return call.commit(None, lambda: Purged(task_ids=purged))

    async def _described(self, listed: Sequence[Listed]) -> Sequence[Task]:
        pacer = Pacer()
        described: dict[str, Task] = {}
        for root in {each.workspace for each in listed}:
            task_ids = [each.id for each in listed if each.workspace == root]
            await self._freshness.check(root, task_ids)
            for task in filter(None, map(self._tasks.readable, task_ids)):
                if value := self._publisher.try_describe(task):
                    described[task.id] = value
                await pacer.let_others_run()
        return [described[each.id] for each in listed if each.id in described]

    def _listed(self, workspace: str | None, closed: bool, subfolders: bool = False) -> Sequence[Listed]:
        root = None if workspace is None else workspace_root(workspace)
        if root:
            self._moves.follow(root)
        return self._tasks.listed(root, closed=closed, subfolders=subfolders)

    def _resumable(self, task_id: str, root: str) -> TaskRecord | None:
        if self._tasks.find(task_id) is None:
            return None
        task = managed_task(self._tasks, task_id)
        if task.workspace != root and not is_gone(task.workspace):
            message = f"Task {task_id} belongs to {task.workspace}. Open it there, or use another id."
            raise Refusal(Reason.WORKSPACE_MISMATCH, message)
        return task

    async def _check_with(self, root: str, own: Inputs, update: Inputs | None) -> None:
        inputs = self._freshness.effective(updated_inputs(own, update or Inputs()))
        await self._routes.ready_for(inputs.route)
        await self._freshness.check(root, (), chosen_conventions(inputs))

    def _open(self, client: ConnectedClient, task_id: str, root: str, params: OpenTaskParams) -> Task:
        if existing := self._resumable(task_id, root):
            if existing.workspace != root:
                existing = self._moves.move(existing, root)
            task = evolve(self._updated(existing, params.inputs or Inputs(), params.title), closed=False)
            self._db.after_commit(partial(self._snapshots.restore_file, task))
        else:
            task = self._create(task_id, root, params)
        self._db.after_commit(partial(client.follow, task))
        value = self._saved(task)
        self._moves.remember(task)
        return value

    def _create(self, task_id: str, root: str, params: OpenTaskParams) -> TaskRecord:
        now = self._clock()
        own = updated_inputs(Inputs(), params.inputs or Inputs())
        parent = self._tasks.get(params.parent_task_id) if params.parent_task_id else None
        snapshot, sections = self._snapshots.first(self._freshness.for_new_task(root, own))
        task = TaskRecord(
            id=task_id,
            workspace=root,
            root_thread_id=new_id("thr"),
            created_at=now,
            snapshot=snapshot,
            inputs=own,
            title=params.title,
            parent_id=parent.id if parent else None,
        )
        self._snapshots.save(task, sections)
        self._threads.put(ThreadRecord(task.root_thread_id, task_id, now))
        return task

    def _updated(self, task: TaskRecord, inputs: Inputs, title: str | None) -> TaskRecord:
        updated = evolve(task, inputs=updated_inputs(task.inputs, inputs), title=title or task.title)
        current = self._freshness.assess(updated).current
        if current.inputs.profile != (task.inputs.profile or self._config.current.defaults.profile):
            self._snapshots.leave_profile(task.id)
        # The member of a route group is kept from here on, whether or not a rebuild follows.
        if current.route and current.route.name != task.snapshot.route_name:
            return evolve(updated, snapshot=evolve(task.snapshot, route_name=current.route.name))
        return updated

    def _saved(self, task: TaskRecord) -> Task:
        self._tasks.put(task, self._clock())
        return self._publisher.published(task)

    async def _wind_down(self, task_id: str) -> None:
        await self._freshness.check_task(self._tasks.remains(task_id))
        await self._states.stop_all(task_id)

    def _erase_ownerless_prompts(self, cutoff: float) -> None:
        """A gateway freezes a prompt even while it cannot report to the daemon."""
        if old := set(self._frozen_files.unused_since(cutoff)):
            tasks = (self._tasks.readable(each.id) for each in self._listed(None, closed=True))
            self._frozen_files.remove(old.difference(*(task.frozen_ids for task in tasks if task)))

    def _is_purgeable(self, task: TaskRecord, params: PurgeParams) -> bool:
        in_use = any(client.uses(task.id) for client in self._publisher.clients)
        return task.closed or (params.include_open and not in_use)

    def _delete(self, task: TaskRecord) -> None:
        for child in self._tasks.orphan_children(task.id):
            self._publisher.announce(child)
        thread_ids = self._threads.ids(task.id)
        self._tasks.delete(task.id)
        self._db.log.note_deletion()
        self._threads.forget_task(task.id)
        self._ledger.forget(task.id)
        self._db.after_commit(partial(self._context_files.remove, task.id))
        self._db.after_commit(partial(self._frozen_files.remove, task.frozen_ids))
        self._db.after_commit(partial(self._publisher.removed, task))
        self._db.after_commit(partial(self._unload, task, thread_ids))
        if task.parent_id:
            self._publisher.announce(task.parent_id)

    def _unload(self, task: TaskRecord, thread_ids: Sequence[str]) -> None:
        for thread_id in thread_ids:
            self._keep_warm.disarm(thread_id)
            self._histories.forget(thread_id)
        for client in self._publisher.clients:
            client.let_go(task.id)
        self._freshness.forget(task.id)


def _without_names(task: Task) -> Task:
    title = f"Task {task.task_id}" if task.title else task.view.title
    rows = [row for row in task.view.rows if row.key not in ("change", "problem")]
    view = task.view.model_copy(update={"title": title, "rows": rows})
    freshness = task.freshness.model_copy(update={"changes": []})
    return task.model_copy(update={"title": None, "view": view, "freshness": freshness, "problems": []})


def _checked_id(task_id: str) -> str:
    if not _TASK_ID.fullmatch(task_id):
        raise Refusal(
            Reason.INVALID_PARAMS,
            "taskId: use 1 to 128 letters, digits, '.', '_' and '-', starting with a letter or a digit.",
        )
    return task_id
