"""Checking a selection's source, and freezing its text."""

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Anchor, Quote, QuotePart

from ..core.drafts import comment_of
from ..core.selection import Passages
from ..core.threads import Entry, ThreadRecord
from .state import State, new_id

_UNFINISHED = {
    "generating": (Reason.SOURCE_GENERATING, "is still being written. Wait until it is complete."),
    "stopped": (Reason.SOURCE_STOPPED, "was stopped. Retry the turn, and use the complete answer."),
    "failed": (Reason.SOURCE_FAILED, "failed. Retry the turn, and use the complete answer."),
}


class Quoter:
    """For one call on one thread. A source is read once, however many passages are quoted from it."""

    def __init__(self, state: State, thread: ThreadRecord) -> None:
        self._state = state
        self._thread = thread
        self._passages: dict[tuple[str | None, str | None], Passages] = {}

    def freeze(self, quote: Quote) -> QuotePart:
        key = (quote.source_message_id, quote.artifact_id)
        if key not in self._passages:
            self._passages[key] = Passages(self._source_text(quote))
        require_passage(self._passages[key], quote.anchor)
        return QuotePart(
            id=new_id("quo"),
            kind="artifact" if quote.artifact_id else "message",
            text=quote.anchor.exact,
            comment=comment_of(quote.comment),
            source_message_id=quote.source_message_id,
            artifact_id=quote.artifact_id,
            anchor=quote.anchor,
        )

    def _source_text(self, quote: Quote) -> str:
        threads = self._state.threads
        artifact = threads.artifact(quote.artifact_id) if quote.artifact_id else None
        entry = threads.entry(artifact.message_id if artifact else quote.source_message_id or "")
        if entry.task_id != self._thread.task_id:
            message = "The quoted source belongs to another task. Quote only this thread's answers."
            raise Refusal(Reason.SOURCE_OTHER_TASK, message)
        if entry.thread_id != self._thread.id:
            message = "The quoted source belongs to another thread. Quote it there, or fork from it."
            raise Refusal(Reason.SOURCE_OTHER_THREAD, message)
        require_source(self._state, entry)
        return artifact.markdown if artifact else entry.message.text


def require_source(state: State, entry: Entry) -> None:
    message = entry.message
    if message.role != "assistant":
        text = f"Message {entry.id} has the role {message.role}. Only an assistant's answer can be a source."
        raise Refusal(Reason.SOURCE_NOT_ASSISTANT, text)
    if message.status != "completed":
        reason, why = _UNFINISHED[message.status]
        raise Refusal(reason, f"Message {entry.id} {why}")
    if state.threads.is_discarded(entry.id):
        text = f"Message {entry.id} was removed by an edit, retry or rewind. Get the thread again."
        raise Refusal(Reason.SOURCE_DISCARDED, text)


def require_passage(passages: Passages, anchor: Anchor) -> None:
    if anchor.exact not in passages:
        message = "The selected text is not in its source, as written or as rendered. Select it again."
        raise Refusal(Reason.TEXT_NOT_IN_SOURCE, message)
