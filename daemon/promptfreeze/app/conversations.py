"""Adding to a thread, and rewriting its end."""

from collections.abc import Sequence

from attrs import evolve

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.parts import ToolResultPart
from promptfreeze_protocol.models.tasks import Task, TaskParams
from promptfreeze_protocol.models.threads import (
    AddMessageParams,
    AddToolResultsParams,
    CommitCompactionParams,
    EditLatestTurnParams,
    GetThreadParams,
    Message,
    RewindThreadParams,
    Thread,
    ThreadCommand,
    ThreadInfo,
    Threads,
)

from ..core.drafts import origin_quote
from ..core.threads import Entry, pending_calls
from .background import Pacer
from .quoting import Quoter
from .sessions import Call
from .state import State
from .thread_log import ThreadLog, busy, change_thread, thread_info
from .turns import Context, Turns


class ConversationCases:
    def __init__(self, state: State, turns: Turns) -> None:
        self._state = state
        self._turns = turns

    async def add_message(self, call: Call, params: AddMessageParams) -> Message:
        context = await self._turns.context(call, params.thread_id, params)
        quoter = Quoter(self._state, self._state.threads.get(params.thread_id))
        await quoter.read_ahead(params.quotes)

        def change(log: ThreadLog) -> Message:
            origin = origin_quote(log.thread, log.newest_first())
            quoted = [*origin, *map(quoter.freeze, params.quotes)]
            return self._turns.speak(log, params.content, quoted, context)

        return change_thread(self._state, call, params.thread_id, change)

    async def add_tool_results(self, call: Call, params: AddToolResultsParams) -> Empty:
        context = await self._turns.context(call, params.thread_id, params)
        results = [
            ToolResultPart(call_id=r.call_id, content=r.content, is_error=r.is_error) for r in params.results
        ]

        def change(log: ThreadLog) -> Empty:
            log.check_results(results)
            notes = self._turns.missing_notes(log, context)
            self._turns.check_budget(log, results, notes)
            log.say("tool", results)
            for note, text in notes:
                log.note(note, text)
            return Empty()

        return change_thread(self._state, call, params.thread_id, change)

    async def rewind(self, call: Call, params: RewindThreadParams) -> ThreadInfo:
        thread = self._state.threads.get(params.thread_id)
        kept = params.message_id or thread.fork_message_id
        _in_memory = await self._state.histories.read(thread.head_id, after=kept)

        def change(log: ThreadLog) -> ThreadInfo:
            if kept != log.thread.fork_message_id and all(e.id != kept for e in log.own_newest_first()):
                message = f"Thread {log.thread.id} has no message {kept!r} of its own. Get the thread again."
                raise Refusal(Reason.UNKNOWN_MESSAGE, message)
            log.rewind(kept, "rewind")
            return thread_info(log.thread)

        return change_thread(self._state, call, params.thread_id, change)

    async def edit_latest_turn(self, call: Call, params: EditLatestTurnParams) -> Message:
        def change(log: ThreadLog) -> Message:
            turn = _latest_turn(log)
            log.rewind(turn.parent_id, "edit")
            quoted = [part for part in turn.message.parts if part.type == "quote"]
            return self._turns.speak(log, params.content, quoted, Context())

        return change_thread(self._state, call, params.thread_id, change)

    async def retry_turn(self, call: Call, params: ThreadCommand) -> Message:
        def change(log: ThreadLog) -> Message:
            turn = _latest_turn(log)
            log.rewind(turn.id, "rewind")
            return turn.message

        return change_thread(self._state, call, params.thread_id, change)

    async def commit_compaction(self, call: Call, params: CommitCompactionParams) -> Task:
        state, before = self._state, self._state.threads.get(params.thread_id)
        task_id = before.task_id
        if not params.summary.strip():
            raise Refusal(Reason.EMPTY_MESSAGE, "summary: it is empty, so the history would just be lost.")
        await state.assessor.check(state.open_task(task_id).workspace, [task_id])
        await state.histories.load(before.id, before.head_id, state.open_task(task_id).snapshot)

        def change() -> Task:
            thread = state.threads.get(params.thread_id)
            if thread.id in state.runs or (thread.request and thread.request.acknowledged):
                raise busy(thread)
            log = ThreadLog(state, evolve(thread, request=None, recoveries=()))
            log.require_results()
            log.summarise(params.summary, _kept(log.history().entries, params.keep_from_message_id))
            log.save()
            state.keep_warm.disarm(thread.id)
            state.ledger.reset_health(task_id)
            task = evolve(state.open_task(task_id), compacted_thread_id=thread.id)
            return state.published(state.tasks.put(task, state.clock()))

        return call.commit(task_id, change)

    async def get(self, call: Call, params: GetThreadParams) -> Thread:
        state = self._state
        thread = state.threads.get(params.thread_id)
        entries = await state.histories.read(thread.head_id)
        listed = [entry for entry in entries if entry.message.role != "context" or params.include_context]
        inherited = [entry.message for entry in listed if entry.thread_id != thread.id]
        return Thread(
            **dict(thread_info(thread)),
            messages=[entry.message for entry in listed if entry.thread_id == thread.id],
            inherited=inherited if params.include_inherited else None,
            pending_calls=pending_calls(reversed(entries)),
            artifacts=state.threads.artifacts(thread.id),
        )

    async def list(self, call: Call, params: TaskParams) -> Threads:
        state, pacer, threads = self._state, Pacer(), []
        for thread in filter(
            None, map(state.threads.find, state.threads.ids(state.tasks.get(params.task_id).id))
        ):
            threads.append(thread_info(thread))
            await pacer.breathe()
        return Threads(threads=threads)


def _latest_turn(log: ThreadLog) -> Entry:
    for entry in log.own_newest_first():
        if entry.message.role == "user":
            return entry
    raise Refusal(Reason.UNKNOWN_MESSAGE, "The thread has no user message of its own yet. Add one.")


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
