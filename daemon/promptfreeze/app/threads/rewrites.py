"""Rewriting what the model sees of a thread: rewind, edit, retry and compaction."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from attrs import define, evolve

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.app.tasks.access import open_task
from promptfreeze.app.tasks.freshness import FreshnessChecker
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.core.threads.records import Entry
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.requests import PrefixBreak
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import (
    CommitCompactionParams,
    EditLatestTurnParams,
    Message,
    RewindThreadParams,
    ThreadCommand,
    ThreadInfo,
)

from .turns import Context, Turns
from .writer import ThreadWriter, Writers, thread_info


@define
class RewriteHandlers:
    _clock: Callable[[], float]
    _tasks: TaskStore
    _threads: ThreadStore
    _ledger: Ledger
    _keep_warm: CacheWarmer
    _histories: HistoryCache
    _freshness: FreshnessChecker
    _publisher: Publisher
    _writers: Writers
    _turns: Turns

    async def rewind(self, call: Call, params: RewindThreadParams) -> ThreadInfo:
        thread = self._threads.get(params.thread_id)
        kept = params.message_id or thread.fork_message_id
        # Reading them in slices spares other clients the wait. Only this list keeps them in memory.
        dropped = await self._histories.read(thread.head_id, after=kept)
        if (task := self._tasks.get(thread.task_id)).compacted_thread_id == thread.id:
            await self._freshness.check_task(task)

        def change(writer: ThreadWriter) -> ThreadInfo:
            if kept != writer.thread.fork_message_id and all(e.id != kept for e in writer.own_newest_first()):
                message = (
                    f"Thread {writer.thread.id} has no message {kept!r} of its own. Get the thread again."
                )
                raise Refusal(Reason.UNKNOWN_MESSAGE, message)
            undoes_compaction = any(
                entry.message.role == "summary" for entry in writer.rewind(kept, "rewind")
            )
            if undoes_compaction and writer.task.compacted_thread_id == thread.id:
                self._publisher.published(
                    self._tasks.put(evolve(writer.task, compacted_thread_id=None), self._clock())
                )
            return thread_info(writer.thread)

        info = self._writers.change(call, params.thread_id, change)
        del dropped
        return info

    async def edit_latest_turn(self, call: Call, params: EditLatestTurnParams) -> Message:
        def change(writer: ThreadWriter) -> Message:
            turn, summary = _latest_turn(writer)
            if summary and not _is_visible(writer, turn):
                message = "A summary has replaced the latest user message. Add a new one, or rewind."
                raise Refusal(Reason.UNKNOWN_MESSAGE, message)
            _go_back(writer, turn, summary, "edit")
            quoted = [part for part in turn.message.parts if part.type == "quote"]
            return self._turns.add_user_turn(writer, params.content, quoted, Context())

        return self._writers.change(call, params.thread_id, change)

    async def retry_turn(self, call: Call, params: ThreadCommand) -> Message:
        def change(writer: ThreadWriter) -> Message:
            turn, summary = _latest_turn(writer)
            if summary and summary.keep_from_id is None:
                writer.rewind(summary.id, "rewind")
            else:
                _go_back(writer, turn, summary, "rewind")
            return turn.message

        return self._writers.change(call, params.thread_id, change)

    async def commit_compaction(self, call: Call, params: CommitCompactionParams) -> Task:
        before = self._threads.get(params.thread_id)
        task_id = before.task_id
        if not params.summary.strip():
            raise Refusal(Reason.EMPTY_MESSAGE, "summary: it is empty, so the history would just be lost.")
        await self._freshness.check_task(open_task(self._tasks, task_id))
        await self._histories.load(before.id, before.head_id, open_task(self._tasks, task_id).snapshot)

        def change() -> Task:
            writer = self._writers.idle(params.thread_id, "discard")
            writer.require_results()
            writer.summarise(params.summary, _kept(writer.history().entries, params.keep_from_message_id))
            writer.name_break("compaction")
            writer.save()
            self._keep_warm.disarm(params.thread_id)
            self._ledger.reset_health(task_id)
            task = evolve(open_task(self._tasks, task_id), compacted_thread_id=params.thread_id)
            return self._publisher.published(self._tasks.put(task, self._clock()))

        return call.commit(task_id, change)


def _latest_turn(writer: ThreadWriter) -> tuple[Entry, Entry | None]:
    """The last user message, and the last summary if one came after it."""
    summary = None
    for entry in writer.own_newest_first():
        if entry.message.role == "user":
            return entry, summary
        if entry.message.role == "summary":
            summary = summary or entry
    raise Refusal(Reason.UNKNOWN_MESSAGE, "The thread has no user message of its own yet. Add one.")


def _go_back(writer: ThreadWriter, turn: Entry, summary: Entry | None, why: PrefixBreak) -> None:
    """Drop what followed the turn, and for an edit the turn too. A compaction made since then stays."""
    before = list(takewhile(lambda entry: entry.id != turn.id, writer.history().entries)) if summary else []
    dropped = {entry.id for entry in writer.rewind(turn.parent_id if why == "edit" else turn.id, why)}
    if summaries := [e.message.text for e in before if e.id in dropped and e.message.role == "summary"]:
        writer.summarise("\n\n".join(summaries), [e for e in (*before, turn) if e.id not in dropped])


def _is_visible(writer: ThreadWriter, turn: Entry) -> bool:
    return any(entry.id == turn.id for entry in writer.history().entries)


def _kept(visible: Sequence[Entry], first_id: str | None) -> Sequence[Entry]:
    if first_id is None:
        return ()
    start = next((index for index, entry in enumerate(visible) if entry.id == first_id), None)
    if start is None:
        message = f"keepFromMessageId: the history that the model sees has no message {first_id!r}."
        raise Refusal(Reason.UNKNOWN_MESSAGE, message)
    # A result is kept only with its call.
    while start and visible[start].message.role in ("tool", "context"):
        start -= 1
    return visible[start:]
