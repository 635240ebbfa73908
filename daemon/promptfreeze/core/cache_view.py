"""A task's cache in words: what is true of it now, which is not always what its last request saw."""

from attrs import frozen

from promptfreeze_protocol.models.usage import Health
from promptfreeze_protocol.models.view import Banner

from .cache.attempt_text import remedy_line
from .cache.health import MIN_COUNTED_TOKENS

_FULL_HIT_RATE = 0.9
_HITS_TO_RECOVER = 2
_WARNINGS = {
    "near_context_low_hit_rate": (
        "The conversation is near its limit, and much of it is not read from the cache."
    ),
    "cache_not_improving": "Three requests in a row read little or nothing from the cache.",
    "repeated_loss": "Three of the last five requests paid again for text that was already cached.",
}
_WRITES_AGAIN = "The next request writes it again."


@frozen
class CacheView:
    banner: Banner
    status: str | None = None
    """A few words, for beside the prompt's freshness."""
    warm_until: float | None = None


def describe_cache(task_id: str, health: Health, now: float, *, is_rebuilt: bool) -> CacheView:
    """`is_rebuilt` says that no request has been sent with the task's present prompt."""
    has_expired = health.warm_until is not None and health.warm_until <= now
    warm_until = None if is_rebuilt or has_expired else health.warm_until
    if health.status == "warning" and not _has_recovered(health):
        return CacheView(_warning(task_id, health), None, warm_until)
    if health.status in ("disabled", "waiting"):
        return CacheView(_no_verdict(health), None, warm_until)
    if is_rebuilt:
        banner = Banner(severity="info", title="The new prompt is not cached yet", detail=_WRITES_AGAIN)
        return CacheView(banner, "not cached yet")
    if has_expired:
        banner = Banner(severity="info", title="The cache has probably expired", detail=_WRITES_AGAIN)
        return CacheView(banner, "cache expired")
    rate = health.hit_rate or 0
    read = f"{rate:.0%} of the last request was read from it."
    if health.status == "warming":
        return CacheView(
            Banner(severity="info", title="The cache is warming up", detail=read), None, warm_until
        )
    return CacheView(
        Banner(severity="ok", title="The cache is working", detail=read), f"{rate:.0%} cached", warm_until
    )


def _has_recovered(health: Health) -> bool:
    """The losses still count, so that one more brings the warning back."""
    latest = health.recent_hit_rates[-_HITS_TO_RECOVER:]
    return health.warning_reason == "repeated_loss" and min(latest, default=0) >= _FULL_HIT_RATE


def _warning(task_id: str, health: Health) -> Banner:
    reason, miss = health.warning_reason or "cache_not_improving", health.last_miss
    step = None
    if reason == "near_context_low_hit_rate":
        step = "Compact it, or start a new task."
    elif miss and miss.remedy:
        step = remedy_line(miss.remedy)
    elif not miss or miss.reason == "provider_miss":
        step = "Check that the route supports caching."
    more = f"`promptfreeze explain --task {task_id}` gives each miss's cause."
    return Banner(
        severity="warning", title="The cache keeps missing", detail=_WARNINGS[reason], remedy=step, more=more
    )


def _no_verdict(health: Health) -> Banner:
    if health.status == "disabled":
        return Banner(severity="info", title="No cache", detail="This route does not cache prompts.")
    if health.waiting_reason:
        detail = "The provider sent no cache counts with the last request."
        return Banner(severity="info", title="Waiting for cache counts", detail=detail)
    detail = f"Requests count from {MIN_COUNTED_TOKENS:,} prompt tokens."
    return Banner(severity="info", title="Waiting for a request", detail=detail)
