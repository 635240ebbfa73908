"""What a request left in the provider's cache, as far as its usage and the clock can tell."""

from collections.abc import Mapping

from attrs import evolve, frozen

from promptfreeze.core.routes import Facts, Route

from .sent_request import SentRequest

# A cache with no documented TTL (a local server, DeepSeek) is taken to be worth protecting for this long.
_ASSUMED_TTL_SECONDS = 3600
_UNKNOWN_FACTS = Facts()
SLACK_TOKENS = 64
"""A shortfall up to this size is no miss."""


@frozen
class CacheEntry:
    endpoint: str | None
    started_at: float
    touched_at: float
    """When it was last written or read. A ping moves this."""
    prompt_tokens: int
    tokens: int
    """What the next request could read, if the cache works."""
    stored: bool
    """False where the provider said that it cached nothing."""
    ttl_seconds: float | None = None
    long_ttl: bool = False
    tools_hash: str | None = None
    system_hash: str | None = None
    params_hash: str | None = None
    snapshot_hash: str | None = None
    has_images: bool = False
    in_fork: bool = False
    pinged: bool = False
    missed_tokens: int = 0
    """The size of a warm, unchanged prefix that this request failed to read."""
    estimated_tokens: int = 0
    """The size that its bytes suggested, or 0."""
    first_token_seconds: float = 0.0
    """From `started_at` until the entry could be read, where that is known."""
    settings: Mapping[str, str] | None = None
    switches: int = 0
    """How many requests in a row, up to this one, switched the model or the effort."""
    unpaid_premium: float = 0.0
    """What writing its unmarked text would have cost. A later loss from that text is smaller by as much."""
    answered_by: str | None = None
    """The model that the answer named."""

    @property
    def model(self) -> str | None:
        return self.endpoint.split(" ", 2)[-1] if self.endpoint else None

    def is_unwritten(self, now: float) -> bool:
        """Its own request had not been answered yet."""
        return self.first_token_seconds > 0 and abs(now - self.started_at) < self.first_token_seconds

    def has_shrunk_to(self, prompt_tokens: int) -> bool:
        return prompt_tokens < self.prompt_tokens - SLACK_TOKENS

    @property
    def warm_until(self) -> float | None:
        return self.touched_at + self.ttl_seconds if self.stored and self.ttl_seconds else None

    def has_expired(self, now: float) -> bool:
        return self.ttl_seconds is not None and now >= self.touched_at + self.ttl_seconds

    def is_probably_warm(self, now: float) -> bool:
        return self.stored and abs(now - self.touched_at) < (self.ttl_seconds or _ASSUMED_TTL_SECONDS)

    def is_from_the_future(self, now: float) -> bool:
        """The clock was set back, so its age is unknown. Overlapping requests explain a smaller lead."""
        return self.ttl_seconds is not None and self.touched_at >= now + self.ttl_seconds


def facts_of(route: Route | None) -> Facts:
    return route.facts if route else _UNKNOWN_FACTS


def left_by(
    request: SentRequest,
    previous: CacheEntry | None,
    carried: int,
    *,
    missed_tokens: int,
    switches: int,
    unpaid_premium: float,
) -> CacheEntry | None:
    """`carried` is the part of the previous entry that the request repeats."""
    usage, shape, facts = request.usage, request.shape, facts_of(request.route)
    if usage is None and (shape is None or request.outcome == "failed"):
        return None
    if usage is None:
        prompt_tokens, tokens, stored = shape.estimated_tokens if shape else 0, carried, carried > 0
    else:
        prompt_tokens = usage.prompt_tokens
        counted = (usage.read_tokens or 0) + (usage.written_tokens or 0)
        is_exact = facts.caching != "implicit" and usage.written_tokens is not None
        tokens = counted if is_exact and counted else prompt_tokens - prompt_tokens % facts.read_granularity
        if facts.caching == "none" or (not counted and prompt_tokens < (facts.min_cached_tokens or 0)):
            tokens = 0
        stored = tokens > 0 and not (facts.caching == "markers" and is_exact and not counted)
    long_ttl = _has_long_ttl(request, previous)
    return CacheEntry(
        endpoint=request.route.endpoint if request.route else None,
        started_at=request.started_at,
        touched_at=request.started_at,
        prompt_tokens=prompt_tokens,
        tokens=tokens,
        stored=stored,
        ttl_seconds=(long_ttl and facts.long_ttl_seconds) or facts.ttl_seconds,
        long_ttl=long_ttl,
        tools_hash=shape.tools_hash if shape else None,
        system_hash=shape.system_hash if shape else None,
        params_hash=shape.params_hash if shape else None,
        snapshot_hash=request.snapshot_hash,
        has_images=bool(shape and shape.has_images),
        in_fork=bool((shape and shape.forked) or (previous and previous.in_fork)),
        estimated_tokens=shape.estimated_tokens if shape else 0,
        first_token_seconds=(request.first_token_ms or 0.0) / 1000,
        settings=request.settings,
        missed_tokens=missed_tokens,
        switches=switches,
        unpaid_premium=unpaid_premium,
        answered_by=usage.model if usage else None,
    )


def renewed(entry: CacheEntry, request: SentRequest) -> CacheEntry:
    """After a ping, or another request that read the thread's prefix without becoming part of it."""
    return evolve(
        entry,
        touched_at=max(entry.touched_at, request.started_at),
        pinged=entry.pinged or request.purpose == "ping",
    )


def _has_long_ttl(request: SentRequest, previous: CacheEntry | None) -> bool:
    """The bill is better evidence than the request: a reseller may drop the TTL that was asked for."""
    usage = request.usage
    if usage and usage.written_tokens and usage.long_written_tokens is not None:
        return 2 * usage.long_written_tokens > usage.written_tokens
    if usage and usage.read_tokens and not usage.written_tokens and previous:
        return previous.long_ttl
    return bool(request.shape and request.shape.long_ttl)
