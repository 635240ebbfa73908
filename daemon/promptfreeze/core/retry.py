"""When to send a failed request again."""

from .request import Failure

MAX_TRIES = 3
_FIRST_DELAY = 0.5
_LONGEST_DELAY = 8.0
_LONGEST_HINT = 120.0


def retry_delay(failure: Failure, tries: int, jitter: float) -> float | None:
    """Seconds to wait after `tries` failed sends, or None to give up. `jitter` is random, from 0 to 1."""
    if failure.kind != "transient" or tries >= MAX_TRIES:
        return None
    if failure.retry_after is not None and failure.retry_after > 0:
        return failure.retry_after if failure.retry_after <= _LONGEST_HINT else None
    return min(_FIRST_DELAY * 2.0 ** (tries - 1), _LONGEST_DELAY) * (1 - jitter / 4)
