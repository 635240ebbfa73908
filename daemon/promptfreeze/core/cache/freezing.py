"""What `--freeze` saved on a request, or could have."""

from promptfreeze_protocol.models.causes import Cause, FreezingProspect
from promptfreeze_protocol.models.observed import Unfrozen
from promptfreeze_protocol.models.usage import Usage

from .causes import MENDED_BY_FREEZING
from .pricing import Tariff, price
from .sent_request import SentRequest

CAREFUL_AGENTS = ("Claude Code", "Codex")
"""They keep their own prompts frozen, and their markers in place."""
_MENDED_BY_MARKERS = ("moving_note", "no_markers", "marker_stuck", "look_back", "system_unmarked")
# The others take no base URL, speak another API, or are not known to be plain.
_PROVIDERS_WITH_A_BASE_URL = {
    "OpenCode": ("anthropic", "openai", "openrouter", "deepseek"),
    "Cline": ("openai-compatible", "openai-native"),
}
# A larger change may be let through.
_MOST_CHANGED_LINES = 40


def prospect(request: SentRequest, cause: Cause) -> FreezingProspect | None:
    """For a request that lost something to this cause."""
    route, shape, freezing = request.route, request.shape, request.freezing
    is_logged = request.source == "transcript" and _could_use_a_gateway(request)
    if (
        route is None
        or request.purpose != "turn"
        or request.continues
        or not (is_logged or request.source == "gateway")
    ):
        return None
    changes = [cause, *(shape.changes or () if shape else request.hints)]
    if not all(_is_mended(request, each) for each in changes) or (shape and shape.against == "parent"):
        return None
    if shape and shape.against and cause.kind != "system_unmarked":
        return None
    if freezing:
        return "needs_rollout" if freezing.is_held_back else None
    # A transcript's agent marks its requests, or it would have had nothing to lose.
    has_own = request.has_cache_fields or (is_logged and route.facts.caching == "markers")
    needs_markers = route.facts.caching == "markers" or cause.kind in _MENDED_BY_MARKERS
    needs_fields = cause.kind == "tools_added" or (needs_markers and not has_own)
    return "needs_both" if needs_fields and route.rollout != "enabled" else "mends"


def _could_use_a_gateway(request: SentRequest) -> bool:
    if request.route is None or request.agent not in _PROVIDERS_WITH_A_BASE_URL:
        return False
    return request.logged_provider in (*_PROVIDERS_WITH_A_BASE_URL[request.agent], request.route.name)


def _is_mended(request: SentRequest, cause: Cause) -> bool:
    assert request.route
    facts = request.route.facts
    if cause.kind == "tools_added":
        is_plain = not (cause.removed or cause.changed or request.subscription)
        takes_them = facts.late_tools and request.route.api != "openai-chat"
        return is_plain and takes_them and request.agent not in CAREFUL_AGENTS
    if cause.kind in _MENDED_BY_MARKERS:
        is_guessed = cause.kind == "system_unmarked" and request.agent in CAREFUL_AGENTS
        return facts.caching in ("markers", "breakpoints") and not is_guessed
    return cause.kind in MENDED_BY_FREEZING and (cause.count or 0) <= _MOST_CHANGED_LINES


def saving(request: SentRequest, tariff: Tariff) -> float | None:
    """An estimate, below zero where it cost more. None without `--freeze`, or without a price."""
    usage, freezing = request.usage, request.freezing
    if freezing is None or usage is None or usage.read_tokens is None:
        return None
    # Both sides are at list prices, and their output is the same.
    sent = usage.model_copy(
        update={"reported_cost": None, "steps": None, "output_tokens": 0, "web_searches": None}
    )
    cost = price(sent, tariff, long_ttl=bool(request.shape and request.shape.long_ttl))
    if cost is None or (unfrozen := freezing.unfrozen) is None:
        return None if cost is None else 0.0
    own_cost = price(_unfrozen_usage(sent, unfrozen), tariff, long_ttl=unfrozen.long_ttl)
    return None if own_cost is None else own_cost - cost


def _unfrozen_usage(sent: Usage, unfrozen: Unfrozen) -> Usage:
    prompt = max(0, sent.prompt_tokens - unfrozen.added_tokens)
    read = min(prompt, max(0, (sent.read_tokens or 0) - unfrozen.readded_tokens))
    if unfrozen.read_share is not None:
        read = min(read, round(unfrozen.read_share * prompt))
    written = None if sent.written_tokens is None else max(0, round(unfrozen.cached_share * prompt) - read)
    counts = {"prompt_tokens": prompt, "read_tokens": read, "written_tokens": written}
    return sent.model_copy(update=counts | {"long_written_tokens": None})
