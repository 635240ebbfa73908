"""A thread's unsent message, and the origin quote that a branch starts with."""

from collections.abc import Callable, Iterable
from itertools import takewhile

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Quote, QuotePart
from promptfreeze_protocol.models.threads import Draft, DraftEdit

from .quotes import quote_tokens
from .records import DraftRecord, Entry, ThreadRecord


def origin_quote(thread: ThreadRecord, newest_first: Iterable[Entry]) -> list[QuotePart]:
    """Derived from the fork, until the branch's first user message takes it."""
    own = takewhile(lambda entry: entry.thread_id == thread.id, newest_first)
    if thread.fork_anchor is None or any(entry.message.role == "user" for entry in own):
        return []
    origin = QuotePart(
        id=f"{thread.id}-origin",
        kind="branch-origin",
        text=thread.fork_anchor.exact,
        source_message_id=thread.fork_message_id,
        anchor=thread.fork_anchor,
    )
    return [origin]


def stored_draft(text: str, quotes: list[QuotePart]) -> DraftRecord:
    origin_comment = next((quote.comment for quote in quotes if _is_origin(quote)), None)
    return DraftRecord(text, tuple(quote for quote in quotes if not _is_origin(quote)), origin_comment)


def edited(
    draft: Draft, edits: Iterable[DraftEdit], freeze: Callable[[Quote], QuotePart]
) -> tuple[str, list[QuotePart]]:
    text, quotes = draft.text, list(draft.quotes)
    for edit in edits:
        if edit.op == "setText":
            text = edit.text
            continue
        if edit.op == "addQuote":
            quotes.append(freeze(edit.quote))
            continue
        index = _position(quotes, edit.quote_id)
        if edit.op == "commentQuote":
            quotes[index] = quotes[index].model_copy(update={"comment": comment_of(edit.comment)})
            continue
        first = quotes[0]
        quote = quotes.pop(index)
        if edit.op == "moveQuote":
            quotes.insert(edit.index, quote)
        if _is_origin(first) and first not in quotes[:1]:
            message = "A branch's origin quote stays first, and cannot be removed. Fork again to change it."
            raise Refusal(Reason.ORIGIN_FIXED, message)
    return text, quotes


def size(text: str, quotes: Iterable[QuotePart]) -> int:
    return estimate_tokens(text) + sum(map(quote_tokens, quotes))


def comment_of(text: str | None) -> str | None:
    return text if text and text.strip() else None


def _is_origin(quote: QuotePart) -> bool:
    return quote.kind == "branch-origin"


def _position(quotes: list[QuotePart], quote_id: str) -> int:
    for index, quote in enumerate(quotes):
        if quote.id == quote_id:
            return index
    raise Refusal(Reason.UNKNOWN_QUOTE, f"The draft has no quote {quote_id!r}. Get the draft again.")
