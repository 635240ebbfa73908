"""Adding to a thread, and reading it."""

from promptfreeze.app.background import Pacer
from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State
from promptfreeze.core.threads.records import pending_calls
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.parts import ToolResultPart
from promptfreeze_protocol.models.tasks import TaskParams
from promptfreeze_protocol.models.threads import (
    AddMessageParams,
    AddToolResultsParams,
    GetThreadParams,
    Message,
    Thread,
    Threads,
)

from .quoting import Quoter
from .turns import Turns
from .writer import ThreadWriter, change_thread, thread_info

# Always taken, since a thread that is over its budget can be compacted only once its calls have results.
_SHORT_RESULT_TOKENS = 250


class ConversationCases:
    def __init__(self, state: State, turns: Turns) -> None:
        self._state = state
        self._turns = turns

    async def add_message(self, call: Call, params: AddMessageParams) -> Message:
        context = await self._turns.context(call, params.thread_id, params)
        quoter = Quoter(self._state, self._state.threads.get(params.thread_id))
        await quoter.read_ahead(params.quotes)

        def change(log: ThreadWriter) -> Message:
            quoted = [*log.origin(), *map(quoter.freeze, params.quotes)]
            return self._turns.speak(log, params.content, quoted, context)

        return change_thread(self._state, call, params.thread_id, change)

    async def add_tool_results(self, call: Call, params: AddToolResultsParams) -> Empty:
        context = await self._turns.context(call, params.thread_id, params)
        results = [
            ToolResultPart(call_id=r.call_id, content=r.content, is_error=r.is_error) for r in params.results
        ]

        def change(log: ThreadWriter) -> Empty:
            log.check_results(results)
            notes = self._turns.missing_notes(log, context)
            self._turns.check_budget(log, results, notes, always_fits=_SHORT_RESULT_TOKENS * len(results))
            log.say("tool", results)
            for note, text in notes:
                log.note(note, text)
            return Empty()

        return change_thread(self._state, call, params.thread_id, change)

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
