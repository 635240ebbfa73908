"""One request in words. `explain` prints them too, so this loads no model."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from promptfreeze.core.wording import dollars, duration

if TYPE_CHECKING:
    from promptfreeze_protocol.models.causes import Remedy
    from promptfreeze_protocol.models.usage import Attempt, Explanation

HEADINGS = (
    *("#", "Time", "Model", "Idle", "Prompt", "Read", "Written"),
    *("First token", "Cost", "Extra", "Reason"),
)


def attempt_cells(attempt: Attempt) -> list[str]:
    usage, why = attempt.usage, attempt.explanation
    counts = (usage.prompt_tokens, usage.read_tokens, usage.written_tokens) if usage else (None,) * 3
    words = remarks(attempt) + ["by choice"] * bool(why.deliberate)
    return [
        str(attempt.number),
        start_time(attempt),
        attempt.model or "-",
        "-" if why.idle_seconds is None else duration(why.idle_seconds),
        *("unknown" if count is None else f"{count:,}" for count in counts),
        "-" if attempt.first_token_ms is None else f"{attempt.first_token_ms:,.0f} ms",
        dollars(attempt.cost),
        "-" if why.lost_tokens == 0 else dollars(why.lost_cost),
        why.reason + (f" ({', '.join(words)})" if words else ""),
    ]


def with_evidence(why: Explanation) -> str:
    return f"{why.summary} The provider says: {why.evidence.code}." if why.evidence else why.summary


def is_waste(why: Explanation) -> bool:
    return bool(why.lost_tokens and not why.deliberate)


def remedy_line(remedy: Remedy) -> str:
    return f"{remedy.summary} Run `{remedy.command}`." if remedy.command else remedy.summary


def remarks(attempt: Attempt) -> list[str]:
    return [word for word in (attempt.purpose, attempt.outcome) if word not in ("turn", "completed")]


def start_time(attempt: Attempt) -> str:
    return datetime.fromtimestamp(attempt.started_at).strftime("%b %d %H:%M:%S")
