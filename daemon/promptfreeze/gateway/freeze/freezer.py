"""Turns an agent's request into the one that goes out, and keeps what that froze."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from attrs import frozen
from cachetools import LRUCache

from promptfreeze.adapters.frozen_files import KEPT_SECONDS, FrozenFiles, new_id
from promptfreeze.core.cache.freezing import CAREFUL_AGENTS
from promptfreeze.core.freezing import turns
from promptfreeze.core.freezing.record import FrozenPrompt
from promptfreeze.core.freezing.turns import Kin
from promptfreeze.providers.apis import plain_path
from promptfreeze.providers.compile.raw_markers import Layout
from promptfreeze.providers.raw_edits import read_exactly
from promptfreeze.providers.raw_request import BETAS, field_of
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import Freezing

from . import marking, rewriting
from .marking import Habits
from .policy import FreezePolicy, Policies
from .reading import AgentRequest, RequestReader
from .unfrozen import follow_own_cache

_NEW_PROMPTS_BETWEEN_SWEEPS = 100


@frozen(eq=False)
class Plan:
    body: JsonObject
    """The agent's own object, if nothing is changed."""
    note: Freezing
    prompt: FrozenPrompt | None = None
    """To keep, once the upstream has taken the request."""
    kin: Kin | None = None
    beta: str | None = None


class Freezer:
    def __init__(self, home: Home, workspace: Path, clock: Callable[[], float]) -> None:
        self.reader = RequestReader(workspace.as_uri())
        self._clock = clock
        self._files = FrozenFiles(home)
        self._policies = Policies(home, self._files)
        self._habits = Habits()
        self._unstored: LRUCache[str, FrozenPrompt] = LRUCache(256)
        """What may have been a one-off call, or could not be written."""
        self._new_prompts = 0

    def plan(self, request: AgentRequest, url: str) -> Plan:
        api, kin = request.api, self.kin_of(request)
        policy = self._policies.of(api.name, api.base_url_of(plain_path(url)), request.parts.model or "")
        own = Layout(api, request.parts, policy.route.facts)
        has_left_tools_out = kin is not None and bool(kin.prompt.opening.tools) and not request.parts.tools
        if request.is_errand or has_left_tools_out:
            return self._plan_errand(request, kin, policy, own)
        is_asked = kin is not None and self._files.is_rebuild_due(kin.prompt.id)
        prompt = self._next_prompt(request, kin, policy, own, is_asked)
        before = kin.prompt if kin else None
        idle_seconds = self._clock() - before.used_at if before else 0
        unfrozen, own_start, own_entries = follow_own_cache(request, own, before, idle_seconds)
        prompt = prompt.model_copy(update={"own_start": own_start, "own_entries": own_entries})
        body, is_held_back = self._rewritten(request, kin, prompt, policy, own)
        differs = _start_differs(request, prompt)
        prompt = prompt.model_copy(update={"has_differed": prompt.has_differed or differs})
        earlier = [each for each in prompt.additions if each.after < len(request.turn.messages)]
        update = {"added_tokens": prompt.appended_tokens, "readded_tokens": sum(e.tokens for e in earlier)}
        note = note_of(prompt).model_copy(
            update={
                "rebuilt": is_asked,
                "is_held_back": is_held_back,
                "has_other_start": differs,
                "unfrozen": None if body is request.body else unfrozen.model_copy(update=update),
            }
        )
        return Plan(body, note, prompt, kin, None if prompt.stopped else prompt.beta)

    def kin_of(self, request: AgentRequest) -> Kin | None:
        key, beginning = request.speaker.conversation, request.beginning
        prefix = new_id(beginning, key).rpartition("-")[0]
        stored = {each.id: each for each in self._files.with_key(beginning, key)}
        alike = [*(stored | {i: e for i, e in self._unstored.items() if i.startswith(prefix)}).values()]
        if key is None:
            return turns.closest(request.turn, [], alike)
        may_be_a_fork = not alike and request.turn.answered
        return turns.closest(
            request.turn, alike, self._files.beginning_alike(beginning) if may_be_a_fork else []
        )

    def keep(self, request: AgentRequest, kin: Kin | None, prompt: FrozenPrompt, *, rebuilt: bool) -> None:
        self.reader.remember(request)
        self._habits.note(request, kin)
        self._unstored[prompt.id] = prompt
        if not (request.turn.answered or request.parts.tools or request.speaker.conversation):
            return
        with suppress(OSError):
            self._files.put(prompt)
            del self._unstored[prompt.id]
            if kin and rebuilt:
                self._files.note_rebuilt(kin.prompt.id)
        if kin is None or kin.prompt.id != prompt.id:
            if self._new_prompts % _NEW_PROMPTS_BETWEEN_SWEEPS == 0:
                self._files.remove(self._files.unused_since(self._clock() - KEPT_SECONDS))
            self._new_prompts += 1

    def _plan_errand(self, request: AgentRequest, kin: Kin | None, policy: FreezePolicy, own: Layout) -> Plan:
        """One that has a conversation's own start gets it as the conversation does, and changes nothing."""
        if not (kin and kin.is_told and kin.prompt.endpoint == policy.route.endpoint):
            return Plan(request.body, Freezing())
        prompt = kin.prompt
        body, _ = self._rewritten(request, kin, prompt, policy, own)
        beta = None if prompt.stopped else prompt.beta
        return Plan(body, Freezing(), None, kin, beta)

    def _rewritten(
        self, request: AgentRequest, kin: Kin | None, prompt: FrozenPrompt, policy: FreezePolicy, own: Layout
    ) -> tuple[JsonObject, bool]:
        if prompt.stopped:
            return rewriting.unreasoned(request, request.body, prompt.unreasoned), False
        needs = marking.needs_of(request, kin, prompt, self._habits)
        long_ttl = prompt.long_ttl and not request.is_errand
        body, is_held_back = marking.marked(request, own, policy.route, needs, long_ttl)
        body = rewriting.with_opening(request, body, prompt.opening)
        return rewriting.with_history(request, body, prompt, policy.route.facts), is_held_back

    def _next_prompt(
        self, request: AgentRequest, kin: Kin | None, policy: FreezePolicy, own: Layout, is_asked: bool
    ) -> FrozenPrompt:
        turn, now, facts = request.turn, self._clock(), policy.route.facts
        takes_long_ttl = marking.takes_long_ttl(request, policy, own)
        state = {
            "used_at": now,
            "messages": turn.hashes,
            "answered": turn.answered,
            "question": turn.question,
        }
        if kin is None:
            return FrozenPrompt(
                id=new_id(request.beginning, request.speaker.conversation),
                endpoint=policy.route.endpoint,
                frozen_at=now,
                used_at=now,
                opening=turn.opening,
                cache_keys=(key, key)
                if isinstance(key := request.body.get("prompt_cache_key"), str)
                else None,
                # A conversation that is already under way has its cache to lose.
                beta=None if turn.answered else _beta_for_late_tools(request, policy),
                long_ttl=takes_long_ttl
                and policy.prefers_long_ttl
                and not (turn.answered or self._habits.is_one_off(request)),
            ).model_copy(update=state)
        before = kin.prompt
        is_long = before.long_ttl or request.parts.long_ttl or own.has_long_marker
        ttl = facts.long_ttl_seconds if is_long else facts.ttl_seconds
        # Only a marker's TTL is a limit, and a ping renews it.
        is_cold = facts.caching == "markers" and not policy.pings and now - before.used_at >= (ttl or 0)
        prompt = None if is_asked else self._carried_on(request, kin, policy, own, is_cold)
        is_anew = prompt is None
        prompt = prompt or _frozen_anew(request, kin, policy, now, is_asked)
        if kin.has_twin and _binds_reasoning(request, policy) and not drops_bound_reasoning(request):
            prompt, is_anew = prompt.model_copy(update={"unreasoned": len(turn.messages)}), True
        # A new TTL writes the whole prompt again.
        may_change_ttl = is_cold or is_anew or now - before.used_at >= (facts.long_ttl_seconds or 0)
        is_unread = is_cold or kin.shared < before.answered
        state |= _identity(request, kin) | {
            "long_ttl": takes_long_ttl and (policy.prefers_long_ttl if may_change_ttl else before.long_ttl),
            "unread_turns": before.unread_turns + 1 if is_unread else 0,
            "carried_tokens": prompt.carried_tokens + prompt.appended_tokens,
            "unreasoned": min(prompt.unreasoned, len(turn.messages) if is_anew else kin.shared),
        }
        return prompt.model_copy(update=state)

    def _carried_on(
        self, request: AgentRequest, kin: Kin, policy: FreezePolicy, own: Layout, is_cold: bool
    ) -> FrozenPrompt | None:
        """None where the agent's prompt is to be frozen in place of the old one."""
        prompt, turn, route = kin.prompt, request.turn, policy.route
        if prompt.stopped:
            return prompt.model_copy(update={"opening": turn.opening})
        if prompt.endpoint != route.endpoint or (is_cold and not _binds_reasoning(request, policy)):
            return None
        if kin.is_told:
            return prompt
        tools = turns.late_tools(prompt, turn.opening)
        caching = route.facts.caching
        if tools is None or caching == "none" or (caching == "markers" and not marking.may_mark(route, own)):
            return None
        if tools:
            replaces = any(tool.name in prompt.told_tools() for tool in tools)
            definitions = [read_exactly(tool.definition.encode()) for tool in tools]
            late = request.api.late_tools(definitions, route.facts, replaces=replaces)
            if not (late and prompt.opening.tools):
                return None
            betas = [prompt.beta, *request.parts.settings.get(BETAS, ())]
            if not (late.beta in betas if late.beta else route.rollout == "enabled"):
                return None
        return turns.appended(kin, turn, tools)


def note_of(prompt: FrozenPrompt) -> Freezing:
    return Freezing(
        id=prompt.id,
        frozen_at=prompt.frozen_at,
        amendments=sum(bool(addition.text) for addition in prompt.additions),
        appended_tools=sum(len(addition.tools) for addition in prompt.additions),
        appended_tokens=prompt.appended_tokens,
        stopped=prompt.stopped,
    )


def _frozen_anew(
    request: AgentRequest, kin: Kin, policy: FreezePolicy, now: float, is_asked: bool
) -> FrozenPrompt:
    before, turn = kin.prompt, request.turn
    opening = turns.in_first_order(before, turn.opening)
    is_same = not before.additions and opening.is_like(before.opening)
    update = {
        "endpoint": policy.route.endpoint,
        "opening": opening,
        "additions": (),
        "carried_tokens": 0,
        "stopped": None,
        "frozen_at": before.frozen_at if is_same and not is_asked else now,
    }
    if not is_same or before.endpoint != policy.route.endpoint:
        update["beta"] = _beta_for_late_tools(request, policy)
    if not is_same and _binds_reasoning(request, policy) and not drops_bound_reasoning(request):
        update["unreasoned"] = len(turn.messages)
    return before.model_copy(update=update)


def _identity(request: AgentRequest, kin: Kin) -> JsonObject:
    """A fork or a branch gets a prompt of its own, so that the conversation that it left can go on."""
    before, key = kin.prompt, request.speaker.conversation
    if kin.is_own and kin.shared >= before.answered:
        return {}
    if key is None and (kin.goes_on or (kin.is_told and request.turn.hashes == before.messages)):
        return {}
    own_key = request.body.get("prompt_cache_key")
    keys = (own_key, before.cache_keys[1]) if before.cache_keys and isinstance(own_key, str) else None
    return {"id": new_id(request.beginning, key), "cache_keys": keys}


def _beta_for_late_tools(request: AgentRequest, policy: FreezePolicy) -> str | None:
    route, speaker = policy.route, request.speaker
    if route.rollout != "enabled" or speaker.subscription or speaker.agent in CAREFUL_AGENTS:
        return None
    late = request.api.late_tools([], route.facts, replaces=False)
    return late.beta if late and request.parts.tools else None


def _binds_reasoning(request: AgentRequest, policy: FreezePolicy) -> bool:
    return policy.route.facts.binds_reasoning and any(each.has_reasoning for each in request.turn.messages)


def drops_bound_reasoning(request: AgentRequest) -> bool:
    """The agent has asked the provider to."""
    binding = field_of(request.body.get("thinking"), "block_binding")
    return bool(field_of(binding, "prefix_mismatch_behavior") == "drop_block")


def _start_differs(request: AgentRequest, prompt: FrozenPrompt) -> bool:
    return not prompt.stopped and (bool(prompt.additions) or not request.turn.opening.is_like(prompt.opening))
