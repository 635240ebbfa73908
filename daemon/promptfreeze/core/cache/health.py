"""Whether a task's cache is working, judged from its counted requests."""

from attrs import frozen

from promptfreeze_protocol.models.usage import Explanation, HealthStatus, WarningReason

from .sent_request import SentRequest

MIN_COUNTED_TOKENS = 4_096
_HEALTHY_RATE = 0.3
_NEAR_CONTEXT_RATE = 0.9
_LOW_REQUESTS_TO_WARN = 3
_REAL_SHARE = 0.2
_LOSS_WINDOW = 5
_LOSSES_TO_WARN = 3
_RATES_KEPT = 20


@frozen
class Evidence:
    status: HealthStatus = "waiting"
    warning: WarningReason | None = None
    counts_missing: bool = False
    samples: int = 0
    rates: tuple[float, ...] = ()
    losses: tuple[bool, ...] = ()
    low_row: int = 0
    """How many requests in a row had a low rate without improving."""
    low_row_best: int = 0
    """The most tokens that one of them read."""


def is_counted(request: SentRequest) -> bool:
    usage = request.usage
    return request.purpose == "turn" and usage is not None and usage.prompt_tokens >= MIN_COUNTED_TOKENS


def advance(before: Evidence, request: SentRequest, explanation: Explanation) -> Evidence:
    """The evidence after a counted request."""
    usage = request.usage
    if usage is None or usage.read_tokens is None:
        return Evidence(counts_missing=True)
    read = usage.read_tokens
    rate = min(1.0, read / usage.prompt_tokens)

    lost = explanation.lost_tokens or 0
    is_known = request.shape is not None or request.source == "transcript"
    is_excused = is_known and (explanation.reason == "rebuilt" or bool(explanation.deliberate) or not lost)
    is_loss = is_known and not is_excused and lost >= _REAL_SHARE * (explanation.reusable_tokens or 0)
    losses = (*before.losses, is_loss)[-_LOSS_WINDOW:]

    if rate >= _HEALTHY_RATE or is_excused:
        low_row, best = 0, 0
    elif before.low_row and read <= before.low_row_best:
        low_row, best = before.low_row + 1, before.low_row_best
    else:
        low_row, best = 1, read

    warning: WarningReason | None = None
    limit = request.compact_at_tokens
    if limit and usage.prompt_tokens >= limit and rate < _NEAR_CONTEXT_RATE and not is_excused:
        warning = "near_context_low_hit_rate"
    elif low_row >= _LOW_REQUESTS_TO_WARN:
        warning = "cache_not_improving"
    elif sum(losses) >= _LOSSES_TO_WARN:
        warning = "repeated_loss"
    return Evidence(
        status="warning" if warning else "healthy" if rate >= _HEALTHY_RATE else "warming",
        warning=warning,
        samples=before.samples + 1,
        rates=(*before.rates, rate)[-_RATES_KEPT:],
        losses=losses,
        low_row=low_row,
        low_row_best=best,
    )
