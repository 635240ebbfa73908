"""`importMessages`: a whole history at once, or nothing of it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from attrs import define, evolve

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.background import Pacer
from promptfreeze.app.calls import Call
from promptfreeze.core.threads import quotes
from promptfreeze.core.threads.records import parts_of
from promptfreeze.providers.native_history import read_history
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Part
from promptfreeze_protocol.models.threads import ImportedMessage, ImportMessagesParams, ThreadInfo

from .writer import ThreadWriter, Writers, thread_info

_PARTS_OF_ROLE = {
    "user": {"text", "image", "file", "quote"},
    "assistant": {"text", "toolCall", "opaque"},
    "tool": {"toolResult"},
}


@define
class Imports:
    _db: Database
    _threads: ThreadStore
    _writers: Writers

    async def import_messages(self, call: Call, params: ImportMessagesParams) -> ThreadInfo:
        """Messages are stored in batches, but belong to the thread only once it points at the last."""
        pacer = Pacer()
        writer = self._writers.idle(params.thread_id)
        before = stored = writer.thread
        waiting = read_history(params.native) if params.native else enumerate(params.messages or ())
        where, is_done = "native.messages" if params.native else "messages", False

        def adopt(current: ThreadWriter) -> ThreadInfo:
            if current.thread.head_id != before.head_id:
                message = f"Thread {before.id} changed during the import. Nothing was added: try again."
                raise Refusal(Reason.THREAD_BUSY, message)
            current.thread = evolve(
                current.thread, head_id=stored.head_id, message_count=stored.message_count
            )
            self._threads.end_import(stored.head_id)
            return thread_info(current.thread)

        try:
            while not is_done:
                await pacer.let_others_run()
                self._writers.idle(before.id)  # Its task may have been deleted meanwhile.
                with self._db.transaction():
                    is_done = _import_batch(writer, waiting, where, pacer)
                    self._threads.end_import(stored.head_id)
                    if writer.thread.head_id != before.head_id:
                        self._threads.begin_import(writer.thread.head_id, before.head_id)
                stored = writer.thread
            return self._writers.change(call, before.id, adopt)
        except BaseException:
            self._take_back(stored.head_id, before.head_id)
            raise

    def take_back_interrupted(self) -> None:
        """At start-up: what a crash or a full disk left of an import."""
        for head_id, base_id in self._threads.unfinished_imports():
            self._take_back(head_id, base_id)

    def _take_back(self, head_id: str | None, base_id: str | None) -> None:
        if head_id != base_id:
            with suppress(Refusal), self._db.transaction():
                self._threads.delete_chain(head_id, base_id)


def _import_batch(
    writer: ThreadWriter, waiting: Iterator[tuple[int, ImportedMessage]], where: str, pacer: Pacer
) -> bool:
    """True once none is left."""
    for index, message in waiting:
        try:
            _import(writer, message)
        except Refusal as refusal:
            raise Refusal(refusal.reason, f"{where}.{index}: {refusal.message}") from None
        if pacer.is_due():
            return False
    return True


def _import(writer: ThreadWriter, imported: ImportedMessage) -> None:
    parts: Sequence[Part] = [*imported.quotes, *parts_of(imported.content)]
    results = [part for part in parts if part.type == "toolResult"]
    # Anthropic's API puts results in a user's message.
    if results and imported.role != "assistant":
        writer.check_results(results)
        writer.recall("tool", results, None, imported.created_at)
        parts = [part for part in parts if part.type != "toolResult"]
    if misplaced := {part.type for part in parts} - _PARTS_OF_ROLE[imported.role]:
        raise Refusal(
            Reason.INVALID_PARAMS, f"a {imported.role} message cannot hold a {min(misplaced)} part."
        )
    calls = [part for part in parts if part.type == "toolCall"]
    if not all(call.name.strip() for call in calls):
        raise Refusal(Reason.INVALID_PARAMS, "one of its tool calls has no name.")
    if len({call.call_id for call in calls}) < len(calls):
        raise Refusal(Reason.DUPLICATE_CALL, "two of its tool calls have the same id.")
    if parts and imported.role == "user":
        quoted = [*writer.origin(), *(part for part in parts if part.type == "quote")]
        rest = [part for part in parts if part.type != "quote"]
        parts = [*quotes.admit(quoted, writer.facts), *rest] if quoted else rest
    if parts:
        writer.interrupt_calls()
        writer.recall(imported.role, parts, imported.origin, imported.created_at)
