"""Opening, changing, listing, closing and deleting tasks."""

import re
from collections.abc import Sequence
from functools import partial
from secrets import token_hex

from attrs import evolve

from promptfreeze.adapters.store.tasks import Listed
from promptfreeze.app.background import Pacer
from promptfreeze.app.sessions import Call, Session
from promptfreeze.app.state import State, new_id
from promptfreeze.app.uris import workspace_root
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

from .snapshots import Snapshots

# A task's id names its folder.
_TASK_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class TaskCases:
    def __init__(self, state: State, snapshots: Snapshots) -> None:
        self._state = state
        self._snapshots = snapshots

    async def open(self, call: Call, params: OpenTaskParams) -> Task:
        state, root = self._state, workspace_root(params.workspace)
        task_id = token_hex(6) if params.task_id is None else _checked_id(params.task_id)
        state.workspaces.get(root).require_folder()
        existing = self._resumable(task_id, root)
        # Watching starts before the scan, so that no edit falls between the two.
        state.workspaces.hold(root)
        try:
            await self._check_with(root, existing.inputs if existing else Inputs(), params.inputs)
            return call.commit(task_id, partial(self._open, call.session, task_id, root, params))
        finally:
            state.workspaces.release(root)

    async def update(self, call: Call, params: UpdateTaskParams) -> Task:
        state = self._state
        task = state.open_task(params.task_id)
        call.session.use(task)
        await self._check_with(task.workspace, task.inputs, params.inputs)

        def change() -> Task:
            return self._saved(self._updated(state.open_task(task.id), params.inputs, params.title))

        return call.commit(task.id, change)

    async def get(self, call: Call, params: TaskParams) -> Task:
        state = self._state
        await state.assessor.check_task(state.tasks.get(params.task_id))
        task = state.tasks.get(params.task_id)
        state.board.publish(task, value := state.board.describe(task))
        return value

    async def list(self, call: Call, params: ListTasksParams) -> Tasks:
        state, pacer = self._state, Pacer()
        listed = self._listed(params.workspace, params.include_closed)[: params.limit]
        described: dict[str, Task] = {}
        for root in {each.workspace for each in listed}:
            task_ids = [each.id for each in listed if each.workspace == root]
            await state.assessor.check(root, task_ids)
            for task in filter(None, map(state.tasks.readable, task_ids)):
                if value := state.board.try_describe(task):
                    described[task.id] = value
                await pacer.breathe()
        return Tasks(tasks=[described[each.id] for each in listed if each.id in described])

    async def close(self, call: Call, params: TaskCommand) -> Task:
        state = self._state
        await self._wind_down(params.task_id)

        def change() -> Task:
            task = evolve(state.tasks.get(params.task_id), closed=True)
            value = self._saved(task)
            state.db.after_commit(partial(self._unload, task, state.threads.ids(task.id)))
            return value

        return call.commit(params.task_id, change)

    async def delete(self, call: Call, params: TaskCommand) -> Task:
        state = self._state
        await self._wind_down(params.task_id)

        with state.db.transaction():
            task = state.tasks.get(params.task_id)
            deleted = state.board.describe(task)
            self._delete(task)
            # What is kept for a repeat of the call outlives the task, so it holds nothing of the user's.
            call.remember(None, _without_names(deleted))
        await state.db.log.empty()
        return deleted

    async def purge(self, call: Call, params: PurgeParams) -> Purged:
        state, pacer, purged = self._state, Pacer(), []
        cutoff = state.clock() - params.older_than_days * DAY_SECONDS
        confirmed = None if params.task_ids is None else set(params.task_ids)
        for listed in self._listed(params.workspace, closed=True):
            if confirmed is not None and listed.id not in confirmed:
                continue
            task = state.tasks.readable(listed.id)
            if task and state.tasks.updated_at(task.id) <= cutoff and self._is_purgeable(task, params):
                purged.append(task.id)
                if not params.dry_run:
                    with state.db.transaction():
                        self._delete(task)
            await pacer.breathe()
        await state.db.log.empty()
        return call.commit(None, lambda: Purged(task_ids=purged))

    def _listed(self, workspace: str | None, closed: bool) -> Sequence[Listed]:
        return self._state.tasks.listed(
            None if workspace is None else workspace_root(workspace), closed=closed
        )

    def _resumable(self, task_id: str, root: str) -> TaskRecord | None:
        if self._state.tasks.find(task_id) is None:
            return None
        task = self._state.managed_task(task_id)
        if task.workspace != root:
            message = f"Task {task_id} belongs to {task.workspace}. Open it there, or use another id."
            raise Refusal(Reason.WORKSPACE_MISMATCH, message)
        return task

    async def _check_with(self, root: str, own: Inputs, update: Inputs | None) -> None:
        state = self._state
        state.config.reload()
        inputs = state.assessor.effective(updated_inputs(own, update or Inputs()))
        await state.routes.ready_for(inputs.route)
        await state.assessor.check(root, (), chosen_conventions(inputs))

    def _open(self, session: Session, task_id: str, root: str, params: OpenTaskParams) -> Task:
        state = self._state
        if existing := self._resumable(task_id, root):
            task = evolve(self._updated(existing, params.inputs or Inputs(), params.title), closed=False)
            state.db.after_commit(partial(self._snapshots.restore_file, task))
        else:
            task = self._create(task_id, root, params)
        state.db.after_commit(lambda: session.opened.add(task_id))
        state.db.after_commit(partial(session.use, task))
        return self._saved(task)

    def _create(self, task_id: str, root: str, params: OpenTaskParams) -> TaskRecord:
        state, now = self._state, self._state.clock()
        own = updated_inputs(Inputs(), params.inputs or Inputs())
        parent = state.tasks.get(params.parent_task_id) if params.parent_task_id else None
        snapshot, sections = self._snapshots.first(state.assessor.for_new_task(root, own))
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
        state.threads.put(ThreadRecord(task.root_thread_id, task_id, now))
        return task

    def _updated(self, task: TaskRecord, inputs: Inputs, title: str | None) -> TaskRecord:
        state = self._state
        updated = evolve(task, inputs=updated_inputs(task.inputs, inputs), title=title or task.title)
        current = state.assessor.assess(updated).current
        if current.inputs.profile != (task.inputs.profile or state.config.current.defaults.profile):
            self._snapshots.leave_profile(task.id)
        # The member of a route group is kept from here on, whether or not a rebuild follows.
        if current.route and current.route.name != task.snapshot.route_name:
            return evolve(updated, snapshot=evolve(task.snapshot, route_name=current.route.name))
        return updated

    def _saved(self, task: TaskRecord) -> Task:
        state = self._state
        state.tasks.put(task, state.clock())
        return state.published(task)

    async def _wind_down(self, task_id: str) -> None:
        state = self._state
        await state.assessor.check_task(state.tasks.get(task_id))
        await state.runs.stop_all(task_id)

    def _is_purgeable(self, task: TaskRecord, params: PurgeParams) -> bool:
        in_use = any(session.uses(task.id) for session in self._state.board.listeners)
        return task.closed or (params.include_open and not in_use)

    def _delete(self, task: TaskRecord) -> None:
        state = self._state
        for child in state.tasks.children(task.id):
            state.tasks.put(evolve(state.tasks.get(child), parent_id=None), state.tasks.updated_at(child))
            state.announce(child)
        thread_ids = state.threads.ids(task.id)
        state.tasks.delete(task.id)
        state.db.log.note_deletion()
        state.threads.forget_task(task.id)
        state.ledger.forget(task.id)
        state.db.after_commit(partial(state.context_files.remove, task.id))
        state.db.after_commit(partial(state.board.removed, task))
        state.db.after_commit(partial(self._unload, task, thread_ids))
        if task.parent_id:
            state.announce(task.parent_id)

    def _unload(self, task: TaskRecord, thread_ids: Sequence[str]) -> None:
        state = self._state
        for thread_id in thread_ids:
            state.keep_warm.disarm(thread_id)
            state.histories.forget(thread_id)
        for session in state.board.listeners:
            session.let_go(task.id)
        state.assessor.forget(task.id)


def _without_names(task: Task) -> Task:
    view = task.view.model_copy(update={"title": f"Task {task.task_id}"})
    freshness = task.freshness.model_copy(update={"changes": []})
    return task.model_copy(update={"title": None, "view": view, "freshness": freshness, "problems": []})


def _checked_id(task_id: str) -> str:
    if not _TASK_ID.fullmatch(task_id):
        raise Refusal(
            Reason.INVALID_PARAMS,
            "taskId: use 1 to 128 letters, digits, '.', '_' and '-', starting with a letter or a digit.",
        )
    return task_id
