"""Decides, from how a conversation has gone, which cache fields its request gets."""

import re
from typing import NamedTuple

from attrs import evolve
from cachetools import LRUCache

from promptfreeze.core.cache.freezing import CAREFUL_AGENTS
from promptfreeze.core.freezing.record import FrozenPrompt
from promptfreeze.core.freezing.turns import Kin
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.routes import Route
from promptfreeze.providers.compile.raw_markers import (
    Layout,
    MarkerNeeds,
    missing_markers,
    with_long_ttl,
    with_markers,
)
from promptfreeze.providers.encoding import sends
from promptfreeze.providers.raw_request import field_of
from promptfreeze_protocol.models.base import JsonObject

from .policy import FreezePolicy
from .reading import AgentRequest

_MARKER = re.compile(rb'"cache_control"\s*:\s*\{')
# After this many writes in a row that nobody read, the next is not worth its premium.
_MOST_UNREAD = 2


class Marked(NamedTuple):
    body: JsonObject
    is_held_back: bool = False
    """A marker is missing that the route's rollout does not allow."""


class Habits:
    """Whether the conversations that open with a given prompt go on. One-off calls are not worth a write."""

    def __init__(self) -> None:
        self._unanswered: LRUCache[str, int] = LRUCache(1_024)

    def note(self, request: AgentRequest, kin: Kin | None) -> None:
        key = _key(request)
        self._unanswered[key] = 0 if kin and kin.goes_on else self._unanswered.get(key, 0) + 1

    def is_repeated(self, request: AgentRequest) -> bool:
        return _key(request) in self._unanswered

    def is_one_off(self, request: AgentRequest) -> bool:
        if (count := self._unanswered.get(_key(request))) is not None and not 0 < count < _MOST_UNREAD:
            return count > 0
        choice = request.body.get("tool_choice")
        is_forced = field_of(choice, "type") in ("tool", "function")
        return is_forced or not (request.turn.opening.tools or request.turn.answered)


def may_mark(route: Route, own: Layout) -> bool:
    caching = route.facts.caching
    if caching == "markers" and not own.api.takes_cache_control:
        return False
    field = "cache_control" if caching == "markers" else "prompt_cache_breakpoint"
    is_in_use = bool(own.marked or own.request.marked or own.request.explicit_only)
    return caching in ("markers", "breakpoints") and (is_in_use or sends(route, field))


def takes_long_ttl(request: AgentRequest, policy: FreezePolicy, own: Layout) -> bool:
    route, speaker = policy.route, request.speaker
    # A subscription's quota is not money, and a subagent does not pause.
    if not policy.may_lengthen_ttl or speaker.subscription or speaker.parent:
        return False
    if route.facts.caching == "markers":
        return route.rollout != "off" and may_mark(route, own)
    is_in_use = bool(request.body.get("prompt_cache_options"))
    return "prompt_cache_retention" not in request.body and (
        is_in_use or sends(route, "prompt_cache_options")
    )


def needs_of(request: AgentRequest, kin: Kin | None, prompt: FrozenPrompt, habits: Habits) -> MarkerNeeds:
    messages = request.turn.messages
    answers = range(min(kin.prompt.answered, kin.shared), len(messages)) if kin else ()
    answer_at = next((at for at in answers if messages[at].is_answer), None)
    is_careful = request.speaker.agent in CAREFUL_AGENTS
    needs = MarkerNeeds(
        writes_history=prompt.unread_turns < _MOST_UNREAD if kin else not habits.is_one_off(request),
        writes_start=not (kin or is_careful) and habits.is_repeated(request),
        guesses_notes=not is_careful,
        notes_move=bool(kin and kin.lost_its_end),
        answer_at=answer_at,
        appended_blocks=sum(
            1 + len(each.tools) for each in prompt.additions if each.after >= (answer_at or 0)
        ),
    )
    return evolve(needs, writes_history=False, guesses_notes=False) if request.is_errand else needs


def marked(request: AgentRequest, own: Layout, route: Route, needs: MarkerNeeds, long_ttl: bool) -> Marked:
    body, facts = request.body, route.facts
    if not own.spots or _has_unknown_markers(request, own):
        return Marked(body)
    size = request.turn.tokens() + request.turn.opening.tool_tokens
    missing = missing_markers(own, needs) if 2 * size >= (facts.min_cached_tokens or 0) else []
    if long_ttl:
        body = with_long_ttl(body, own)
    if may_mark(route, own):
        return Marked(with_markers(body, own, missing, long_ttl))
    return Marked(body, is_held_back=any(is_needed for _, is_needed in missing))


def _has_unknown_markers(request: AgentRequest, own: Layout) -> bool:
    """They would count against the limit too."""
    if own.facts.caching != "markers":
        return False
    return len(_MARKER.findall(request.raw)) != len(own.marked) + own.request.marked


def _key(request: AgentRequest) -> str:
    opening = request.turn.opening
    return short_hash(opening.system + "".join(sorted(opening.tool_hashes.values())))
