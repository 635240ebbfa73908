"""Starts and closes observed tasks, for gateways and transcripts alike."""

from collections.abc import Callable
from secrets import token_hex

from attrs import define, evolve

from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.ids import new_id
from promptfreeze.app.tasks.moves import FolderMoves
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord
from promptfreeze.core.request import CONTRACT_VERSION
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze.core.transcripts import OVER_AFTER_SECONDS
from promptfreeze_protocol.models.inputs import Inputs, RequestParams, Runtime


@define
class ObservedTasks:
    """Its methods need the caller's transaction."""

    _clock: Callable[[], float]
    _tasks: TaskStore
    _threads: ThreadStore
    _conversations: ConversationStore
    _publisher: Publisher
    _moves: FolderMoves

    def start(
        self, root: str, agent: str | None, parent_id: str | None, prompt_hash: str, at: float
    ) -> TaskRecord:
        if not self.is_over(at):
            self.close_finished()
        task_id = token_hex(6)
        task = TaskRecord(
            id=task_id,
            workspace=root,
            root_thread_id=new_id("thr"),
            created_at=at,
            snapshot=Snapshot(
                prompt_hash, "task_start", at, CONTRACT_VERSION, {}, {}, Runtime(), RequestParams()
            ),
            inputs=Inputs(conventions=sorted(DEFAULT_CONVENTIONS)),
            kind="observed",
            title=f"{agent or 'Agent'} {'subagent' if parent_id else 'session'} {task_id[:4]}",
            parent_id=parent_id,
            closed=self.is_over(at),
        )
        self._tasks.put(task, at)
        self._threads.put(ThreadRecord(task.root_thread_id, task.id, at))
        self._moves.remember(task)
        return task

    def move(self, task: TaskRecord, root: str) -> None:
        self._publisher.removed(task)
        self._moves.remember(self._tasks.put(evolve(task, workspace=root), self._clock()))

    def is_over(self, used_at: float) -> bool:
        return used_at < self._clock() - OVER_AFTER_SECONDS

    def close_finished(self) -> None:
        """So that sessions that are long over leave the list. A request reopens one."""
        for task_id, used_at in self._conversations.idle_since(self._clock() - OVER_AFTER_SECONDS):
            if (task := self._tasks.readable(task_id)) and self._publisher.try_describe(task):
                self._publisher.published(self._tasks.put(evolve(task, closed=True), used_at))
