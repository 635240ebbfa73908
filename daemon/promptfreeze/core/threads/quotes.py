"""Quotes: their limits, and the only form in which the model gets them."""

from collections.abc import Iterable, Sequence

import orjson

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.routes import Facts
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import QuotePart

MOST_QUOTES = 50

# JSON escapes for whatever could close the block, or pass for the end of its one line.
_ESCAPES = {code: f"\\u{code:04x}" for code in map(ord, "<>\x85\u2028\u2029")}


def quotes_block(quotes: Iterable[QuotePart]) -> str:
    items = [{"text": q.text, **({"comment": q.comment} if q.comment else {})} for q in quotes]
    payload = orjson.dumps({"version": 1, "quotes": items}).decode().translate(_ESCAPES)
    return f"<quotes>\n{payload}\n</quotes>"


def admit(quotes: Iterable[QuotePart], facts: Facts) -> list[QuotePart]:
    """One quote for each passage, with all of its comments; or a refusal. Nothing is ever cut short."""
    by_passage: dict[object, list[QuotePart]] = {}
    for index, quote in enumerate(quotes):
        anchor = quote.anchor
        place = anchor and (anchor.exact, anchor.prefix or "", anchor.suffix or "")
        by_passage.setdefault((quote.source_message_id, quote.artifact_id, place or index), []).append(quote)
    admitted = [_merged(same) for same in by_passage.values()]
    if len(admitted) > MOST_QUOTES:
        raise Refusal(
            Reason.TOO_MANY_QUOTES,
            f"A message takes at most {MOST_QUOTES} quotes, a branch's origin included; this one would have "
            f"{len(admitted)}. Send some in another message.",
        )
    _check_budgets(admitted, facts)
    return admitted


def _merged(same: list[QuotePart]) -> QuotePart:
    if len(same) == 1:
        return same[0]
    comments = ""
    for comment in dict.fromkeys(quote.comment for quote in same):
        # A draft's quote may hold several comments already.
        if comment and f"\n\n{comment}\n\n" not in f"{comments}\n\n":
            comments += f"\n\n{comment}"
    return same[0].model_copy(update={"comment": comments[2:] or None})


def quote_tokens(quote: QuotePart) -> int:
    return estimate_tokens(quote.text) + estimate_tokens(quote.comment or "")


def _check_budgets(quotes: Sequence[QuotePart], facts: Facts) -> None:
    sizes = [quote_tokens(quote) for quote in quotes]
    for number, size in enumerate(sizes, start=1):
        if size > facts.quote_budget_tokens:
            raise Refusal(
                Reason.QUOTE_OVER_BUDGET,
                f"Quote {number} is about {size:,} tokens, and the route allows "
                f"{facts.quote_budget_tokens:,} for one. Select less.",
            )
    if sum(sizes) > facts.quotes_budget_tokens:
        raise Refusal(
            Reason.QUOTES_OVER_BUDGET,
            f"The quotes are about {sum(sizes):,} tokens together, and the route allows "
            f"{facts.quotes_budget_tokens:,}. Send some in another message.",
        )
