"""Adding to a thread, and reading it."""

from attrs import define

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.background import Pacer
from promptfreeze.app.calls import Call
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.core.threads.mcp_results import mcp_result
from promptfreeze.core.threads.records import pending_calls
from promptfreeze.providers.compile.attachments import salvaged
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.parts import TextPart, ToolResultPart
from promptfreeze_protocol.models.tasks import TaskParams
from promptfreeze_protocol.models.threads import (
    AddMessageParams,
    AddToolResultsParams,
    GetThreadParams,
    Message,
    Thread,
    Threads,
    ToolResult,
)

from .quoting import Quoter
from .turns import Turns
from .writer import ThreadWriter, Writers, thread_info

# Always taken, since a thread that is over its budget can be compacted only once its calls have results.
_SHORT_RESULT_TOKENS = 250


@define
class ThreadHandlers:
    _tasks: TaskStore
    _threads: ThreadStore
    _histories: HistoryCache
    _writers: Writers
    _turns: Turns

    async def add_message(self, call: Call, params: AddMessageParams) -> Message:
        context = await self._turns.context(call, params.thread_id, params)
        quoter = Quoter(self._threads, self._threads.get(params.thread_id))
        await quoter.read_ahead(params.quotes)

        def change(writer: ThreadWriter) -> Message:
            quoted = [*writer.origin(), *map(quoter.freeze, params.quotes)]
            return self._turns.add_user_turn(writer, params.content, quoted, context)

        return self._writers.change(call, params.thread_id, change)

    async def add_tool_results(self, call: Call, params: AddToolResultsParams) -> Empty:
        context = await self._turns.context(call, params.thread_id, params)

        def change(writer: ThreadWriter) -> Empty:
            results = [_result_part(result, writer) for result in params.results]
            writer.check_results(results)
            notes = self._turns.missing_notes(writer, context)
            self._turns.check_budget(writer, results, notes, always_fits=_SHORT_RESULT_TOKENS * len(results))
            writer.say("tool", results)
            for note, text in notes:
                writer.note(note, text)
            return Empty()

        return self._writers.change(call, params.thread_id, change)

    async def get(self, call: Call, params: GetThreadParams) -> Thread:
        thread = self._threads.get(params.thread_id)
        entries = await self._histories.read(thread.head_id)
        listed = [entry for entry in entries if entry.message.role != "context" or params.include_context]
        inherited = [entry.message for entry in listed if entry.thread_id != thread.id]
        own = [entry.message for entry in listed if entry.thread_id == thread.id]
        if own and own[-1].status == "generating" and (text := self._writers.text_so_far(thread.id)):
            own[-1] = own[-1].model_copy(update={"parts": [TextPart(text=text)]})
        return Thread(
            **dict(thread_info(thread)),
            messages=own,
            inherited=inherited if params.include_inherited else None,
            pending_calls=pending_calls(reversed(entries)),
            artifacts=self._threads.artifacts(thread.id),
        )

    async def list(self, call: Call, params: TaskParams) -> Threads:
        pacer, threads = Pacer(), []
        for thread in filter(
            None, map(self._threads.find, self._threads.ids(self._tasks.get(params.task_id).id))
        ):
            threads.append(thread_info(thread))
            await pacer.let_others_run()
        return Threads(threads=threads)


def _result_part(result: ToolResult, writer: ThreadWriter) -> ToolResultPart:
    if (content := result.content) is not None:
        return ToolResultPart(call_id=result.call_id, content=content, is_error=result.is_error)
    [part] = salvaged([mcp_result(result.call_id, result.mcp or {})], writer.route)
    assert part.type == "toolResult"
    return part.model_copy(update={"is_error": True}) if result.is_error else part
