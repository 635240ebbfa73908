"""Why a request read what it did from the cache, what that lost, and what it leaves there."""

from collections.abc import Callable
from typing import Literal

from attrs import evolve, frozen

from promptfreeze.core import wording
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.usage import Explanation, Usage

from .cache_entry import CacheEntry, facts_of, left_by
from .causes import DELIBERATE, KINDS, REASONS, REWRITES, describe
from .differences import differences
from .findings import Finding, find, fresh_start
from .freezing import prospect
from .pricing import Tariff, bill, price_loss
from .remedies import Situation, remedy_for
from .sent_request import SentRequest

# Mending one of these means writing to the cache what was sent plain, which costs extra.
_UNWRITTEN = ("no_markers", "markers_ignored", "marker_stuck")
_UNEXPLAINED = ("provider_miss", "separate_caches", "unknown")


@frozen
class Verdict:
    explanation: Explanation
    repeated_tokens: int
    """Of its own conversation: what the request would read from a cache that never expired."""
    left: CacheEntry | None
    """Only a turn leaves one."""


def explain(
    request: SentRequest,
    previous: CacheEntry | None,
    resumed: CacheEntry | None,
    tariff: Tariff,
    situation: Callable[[], Situation],
) -> Verdict:
    """`previous` is from the request that it is compared with; `resumed` from the longest that it repeats."""
    usage, shape = request.usage, request.shape
    previous = previous if previous and _is_within_reach(request, previous) else None
    changes = differences(request, previous) if previous else []
    found = find(request, previous, resumed, changes)
    lost_cost, owed = _price(request, usage, found, previous, tariff) if usage else (None, 0.0)
    if usage and shape and shape.has_own_prompt and lost_cost == 0:
        # Its own, shorter prompt was the cheaper way.
        found = fresh_start(usage)
    own = None if shape and shape.against else previous
    cause = found.cause
    freezing = prospect(request, cause) if cause and found.lost else None
    remedy = None
    if cause and found.lost:
        remedy = remedy_for(cause.kind, evolve(situation(), freezing=freezing) if freezing else situation())
    explanation = Explanation(
        freezing=freezing,
        reason=found.reason,
        summary=_summary(found, lost_cost) + _further_cause(found, changes),
        eligibility=shape.eligibility if shape else None,
        warmth=_warmth(previous if found.lost else own, request.started_at),
        evidence=request.diagnosis,
        position=cause.message if cause and found.reason == "history_changed" else None,
        sources=(cause.files or []) if cause else [],
        idle_seconds=max(0.0, request.started_at - own.touched_at) if own else None,
        reusable_tokens=found.reusable,
        lost_tokens=found.lost,
        lost_cost=lost_cost,
        cause=cause,
        remedy=remedy,
        deliberate=True if cause and cause.kind in DELIBERATE else None,
    )
    repeated = _repeated_tokens(request, own, resumed, changes) if own else 0
    if request.purpose != "turn":
        return Verdict(explanation, repeated, None)
    kind = cause.kind if cause else None
    left = left_by(
        request,
        own,
        repeated,
        missed_tokens=repeated if found.lost and kind in _UNEXPLAINED else 0,
        switches=own.switches + 1 if own and (kind in DELIBERATE or kind == "repeated_switch") else 0,
        unpaid_premium=owed,
    )
    return Verdict(explanation, repeated, left)


def _is_within_reach(request: SentRequest, entry: CacheEntry) -> bool:
    """A request is not blamed for missing another's entry that it could not have read in any case."""
    shape, now = request.shape, request.started_at
    if shape is None:
        return not any(hint.kind == "own_prompt" for hint in request.hints)
    if not (shape.against or shape.has_own_prompt):
        return True
    # A fork that switches the model gives up its parent's cache.
    is_same_cache = shape.against == "parent" or (
        request.route is not None and entry.endpoint == request.route.endpoint
    )
    return (
        is_same_cache and entry.started_at <= now and not (entry.is_unwritten(now) or entry.has_expired(now))
    )


def _repeated_tokens(
    request: SentRequest, previous: CacheEntry, resumed: CacheEntry | None, changes: list[Cause]
) -> int:
    prompt_tokens = request.usage.prompt_tokens if request.usage else previous.tokens
    if changes:
        is_same_start = all(KINDS[change.kind].reason == "history_changed" for change in changes)
        is_same_kernel = resumed and (resumed.system_hash, resumed.tools_hash) == (
            previous.system_hash,
            previous.tools_hash,
        )
        return resumed.tokens if resumed and is_same_start and is_same_kernel else 0
    return (
        0
        if request.shape is None and previous.has_shrunk_to(prompt_tokens)
        else min(previous.tokens, prompt_tokens)
    )


def _price(
    request: SentRequest, usage: Usage, found: Finding, previous: CacheEntry | None, tariff: Tariff
) -> tuple[float | None, float]:
    """The cost above that of the mended request, and the write premium to set against the next."""
    if found.lost is None:
        return None, 0.0
    shape, kind = request.shape, found.cause.kind if found.cause else None
    long_ttl = bool(shape and shape.long_ttl)
    lost_cost = price_loss(usage, tariff, found.lost, long_ttl=long_ttl)
    plain = usage.prompt_tokens - (usage.read_tokens or 0) - (usage.written_tokens or 0)
    could_write = (
        facts_of(request.route).caching in ("markers", "breakpoints") and found.reason != "below_minimum"
    )
    if lost_cost is None or not (found.lost or (plain and could_write)):
        return lost_cost, 0.0
    rates = tariff.at(usage.prompt_tokens)
    new = max(0, min(plain, usage.prompt_tokens - (found.reusable or 0))) * could_write
    premium = bill((new, rates.writing(long_ttl)), (-new, rates.input)) or 0.0
    if kind not in _UNWRITTEN:
        return max(0.0, lost_cost - (bill((found.unsent, rates.read)) or 0.0)), premium
    balance = lost_cost - premium - (previous.unpaid_premium if previous else 0.0)
    return max(0.0, balance), max(0.0, -balance)


def _warmth(previous: CacheEntry | None, now: float) -> Literal["warm", "expired", "cold", "unknown"]:
    if previous is None or not previous.stored:
        return "cold"
    if previous.ttl_seconds is None or previous.is_from_the_future(now):
        return "unknown"
    return "expired" if previous.has_expired(now) else "warm"


def _further_cause(found: Finding, changes: list[Cause]) -> str:
    """Mending the first change gains little while a second one stands. A switch brings others with it."""
    kinds = [change.kind for change in changes]
    if not (found.lost and found.cause and found.cause.kind in kinds) or found.cause.kind in DELIBERATE:
        return ""
    later = [each for each in changes[kinds.index(found.cause.kind) + 1 :] if each.kind not in REWRITES]
    return f" Besides, {describe(later[0])}." if later else ""


def _summary(found: Finding, lost_cost: float | None) -> str:
    because = found.words or (describe(found.cause) if found.cause else REASONS[found.reason])
    if not found.lost:
        return f"{because[0].upper()}{because[1:]}."
    about = "about " if found.estimated else ""
    if not lost_cost:
        return f"This request lost {about}{wording.tokens(found.lost)} of its cache because {because}."
    return f"This request cost {about}{wording.dollars(lost_cost)} extra because {because}."
