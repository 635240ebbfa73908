"""A frozen task in words."""

from promptfreeze.core.cache.remedies import ROLLOUT_REMEDY
from promptfreeze.core.wording import dollars, plural, tokens
from promptfreeze_protocol.models.tasks import FrozenInfo

_UNTOUCHED = {
    "signed": "The agent signs its requests",
    "continues": "The provider keeps this conversation's history",
    "unreadable": "The last request was compressed, or not understood",
}


def frozen_line(info: FrozenInfo) -> str:
    if info.not_frozen:
        return f"no. {info.not_frozen}"
    counts = [(info.amendments, "amendment"), (info.appended_tools, "tool")]
    appended = " and ".join(plural(count, noun) for count, noun in counts if count)
    text = f"{appended} appended, about {tokens(info.appended_tokens)}" if appended else "nothing appended"
    return f"{text}. The next request rebuilds it." if info.is_rebuild_due else text


def frozen_notices(info: FrozenInfo | None) -> list[str]:
    if not (info and info.is_held_back):
        return []
    return [f"Cache markers are missing, but this endpoint's rollout allows none. {ROLLOUT_REMEDY}"]


def why_untouched(reason: str) -> str:
    return f"{_UNTOUCHED[reason]}, so it goes out unchanged."


def saving_clause(saved: float) -> str:
    if abs(saved) < 0.00005:
        return "freezing made no difference to the bill"
    return f"freezing {'saved' if saved > 0 else 'cost'} about {dollars(abs(saved))}"


def saving_line(saved: float) -> str:
    return f"F{saving_clause(saved)[1:]}."
