"""Why a request read what it did from the cache, and what that lost."""

from typing import Literal

from attrs import evolve, frozen

from promptfreeze.core import wording
from promptfreeze_protocol.models.usage import Explanation, MissReason, Usage

from .cache_entry import CacheEntry, facts_of
from .pricing import Tariff, price_loss
from .sent_request import SentRequest

# A shortfall up to this size is no miss.
_SLACK_TOKENS = 64
# An implicit cache that has a minimum stores whole intervals, of up to about 2,048 tokens.
_INTERVAL_SLACK_TOKENS = 2_176

# After these, what follows the change is new text, which no cache could have held.
_REWRITES = {
    "compaction": "the history was compacted",
    "edit": "a message was edited",
    "rewind": "the thread was rewound",
}
_REPAIRS = {
    "history_repair": "tool calls and results were paired again",
    "reasoning_dropped": "earlier reasoning was dropped",
}
_DIAGNOSES: dict[str, MissReason] = {
    "model_changed": "route_drift",
    "tools_changed": "tools_changed",
    "system_changed": "system_changed",
    "messages_changed": "history_changed",
    "input_changed": "history_changed",
    "context_compacted": "history_changed",
    "prompt_cache_key_changed": "params_changed",
    "text_format_changed": "params_changed",
    "reasoning_effort_changed": "params_changed",
    "verbosity_changed": "params_changed",
    "service_tier_changed": "params_changed",
}
CAUSES: dict[MissReason, str] = {
    "hit": "the request read all that it could reuse",
    "cold_start": "nothing of this conversation was cached yet",
    "partly_warm": "only the start of the prompt was in the cache",
    "expired": "the cache expired",
    "route_drift": "the request went another way than the one before, and met another cache",
    "below_minimum": "the prompt is shorter than the least that this model caches",
    "no_markers": "no cache marker reached the model",
    "usage_unavailable": "the provider reported no cache counts",
    "rebuilt": "the prompt was rebuilt",
    "tools_changed": "the tool list changed",
    "params_changed": "a request setting changed",
    "system_changed": "the system prompt changed",
    "history_changed": "earlier history changed",
    "provider_miss": "the provider missed a prefix that was unchanged and warm",
}


@frozen
class Finding:
    reason: MissReason
    reusable: int | None = None
    lost: int | None = None
    cause: str | None = None
    """Where more is known than the reason says."""
    estimated: bool = False


def explain(
    sending: SentRequest, previous: CacheEntry | None, resumed: CacheEntry | None, tariff: Tariff
) -> Explanation:
    """`previous` is from the thread's last turn; `resumed` from the longest one that this request repeats."""
    usage, shape = sending.usage, sending.shape
    found = _find(sending, previous, resumed)
    lost_cost = None
    if usage and found.lost is not None:
        lost_cost = price_loss(usage, tariff, found.lost, long_ttl=bool(shape and shape.long_ttl))
    is_change = found.reason == "rebuilt" or found.reason.endswith("_changed")
    sources = list(shape.sources) if shape and is_change else []
    return Explanation(
        reason=found.reason,
        summary=_summary(found, lost_cost, sources),
        eligibility=shape.eligibility if shape else None,
        warmth=_warmth(previous, sending.started_at),
        evidence=sending.diagnosis,
        position=shape.history_differs_at if shape and found.reason == "history_changed" else None,
        sources=sources,
        idle_seconds=max(0.0, sending.started_at - previous.touched_at) if previous else None,
        reusable_tokens=found.reusable,
        lost_tokens=found.lost,
        lost_cost=lost_cost,
    )


def repeated_tokens(sending: SentRequest, previous: CacheEntry | None, resumed: CacheEntry | None) -> int:
    """What the request would read from a cache that never expired."""
    if previous is None or _difference(sending, previous):
        return resumed.tokens if resumed and not _difference(sending, resumed, whole=False) else 0
    return min(previous.tokens, sending.usage.prompt_tokens) if sending.usage else previous.tokens


def _find(sending: SentRequest, previous: CacheEntry | None, resumed: CacheEntry | None) -> Finding:
    usage, facts = sending.usage, facts_of(sending.route)
    if facts.caching == "none" and not (usage and usage.read_tokens):
        return Finding("no_markers", 0, 0, "this route has no prompt cache")
    if usage is None:
        return Finding("usage_unavailable", cause="the provider reported no usage")
    if usage.read_tokens is None:
        return Finding("usage_unavailable")
    read = usage.read_tokens
    if not read and not usage.written_tokens and (uncached := _why_uncached(sending, usage, previous)):
        return uncached

    stores_intervals = facts.caching == "implicit" and facts.min_cached_tokens
    slack = _INTERVAL_SLACK_TOKENS if stores_intervals else _SLACK_TOKENS
    if previous is None or not previous.stored or (not read and previous.tokens <= slack):
        if read and usage.prompt_tokens - read <= slack:
            return Finding("hit", read, 0)
        # A local server shares the first few tokens of its chat template with any prompt.
        return Finding("partly_warm" if read > _SLACK_TOKENS else "cold_start", read, 0)

    reusable = min(previous.tokens, usage.prompt_tokens)
    difference = _difference(sending, previous)
    if read and reusable - read <= slack and not (difference and previous.tokens - read > slack):
        if sending.shape and sending.shape.forked and read <= previous.tokens:
            cause = "the fork read its history from the cache, up to the answer that it starts from"
            return Finding("partly_warm", reusable, 0, cause)
        return Finding("hit", max(read, reusable), 0)
    if difference and difference.reason == "history_changed" and _is_rewrite(sending):
        return _after_rewrite(sending, usage, difference, previous, resumed, slack)
    found = _expiry(sending, previous) or difference or _unexplained(sending, read, previous, slack)
    return evolve(found, reusable=reusable, lost=max(0, reusable - read))


def _why_uncached(sending: SentRequest, usage: Usage, previous: CacheEntry | None) -> Finding | None:
    """For a request that neither read nor wrote."""
    facts = facts_of(sending.route)
    eligibility = sending.shape.eligibility if sending.shape else None
    minimum = facts.min_cached_tokens
    if usage.prompt_tokens < minimum if minimum else eligibility == "below-minimum":
        return Finding("below_minimum", 0, 0)
    if facts.caching != "markers" or (usage.written_tokens is None and eligibility != "no-markers"):
        return None
    reusable = 0
    if previous and not previous.has_expired(sending.started_at):
        reusable = repeated_tokens(sending, previous, None)
    cause = "the endpoint ignored the cache markers" if eligibility == "eligible" else None
    return Finding("no_markers", reusable, reusable, cause)


def _difference(sending: SentRequest, earlier: CacheEntry, *, whole: bool = True) -> Finding | None:
    """The first way in which the request is known not to extend an earlier one."""
    shape = sending.shape
    moved = earlier.endpoint != (sending.route.endpoint if sending.route else None)
    if shape is None or earlier.system_hash is None:
        if earlier.snapshot_hash and sending.snapshot_hash not in (None, earlier.snapshot_hash):
            return Finding("rebuilt")
        if moved:
            return Finding("route_drift")
        if sending.usage and sending.usage.prompt_tokens < earlier.prompt_tokens - _SLACK_TOKENS:
            return Finding("history_changed", cause="the prompt is shorter than the one before")
        return None
    changes: dict[MissReason, bool] = {
        "route_drift": moved,
        "tools_changed": shape.tools_hash != earlier.tools_hash,
        "system_changed": shape.system_hash != earlier.system_hash,
        "params_changed": shape.params_hash != earlier.params_hash,
    }
    for reason, changed in changes.items():
        if changed:
            return Finding("rebuilt" if "rebuild" in shape.breaks else reason)
    if not whole or shape.history_differs_at is None:
        return None
    causes = [cause for name, cause in (_REWRITES | _REPAIRS).items() if name in shape.breaks]
    cause = causes[0] if causes else CAUSES["history_changed"]
    return Finding("history_changed", cause=f"{cause} (from message {shape.history_differs_at + 1})")


def _is_rewrite(sending: SentRequest) -> bool:
    return sending.shape is None or any(name in _REWRITES for name in sending.shape.breaks)


def _after_rewrite(
    sending: SentRequest,
    usage: Usage,
    change: Finding,
    previous: CacheEntry,
    resumed: CacheEntry | None,
    slack: int,
) -> Finding:
    """Only what comes before the change could have been read."""
    shape, read = sending.shape, usage.read_tokens or 0
    if shape is None:
        return change
    if resumed:
        reusable = min(resumed.tokens, usage.prompt_tokens)
    else:
        kernel = round(shape.kernel_tokens * usage.prompt_tokens / max(1, shape.estimated_tokens))
        cacheable = kernel >= (facts_of(sending.route).min_cached_tokens or 0)
        reusable = read or min(kernel, usage.prompt_tokens) * cacheable
    if reusable - read <= slack:
        return evolve(change, reusable=max(read, reusable), lost=0)
    found = _expiry(sending, resumed or previous) or change
    return evolve(found, reusable=reusable, lost=reusable - read, estimated=resumed is None)


def _expiry(sending: SentRequest, footprint: CacheEntry) -> Finding | None:
    if footprint.is_from_the_future(sending.started_at) and not _difference(sending, footprint):
        return Finding("expired", cause="the cache probably expired, but the clock was set back")
    if not footprint.has_expired(sending.started_at):
        return None
    idle = wording.duration(sending.started_at - footprint.touched_at)
    return Finding("expired", cause=f"the cache expired after {idle} idle")


def _unexplained(sending: SentRequest, read: int, previous: CacheEntry, slack: int) -> Finding:
    if sending.diagnosis and (reason := _DIAGNOSES.get(sending.diagnosis.code)):
        return Finding(reason, cause=f"{CAUSES[reason]}, according to the provider")
    if read and previous.missed_tokens and abs(read - previous.missed_tokens) <= slack:
        # It read the very entry that the request before it could not see.
        return Finding("route_drift", cause="the endpoint spreads requests over separate caches")
    if sending.shape is None:
        if read:
            return Finding("partly_warm")
        return Finding("provider_miss", cause="the host changed its prefix, or the provider lost it")
    if sending.shape.has_images != previous.has_images and facts_of(sending.route).caching == "markers":
        cause = "the conversation got its first image, after which this provider caches its messages anew"
        return Finding("params_changed", cause=cause)
    if previous.ttl_seconds is None:
        return Finding("provider_miss", cause="the provider missed an unchanged prefix")
    return Finding("provider_miss")


def _warmth(previous: CacheEntry | None, now: float) -> Literal["warm", "expired", "cold", "unknown"]:
    if previous is None or not previous.stored:
        return "cold"
    if previous.ttl_seconds is None or previous.is_from_the_future(now):
        return "unknown"
    return "expired" if previous.has_expired(now) else "warm"


def _summary(found: Finding, lost_cost: float | None, sources: list[str]) -> str:
    cause = found.cause or CAUSES[found.reason]
    if sources:
        more = f" and {len(sources) - 3} more" if len(sources) > 3 else ""
        cause += f" ({', '.join(sources[:3])}{more})"
    if not found.lost:
        return f"{cause[0].upper()}{cause[1:]}."
    about = "about " if found.estimated else ""
    if lost_cost is None:
        return f"This request lost {about}{wording.tokens(found.lost)} of its cache because {cause}."
    return f"This request cost {about}{wording.dollars(lost_cost)} extra because {cause}."
