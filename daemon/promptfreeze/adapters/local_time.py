"""Where this machine's days begin."""

import time
from bisect import bisect_left

_WEEK_SECONDS = 7 * 86_400


def utc_offsets() -> dict[str, object]:
    """As `getReport` takes them."""
    return {"utcOffsetMinutes": time.localtime().tm_gmtoff // 60, "earlierOffsets": _earlier_offsets()}


def _earlier_offsets() -> list[dict[str, int]]:
    """Each change of the local UTC offset in the last five years."""

    def offset(at: int) -> int:
        return time.localtime(at).tm_gmtoff // 60

    now, changes = int(time.time()), []
    for start in range(now - _WEEK_SECONDS, now - 260 * _WEEK_SECONDS, -_WEEK_SECONDS):
        if (before := offset(start)) != offset(start + _WEEK_SECONDS):
            seconds = bisect_left(
                range(start, start + _WEEK_SECONDS), True, key=lambda at: offset(at) != before
            )
            changes.append({"until": start + seconds, "minutes": before})
    return changes
