"""Rewriting what the model sees of a thread: rewind, edit, retry and compaction."""

from collections.abc import Sequence
from itertools import takewhile

from attrs import evolve

from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State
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
from .writer import ThreadWriter, busy, change_thread, thread_info


class RewriteCases:
    def __init__(self, state: State, turns: Turns) -> None:
        self._state = state
        self._turns = turns

    async def rewind(self, call: Call, params: RewindThreadParams) -> ThreadInfo:
        state, thread = self._state, self._state.threads.get(params.thread_id)
        kept = params.message_id or thread.fork_message_id
        _in_memory = await state.histories.read(thread.head_id, after=kept)

        def change(log: ThreadWriter) -> ThreadInfo:
            if kept != log.thread.fork_message_id and all(e.id != kept for e in log.own_newest_first()):
                message = f"Thread {log.thread.id} has no message {kept!r} of its own. Get the thread again."
                raise Refusal(Reason.UNKNOWN_MESSAGE, message)
            undoes_compaction = any(entry.message.role == "summary" for entry in log.rewind(kept, "rewind"))
            if undoes_compaction and log.task.compacted_thread_id == thread.id:
                state.published(state.tasks.put(evolve(log.task, compacted_thread_id=None), state.clock()))
            return thread_info(log.thread)

        return change_thread(state, call, params.thread_id, change)

    async def edit_latest_turn(self, call: Call, params: EditLatestTurnParams) -> Message:
        def change(log: ThreadWriter) -> Message:
            turn, summary = _latest_turn(log)
            if summary and not _is_visible(log, turn):
                message = "A summary has replaced the latest user message. Add a new one, or rewind."
                raise Refusal(Reason.UNKNOWN_MESSAGE, message)
            _go_back(log, turn, summary, "edit")
            quoted = [part for part in turn.message.parts if part.type == "quote"]
            return self._turns.speak(log, params.content, quoted, Context())

        return change_thread(self._state, call, params.thread_id, change)

    async def retry_turn(self, call: Call, params: ThreadCommand) -> Message:
        def change(log: ThreadWriter) -> Message:
            turn, summary = _latest_turn(log)
            if summary and summary.keep_from_id is None:
                log.rewind(summary.id, "rewind")
            else:
                _go_back(log, turn, summary, "rewind")
            return turn.message

        return change_thread(self._state, call, params.thread_id, change)

    async def commit_compaction(self, call: Call, params: CommitCompactionParams) -> Task:
        state, before = self._state, self._state.threads.get(params.thread_id)
        task_id = before.task_id
        if not params.summary.strip():
            raise Refusal(Reason.EMPTY_MESSAGE, "summary: it is empty, so the history would just be lost.")
        await state.assessor.check_task(state.open_task(task_id))
        await state.histories.load(before.id, before.head_id, state.open_task(task_id).snapshot)

        def change() -> Task:
            thread = state.threads.get(params.thread_id)
            if thread.id in state.runs or (thread.request and thread.request.acknowledged):
                raise busy(thread)
            log = ThreadWriter(state, evolve(thread, request=None, recoveries=()))
            log.require_results()
            log.summarise(params.summary, _kept(log.history().entries, params.keep_from_message_id))
            log.name_break("compaction")
            log.save()
            state.keep_warm.disarm(thread.id)
            state.ledger.reset_health(task_id)
            task = evolve(state.open_task(task_id), compacted_thread_id=thread.id)
            return state.published(state.tasks.put(task, state.clock()))

        return call.commit(task_id, change)


def _latest_turn(log: ThreadWriter) -> tuple[Entry, Entry | None]:
    """The last user message, and the last summary if one came after it."""
    summary = None
    for entry in log.own_newest_first():
        if entry.message.role == "user":
            return entry, summary
        if entry.message.role == "summary":
            summary = summary or entry
    raise Refusal(Reason.UNKNOWN_MESSAGE, "The thread has no user message of its own yet. Add one.")


def _go_back(log: ThreadWriter, turn: Entry, summary: Entry | None, why: PrefixBreak) -> None:
    """Drop what followed the turn, and for an edit the turn too. A compaction made since then stays."""
    before = list(takewhile(lambda entry: entry.id != turn.id, log.history().entries)) if summary else []
    dropped = {entry.id for entry in log.rewind(turn.parent_id if why == "edit" else turn.id, why)}
    if summaries := [e.message.text for e in before if e.id in dropped and e.message.role == "summary"]:
        log.summarise("\n\n".join(summaries), [e for e in (*before, turn) if e.id not in dropped])


def _is_visible(log: ThreadWriter, turn: Entry) -> bool:
    return any(entry.id == turn.id for entry in log.history().entries)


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
