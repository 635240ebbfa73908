"""What can keep a request from reading a prefix that it repeats unchanged."""

from collections.abc import Sequence
from itertools import groupby

from promptfreeze.core.cache.sent_request import RequestShape
from promptfreeze.core.routes import Facts
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.observed import MarkerPlace, ObservedPrompt, Piece, PromptDetail

from .history_diff import WORTH_A_MARKER_TOKENS, tokens, unanswered_start
from .kernel_diff import detail_of
from .outlines import OutlinedBlock, is_respelled, read_message, role_of

_PARTS = {"tools": "the tools", "system": "the system prompt"}


def needs_markers(prompt: ObservedPrompt, facts: Facts) -> bool:
    """Nothing is cached but what the request marks."""
    detail = detail_of(prompt)
    return facts.caching == "markers" or (
        facts.caching == "breakpoints" and bool(detail and detail.explicit_only)
    )


def marked_tokens(prompt: ObservedPrompt) -> int | None:
    """The estimate up to the last marker."""
    detail = detail_of(prompt)
    if not (detail and detail.markers):
        return None
    last = detail.markers[-1]
    if last.part != "messages":
        return last.tokens
    after = sum(
        block.tokens for block in _blocks(prompt.messages[last.message : last.message + 1])[last.block + 1 :]
    )
    return tokens([prompt.tools, prompt.system, *prompt.messages[: last.message + 1]]) - after


def marker_obstacle(old: ObservedPrompt, new: ObservedPrompt, unchanged: int, facts: Facts) -> Cause | None:
    """`unchanged` is the estimate of the start that the two share."""
    before, after = detail_of(old), detail_of(new)
    if not (before and after) or facts.caching not in ("markers", "breakpoints"):
        return None
    if needs_markers(old, facts) and (marked := marked_tokens(old)) is not None and marked < unchanged:
        return Cause(kind="marker_stuck", markers=_places(before))
    if (
        needs_markers(new, facts)
        and (reach := marked_tokens(new)) is not None
        and _ends_sooner(after, before)
    ):
        # An entry is only looked for at a marker, or before one.
        return Cause(kind="marker_stuck", markers=_places(after)) if reach < unchanged else None
    if facts.caching == "markers":
        distance = _blocks_to_marker(before, after, new.messages)
    else:
        # An entry is looked for at the end of each user message and of each run of tool results.
        roles = [role_of(piece) for piece in new.messages[len(old.messages) :]]
        distance = (
            sum(len(list(run)) if role == "user" else role == "tool" for role, run in groupby(roles)) - 1
        )
    if distance < facts.look_back:
        return None
    places = _places(after) + ["the last message"] * (not needs_markers(new, facts))
    return Cause(kind="look_back", count=distance, markers=places, message=len(old.messages) - 1)


def unmarked_message(
    old: ObservedPrompt, new: ObservedPrompt, shape: RequestShape, facts: Facts
) -> Cause | None:
    """For a rewrite whose unchanged start has a long part at which no earlier request ended."""
    at = shape.history_differs_at
    if at is None or not shape.breaks or facts.caching == "implicit":
        return None
    same = unanswered_start(old.messages, new.messages, at)
    if "edit" in shape.breaks and shape.resumes_attempt_id is None:
        # These answers are examples, since no request was ever made for them.
        same = max(same, tokens(old.messages[:at]))
    return Cause(kind="message_unmarked", message=at) if same >= WORTH_A_MARKER_TOKENS else None


def billing_obstacle(old: ObservedPrompt, new: ObservedPrompt, base_url: str) -> Cause | None:
    """Only Anthropic's own API is known to take the line out."""
    before, after = detail_of(old), detail_of(new)
    has_changed = before and after and before.billing_line != after.billing_line
    return Cause(kind="billing_line") if has_changed and "//api.anthropic.com" not in base_url else None


def replay_obstacle(calls: str | None, answer: Sequence[Piece], at: int) -> tuple[Cause | None, int]:
    """For a server that keeps what it generated. Gives the cause, and the size of the replayed answer."""
    turn = next(groupby(answer, key=role_of), (None, ()))
    replayed = list(turn[1]) if turn[0] == "assistant" else []
    generated = read_message(calls).blocks
    sent = [
        (number, b) for number, piece in enumerate(replayed) for b in _blocks([piece]) if b.kind == "call"
    ]
    for made, (number, block) in zip(generated, sent, strict=False):
        if is_respelled(made, block):
            return Cause(kind="replay_differs", message=at + number, block="call"), tokens(replayed)
    return None, 0


def reasoning_obstacle(old: Sequence[Piece], added: Sequence[Piece]) -> Cause | None:
    """Older models discard a turn's reasoning when the user speaks again."""
    if not any(map(_is_users_word, added)):
        return None
    first = None
    for number in reversed(range(len(old))):
        if _is_users_word(old[number]):
            break
        if any(block.kind == "reasoning" for block in _blocks([old[number]])):
            first = number
    return None if first is None else Cause(kind="reasoning_dropped", message=first, block="reasoning")


def _is_users_word(piece: Piece) -> bool:
    return role_of(piece) == "user" and all(block.kind != "result" for block in _blocks([piece]))


def _blocks_to_marker(before: PromptDetail, after: PromptDetail, messages: Sequence[Piece]) -> int:
    """From the previous entry to the nearest marker at or after it. Some clouds count each block."""
    entry = before.markers[-1] if before.markers else None
    if entry is None or entry.part != "messages":
        return 0
    later = (each for each in after.markers if each.part == "messages" and _order(each) >= _order(entry))
    marker = next(later, None)
    return (
        len(_blocks(messages[entry.message : marker.message])) - entry.block + marker.block if marker else 0
    )


def _ends_sooner(one: PromptDetail, other: PromptDetail) -> bool:
    def end(detail: PromptDetail) -> tuple[int, int]:
        return max((_order(each) for each in detail.markers if each.part == "messages"), default=(-1, 0))

    return end(one) < end(other)


def _order(marker: MarkerPlace) -> tuple[int, int]:
    return marker.message, marker.block


def _blocks(pieces: Sequence[Piece]) -> list[OutlinedBlock]:
    return [block for piece in pieces for block in read_message(piece.outline).blocks if not block.nested]


def _places(detail: PromptDetail) -> list[str]:
    return list(
        dict.fromkeys(_PARTS.get(each.part, f"message {each.message + 1}") for each in detail.markers)
    )
