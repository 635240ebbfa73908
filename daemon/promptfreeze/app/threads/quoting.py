"""Checking a selection's source, and freezing its text."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.ids import new_id
from promptfreeze.core.threads.drafts import comment_of
from promptfreeze.core.threads.passages import Passages
from promptfreeze.core.threads.records import Entry, ThreadRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Anchor, Quote, QuotePart

MAX_QUOTES_GIVEN = 1_000
_UNFINISHED = {
    "generating": (Reason.SOURCE_GENERATING, "is still being written. Wait until it is complete."),
    "stopped": (Reason.SOURCE_STOPPED, "was stopped. Retry the turn, and use the complete answer."),
    "failed": (Reason.SOURCE_FAILED, "failed. Retry the turn, and use the complete answer."),
}


class Quoter:
    """For one call on one thread. A source is read once, however many passages are quoted from it."""

    def __init__(self, threads: ThreadStore, thread: ThreadRecord) -> None:
        self._threads = threads
        self._thread = thread
        self._sources: dict[tuple[str | None, str | None], tuple[str, Passages]] = {}

    async def read_ahead(self, quotes: Sequence[Quote]) -> None:
        """Does the slow part of `freeze` without holding up other clients. Refusals wait for `freeze`."""
        if len(quotes) > MAX_QUOTES_GIVEN:
            message = f"A call takes at most {MAX_QUOTES_GIVEN:,} quotes, repeats included. Send fewer."
            raise Refusal(Reason.TOO_MANY_QUOTES, message)
        with suppress(Refusal):
            for quote in quotes:
                await search(self._passages(quote), quote.anchor)

    def freeze(self, quote: Quote) -> QuotePart:
        require_passage(self._passages(quote), quote.anchor)
        return QuotePart(
            id=new_id("quo"),
            kind="artifact" if quote.artifact_id else "message",
            text=quote.anchor.exact,
            comment=comment_of(quote.comment),
            source_message_id=quote.source_message_id,
            artifact_id=quote.artifact_id,
            anchor=quote.anchor,
        )

    def _passages(self, quote: Quote) -> Passages:
        key = (quote.source_message_id, quote.artifact_id)
        if known := self._sources.get(key):
            self._checked(known[0])  # A rewind may have come since it was read.
        else:
            artifact = self._threads.artifact(quote.artifact_id) if quote.artifact_id else None
            entry = self._checked(artifact.message_id if artifact else quote.source_message_id or "")
            self._sources[key] = entry.id, Passages(artifact.markdown if artifact else entry.message.text)
        return self._sources[key][1]

    def _checked(self, message_id: str) -> Entry:
        entry = self._threads.entry(message_id)
        if entry.task_id != self._thread.task_id:
            message = "The quoted source belongs to another task. Quote only this thread's answers."
            raise Refusal(Reason.SOURCE_OTHER_TASK, message)
        if entry.thread_id != self._thread.id:
            message = "The quoted source belongs to another thread. Quote it there, or fork from it."
            raise Refusal(Reason.SOURCE_OTHER_THREAD, message)
        require_source(self._threads, entry)
        return entry


def require_source(threads: ThreadStore, entry: Entry) -> None:
    message = entry.message
    if message.role != "assistant":
        text = f"Message {entry.id} has the role {message.role}. Only an assistant's answer can be a source."
        raise Refusal(Reason.SOURCE_NOT_ASSISTANT, text)
    if message.status != "completed":
        reason, why = _UNFINISHED[message.status]
        raise Refusal(reason, f"Message {entry.id} {why}")
    if threads.is_discarded(entry.id):
        text = f"Message {entry.id} was removed by an edit, retry or rewind. Get the thread again."
        raise Refusal(Reason.SOURCE_DISCARDED, text)


async def search(passages: Passages, anchor: Anchor) -> None:
    """Rendering a long answer takes a second. `passages` remembers the result."""
    await asyncio.to_thread(passages.__contains__, anchor.exact)


def require_passage(passages: Passages, anchor: Anchor) -> None:
    if anchor.exact not in passages:
        message = (
            "The selected text is not in its source, as written or as rendered. Select it again."
            if passages.is_rendered
            else "The selected text is not in its source as written, and the source is too large to render. "
            "Select it in the Markdown itself."
        )
        raise Refusal(Reason.TEXT_NOT_IN_SOURCE, message)
