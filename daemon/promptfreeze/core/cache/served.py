"""Reads a request's usage in the light of the request itself, and of the turn before it."""

from attrs import evolve

from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.usage import Usage

from .cache_entry import CacheEntry
from .sent_request import SentRequest

# Below this, counting the cached tokens twice cannot be told from a turn's ordinary growth.
_LEAST_TELLING_TOKENS = 1_024
_NEARLY = 0.03


def as_served(request: SentRequest, previous: CacheEntry | None) -> SentRequest:
    """The request with the model that answered it, and with counts that describe one prompt."""
    usage, route, hints = request.usage, request.route, request.hints
    if usage is None:
        return request
    kinds = {step.kind for step in usage.steps or ()}
    if "fallback" in kinds and route and usage.model:
        route = evolve(route, model=usage.model)
    if "compaction" in kinds:
        hints = (*hints, Cause(kind="compacted"))
    if usage.read_tokens == 0 and usage.written_tokens is None and _has_no_markers(request):
        usage = usage.model_copy(update={"written_tokens": 0})
    if "sum" in kinds:
        usage = _first_run(usage, previous)
    elif not kinds and _counts_the_cache_twice(request, usage, previous):
        cached = (usage.read_tokens or 0) + (usage.written_tokens or 0)
        usage = usage.model_copy(update={"prompt_tokens": usage.prompt_tokens - cached})
    is_same = usage is request.usage and not kinds
    return request if is_same else evolve(request, usage=usage, route=route, hints=hints)


def _has_no_markers(request: SentRequest) -> bool:
    """To a model that caches only where it is asked to."""
    return request.shape is not None and request.shape.eligibility == "no-markers"


def _first_run(usage: Usage, previous: CacheEntry | None) -> Usage:
    """From totals over several runs, each of which read the prefix again. A token is written only once."""
    read, written = usage.read_tokens or 0, usage.written_tokens or 0
    if not read:
        return usage
    held = previous.tokens if previous and previous.stored else 0
    rest = usage.prompt_tokens - read
    if read >= held and (written < held or not held):
        return usage.model_copy(update={"prompt_tokens": held + rest, "read_tokens": held})
    # Either the prefix was written again, or the tools' results are longer than it is.
    unknown = dict.fromkeys(("read_tokens", "written_tokens", "long_written_tokens"))
    return usage.model_copy(update=unknown | {"prompt_tokens": max(rest, held)})


def _counts_the_cache_twice(request: SentRequest, usage: Usage, previous: CacheEntry | None) -> bool:
    """Some proxies put the cached tokens into Anthropic's `input_tokens`, or add them to a total again."""
    cached = (usage.read_tokens or 0) + (usage.written_tokens or 0)
    given = usage.prompt_tokens - cached
    raw = request.raw_usage or {}
    is_from_anthropic = raw.get("input_tokens") == given or "cache_creation_input_tokens" in raw
    if not (_LEAST_TELLING_TOKENS <= cached <= given and is_from_anthropic):
        return False
    is_all_cached = given - cached <= _NEARLY * given
    estimate = request.shape.estimated_tokens if request.shape else None
    if estimate and previous and previous.estimated_tokens:
        # The last turn shows how this model's count relates to our estimate.
        growth = (estimate - previous.estimated_tokens) * previous.prompt_tokens / previous.estimated_tokens
        margin = abs(growth) / 3 + _NEARLY * previous.prompt_tokens
        expected = previous.prompt_tokens + growth
        return abs(given - expected) <= margin < (usage.prompt_tokens - expected) / 2
    if estimate:
        return is_all_cached and usage.prompt_tokens > 1.7 * estimate
    # The request was not seen, but the prompt would have doubled almost exactly.
    return previous is not None and 0 <= given - previous.prompt_tokens <= _NEARLY * given and is_all_cached
