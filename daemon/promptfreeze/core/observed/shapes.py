"""How an observed request relates to the warm entry that it could best have read."""

from collections.abc import Sequence

from attrs import evolve

from promptfreeze.core.cache.causes import REWRITES
from promptfreeze.core.cache.sent_request import RequestShape
from promptfreeze.core.routes import Facts
from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.observed import ObservedPrompt, ObserveRequestParams
from promptfreeze_protocol.models.requests import PrefixBreak
from promptfreeze_protocol.models.usage import Eligibility, Purpose

from . import obstacles
from .history_diff import goes_on_altered, hashes, history_change, shared_length, tokens
from .kernel_diff import comparable, detail_of, is_accident, kernel_changes
from .matching import Conversation, changed_files, estimated_tokens, flattens
from .outlines import role_of

_BREAKS: dict[CauseKind, PrefixBreak] = {"compacted": "compaction", "edited": "edit", "rewound": "rewind"}


def first_shape(prompt: ObservedPrompt, eligibility: Eligibility, facts: Facts) -> RequestShape:
    """Of a request that is compared with no other."""
    is_marked_only = obstacles.needs_markers(prompt, facts)
    return RequestShape(
        tools_hash=prompt.tools.hash,
        system_hash=prompt.system.hash,
        params_hash=prompt.params_hash,
        eligibility="no-markers" if is_marked_only and not prompt.marked else eligibility,
        estimated_tokens=estimated_tokens(prompt),
        kernel_tokens=prompt.tools.tokens + prompt.system.tokens,
        long_ttl=prompt.long_ttl,
        has_images=prompt.has_images,
        marked_tokens=obstacles.marked_tokens(prompt) if is_marked_only else None,
    )


def within(
    conversation: Conversation, shape: RequestShape, prompt: ObservedPrompt, purpose: Purpose, facts: Facts
) -> RequestShape:
    """Compared with the conversation's last turn."""
    if conversation.last is None or not conversation.turns:
        return shape
    last, prompt = comparable(conversation.last), comparable(prompt)
    shared = shared_length(last.messages, prompt.messages)
    linked = evolve(shape, previous_attempt_id=conversation.turns[-1][1])
    has_own_start = (prompt.tools.hash, prompt.system.hash) != (last.tools.hash, last.system.hash)
    if (purpose != "turn" and (has_own_start or not shared)) or _is_flat_copy(last, prompt):
        return _side_request(last, linked, prompt, purpose) or shape
    files = list(changed_files(last, prompt, shared)) or None
    changes = _as_own_prompt(kernel_changes(last, prompt, files))
    kept = unchanged = tokens(last.messages[:shared])
    if shared < len(last.messages):
        change = history_change(last.messages, prompt.messages, shared, compacted=conversation.compacted)
        changes.append(change.cause.model_copy(update={"files": None if changes else files}))
        kept, unchanged = kept + change.kept_tokens, unchanged + change.unchanged_tokens
        earlier = [attempt for length, attempt in conversation.turns if length <= shared]
        linked = evolve(
            linked,
            history_differs_at=shared,
            resumes_attempt_id=earlier[-1] if earlier else None,
            breaks=(_BREAKS[change.cause.kind],) if change.cause.kind in REWRITES else (),
        )
    whole, start = max(1, estimated_tokens(last)), _kept_start(last, prompt)
    found = [
        obstacles.marker_obstacle(last, prompt, start + unchanged, facts),
        obstacles.reasoning_obstacle(last.messages, prompt.messages[len(last.messages) :]),
        obstacles.billing_obstacle(last, prompt, conversation.base_url),
        _unmarked_start(last, facts) if linked.breaks else None,
        obstacles.unmarked_message(last, prompt, linked, facts),
    ]
    answer = prompt.messages[shared:] if conversation.calls and not changes else []
    replay, answer_tokens = obstacles.replay_obstacle(conversation.calls, answer, shared)
    return evolve(
        linked,
        sources=tuple(files or ()),
        changes=tuple(changes),
        obstacles=tuple(filter(None, [*found, replay])),
        extra_tokens=answer_tokens,
        kept_share=(start + kept) / whole,
        unchanged_share=(start + unchanged) / whole,
    )


def among(
    others: Sequence[Conversation],
    shape: RequestShape,
    seen: ObserveRequestParams,
    purpose: Purpose,
    facts: Facts,
) -> RequestShape:
    """For a conversation's first request. `others` are the workspace's recent ones, latest first."""
    others = [
        each for each in others if each.turns and (each.api, each.base_url) == (seen.api, seen.base_url)
    ]
    alike = [each for each in others if each.model == seen.model]
    return (
        _altered_copy(alike, shape, seen.prompt, purpose, facts)
        or _fork(alike, shape, seen.prompt, facts)
        or _fork(others, shape, seen.prompt, facts)
        or (_new_chat(alike, shape, seen, facts) if purpose == "turn" else None)
        or shape
    )


def _altered_copy(
    others: Sequence[Conversation],
    shape: RequestShape,
    prompt: ObservedPrompt,
    purpose: Purpose,
    facts: Facts,
) -> RequestShape | None:
    """It repeats another conversation flattened, or with a change early in its history."""
    lasts = [(each, each.last) for each in others if each.last]
    if any(shared_length(last.messages, prompt.messages) == len(last.messages) > 1 for _, last in lasts):
        return None
    for each, last in lasts:
        if _is_flat_copy(last, prompt) or goes_on_altered(last.messages, prompt.messages):
            found = within(each, shape, prompt, purpose, facts)
            if found.changes and not found.breaks:
                return evolve(found, against="parent")
    return None


def _is_flat_copy(last: ObservedPrompt, prompt: ObservedPrompt) -> bool:
    """A first message that was only edited also holds the words of the old one."""
    if not flattens(last, prompt) or any(role_of(piece) == "assistant" for piece in prompt.messages):
        return False
    copies_first = bool(prompt.detail and prompt.detail.flattens == last.messages[0].hash)
    return not copies_first or (not prompt.tool_count and prompt.system.hash != last.system.hash)


def _as_own_prompt(changes: list[Cause]) -> list[Cause]:
    """Keeping the tools would not mend a request that has another system prompt too."""
    is_own = [change.kind for change in changes[:2]] == ["tools_left_out", "system_changed"]
    return [Cause(kind="own_prompt"), *changes[2:]] if is_own else changes


def _fork(
    others: Sequence[Conversation], shape: RequestShape, prompt: ObservedPrompt, facts: Facts
) -> RequestShape | None:
    """It repeats a whole request of another conversation, and has an answer to it."""
    turns = [
        (length, attempt, each.last)
        for each in others
        if each.last and (shared := shared_length(each.last.messages, prompt.messages))
        for length, attempt in each.turns
        if length <= shared and length < len(prompt.messages)
    ]
    if not turns:
        return None
    length, attempt, last = max(turns, key=lambda turn: turn[0])
    history, is_latest = tokens(last.messages[:length]), length == len(last.messages)
    start = _kept_start(last, prompt)
    obstacle = obstacles.marker_obstacle(last, prompt, start + history, facts) if is_latest else None
    return evolve(
        shape,
        previous_attempt_id=attempt,
        against="parent",
        changes=tuple(_as_own_prompt(kernel_changes(last, prompt))),
        obstacles=(obstacle,) if obstacle else (),
        kept_share=(start + history) / max(1, last.tools.tokens + last.system.tokens + history),
    )


def _new_chat(
    others: Sequence[Conversation], shape: RequestShape, seen: ObserveRequestParams, facts: Facts
) -> RequestShape | None:
    """It starts as another conversation did, or would have but for an accident."""
    # Where a known agent gives each session a key of its own, or marks no start, no sharing was meant.
    is_own_program = seen.speaker.agent is None
    found = []
    for each in others:
        detail = detail_of(each.last) if each.last else None
        ttl = facts.long_ttl_seconds if each.last and each.last.long_ttl else facts.ttl_seconds
        if each.last is None or detail is None or seen.answer.started_at - each.seen_at > (ttl or 3600):
            continue
        files = list(changed_files(each.last, seen.prompt, len(each.last.messages))) or None
        changes, unmarked = kernel_changes(each.last, seen.prompt, files), _unmarked_start(each.last, facts)
        is_meant = (
            (is_accident(change, each.last, seen.prompt) and not change.files)
            or (is_own_program and change.setting == "prompt_cache_key")
            for change in changes
        )
        if all(is_meant) and (is_own_program or not unmarked):
            marked = [marker.tokens for marker in detail.markers if marker.part != "messages"]
            found.append(
                evolve(
                    shape,
                    previous_attempt_id=each.turns[-1][1],
                    against="earlier_chat",
                    changes=tuple(changes),
                    obstacles=(unmarked,) if unmarked else (),
                    extra_tokens=marked[-1]
                    if marked and facts.caching != "implicit"
                    else shape.kernel_tokens,
                )
            )
    return min(found, key=lambda each: len(each.changes or ()), default=None)


def _side_request(
    last: ObservedPrompt, shape: RequestShape, prompt: ObservedPrompt, purpose: Purpose
) -> RequestShape | None:
    """One that repeats most of the history behind its own start. A title never meant to read the cache."""
    history, sent = tokens(last.messages), hashes(prompt.messages)
    repeated = [piece for piece in last.messages if piece.hash in sent]
    shared, changes, kept = shared_length(last.messages, prompt.messages), [], tokens(repeated)
    if shared < len(last.messages):
        change = history_change(last.messages, prompt.messages, shared, compacted=False)
        if change.cause.kind not in REWRITES and (shared or repeated):
            changes, kept = [change.cause], max(kept, tokens(last.messages[:shared]) + change.kept_tokens)
    if flattens(last, prompt):
        changes, kept = [Cause(kind="flattened")], min(history, tokens([prompt.system, *prompt.messages]))
    elif 2 * kept > history and (purpose == "compaction" or len(repeated) > 1):
        changes = [*kernel_changes(last, prompt), *changes]
        if not changes or any(change.kind == "system_changed" for change in changes):
            changes = [Cause(kind="own_prompt")]
    else:
        return None
    share = min(1.0, (_kept_start(last, prompt) + kept) / max(1, estimated_tokens(last)))
    return evolve(shape, changes=tuple(changes), kept_share=share, has_own_prompt=True)


def _unmarked_start(prompt: ObservedPrompt, facts: Facts) -> Cause | None:
    detail = detail_of(prompt)
    if detail is None or facts.caching not in ("markers", "breakpoints"):
        return None
    return None if any(each.part != "messages" for each in detail.markers) else Cause(kind="system_unmarked")


def _kept_start(old: ObservedPrompt, new: ObservedPrompt) -> int:
    return min(old.tools.tokens, new.tools.tokens) + min(old.system.tokens, new.system.tokens)
