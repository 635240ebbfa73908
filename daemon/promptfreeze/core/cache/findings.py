"""How much a request could have read from the cache, and which cause kept it from that."""

import re

from attrs import evolve, frozen

from promptfreeze.core import wording
from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.usage import MissReason, Usage

from .cache_entry import SLACK_TOKENS, CacheEntry, facts_of
from .causes import DELIBERATE, KINDS, REWRITES
from .differences import reported_cause
from .sent_request import RequestShape, SentRequest

# An implicit cache that has a minimum stores whole intervals, of up to about 2,048 tokens.
_INTERVAL_SLACK_TOKENS = 2_176
# How far a size that was estimated from bytes may be off.
_ESTIMATE_ERROR = 0.25
_MOST_TOKENS_PER_ESTIMATE = 1.6
# More than a server that stores whole blocks of tokens leaves over.
_LEAST_TELLING_TOKENS = 1_024
# Servers that name no interval store whole blocks, of up to this size.
_BLOCK_TOKENS = 256
# Whoever switches on a third request in a row is not a person making up their mind.
_MOST_DELIBERATE_SWITCHES = 2
_WRITE_ZERO_FOR_NO_COUNT = ("OpenCode", "Cline")
_MAKER_OR_DATE = re.compile(r"^.*/|-\d{4}-?\d\d-?\d\d$")


@frozen
class Finding:
    reason: MissReason
    reusable: int | None = None
    lost: int | None = None
    cause: Cause | None = None
    words: str | None = None
    """Where more is known than the cause or the reason says."""
    estimated: bool = False
    unsent: int = 0
    """Tokens that the mended request would also have read, and that this one did not hold."""


def find(
    request: SentRequest, previous: CacheEntry | None, resumed: CacheEntry | None, changes: list[Cause]
) -> Finding:
    """`changes` are the request's differences from `previous`."""
    usage, facts = request.usage, facts_of(request.route)
    if facts.caching == "none" and not (usage and usage.read_tokens):
        return Finding("no_markers", 0, 0, words="this route has no prompt cache")
    if usage is None:
        words = "the provider refused the request" if request.rejected else "the provider reported no usage"
        return Finding("usage_unavailable", words=words)
    if usage.doubt:
        return Finding("usage_unavailable", words=f"the provider's counts cannot be true: {usage.doubt}")
    if usage.read_tokens is None:
        return Finding("usage_unavailable")
    stores_intervals = facts.caching == "implicit" and facts.min_cached_tokens
    slack = _INTERVAL_SLACK_TOKENS if stores_intervals else SLACK_TOKENS
    case = _Case(request, usage, usage.read_tokens, slack, changes)
    if not case.read and not usage.written_tokens and (uncached := case.why_uncached(previous)):
        return uncached
    # A server that speaks Anthropic's API may cache by itself, and count no writes.
    is_automatic = case.read > slack and request.shape and request.shape.eligibility == "no-markers"
    if (
        previous is None
        or not (previous.stored or is_automatic)
        or (not case.read and previous.tokens <= slack)
    ):
        return case.fresh()
    if request.shape and request.shape.against == "earlier_chat":
        return case.after_earlier_chat(request.shape)
    return case.after(previous, resumed)


def _undated(model: str) -> str:
    return _MAKER_OR_DATE.sub("", model)


def fresh_start(usage: Usage, slack: int = SLACK_TOKENS) -> Finding:
    """For a request that had nothing of its own in the cache."""
    read = usage.read_tokens or 0
    if read and usage.prompt_tokens - read <= slack:
        return Finding("hit", read, 0)
    # A local server shares the first few tokens of its chat template with any prompt.
    return Finding("partly_warm" if read > SLACK_TOKENS else "cold_start", read, 0)


@frozen
class _Case:
    request: SentRequest
    usage: Usage
    read: int
    slack: int
    changes: list[Cause]

    def fresh(self) -> Finding:
        return fresh_start(self.usage, self.slack)

    def why_uncached(self, previous: CacheEntry | None) -> Finding | None:
        """For a request that neither read nor wrote."""
        facts, shape, usage = facts_of(self.request.route), self.request.shape, self.usage
        eligibility, minimum = shape.eligibility if shape else None, facts.min_cached_tokens
        if usage.prompt_tokens < minimum if minimum else eligibility == "below-minimum":
            return Finding("below_minimum", 0, 0)
        if eligibility != "no-markers" and (facts.caching != "markers" or usage.written_tokens is None):
            return None
        if previous and (change := self._change_on_an_automatic_cache(previous)):
            kept = round(previous.prompt_tokens * (shape.kept_share if shape else 1))
            return self._lost_to(change, min(kept, usage.prompt_tokens))
        cause = Cause(kind="markers_ignored" if eligibility == "eligible" else "no_markers")
        marked = shape.marked_tokens if shape else None
        if marked and self._scaled(marked) * (1 - _ESTIMATE_ERROR) < (minimum or 0):
            cause = self._obstacle("marker_stuck") or Cause(kind="marker_stuck")
        reusable = 0
        if previous and not previous.has_expired(self.request.started_at):
            if shape and shape.against == "earlier_chat":
                reusable = self._scaled(shape.extra_tokens) * (not self.changes)
            elif previous.tokens:
                reusable = self._unchanged(previous)
        is_unsure = self.request.source == "transcript" and self.request.agent in _WRITE_ZERO_FOR_NO_COUNT
        words = "no cache marker reached the model, unless a proxy hid the counts" if is_unsure else None
        return Finding(KINDS[cause.kind].reason, reusable, reusable, cause, words)

    def _change_on_an_automatic_cache(self, previous: CacheEntry) -> Cause | None:
        """Another maker's model behind Anthropic's API needs no markers, and counts no writes."""
        request, route = self.request, self.request.route
        if request.source != "gateway" or route is None or "claude" in route.model.lower():
            return None
        if (request.shape and request.shape.against) or previous.has_expired(request.started_at):
            return None
        if facts_of(route).caching != "markers" or facts_of(route).min_cached_tokens:
            return None
        changes = (each for each in self.changes if each.kind not in REWRITES)
        return self._obstacle("billing_line") or next(changes, None)

    def after_earlier_chat(self, shape: RequestShape) -> Finding:
        """Only its tools and system prompt could have been read, and their size is an estimate."""
        reusable = self._scaled(shape.extra_tokens)
        reusable -= reusable % facts_of(self.request.route).read_granularity
        cause = next(iter([*self.changes, *shape.obstacles]), None)
        is_cacheable = reusable >= (facts_of(self.request.route).min_cached_tokens or 0)
        if cause and is_cacheable and self._falls_short(reusable, reusable):
            return evolve(self._lost_to(cause, reusable), estimated=True)
        return self.fresh()

    def after(self, previous: CacheEntry, resumed: CacheEntry | None) -> Finding:
        shape, read, prompt = self.request.shape, self.read, self.usage.prompt_tokens
        extends = not self.changes and (shape is not None or not previous.has_shrunk_to(prompt))
        if read and (min(previous.tokens, prompt) if extends else previous.tokens) - read <= self.slack:
            return self._after_reading_all(previous)
        if extends and self._read_all_that_was_stored(previous):
            return Finding("hit", read, 0)
        change = self._likeliest_change()
        if change and change.kind in REWRITES:
            return self._after_rewrite(change, previous, resumed)
        if shape is None and previous.has_shrunk_to(prompt) and not (change or reported_cause(self.request)):
            cause = Cause(kind="history_changed")
            return Finding("history_changed", cause=cause, words="the prompt is shorter than the one before")
        kept = round(previous.prompt_tokens * shape.kept_share) if shape else previous.prompt_tokens
        if shape and shape.changes is None and any(each.kind == "compacted" for each in self.changes):
            kept = min(kept, self._scaled(shape.kernel_tokens))
        dropped = previous.prompt_tokens - kept
        # An implicit entry ends at its last whole interval. Any other ends where the request chose.
        is_implicit = facts_of(self.request.route).caching == "implicit"
        reusable = max(0, min(previous.tokens - dropped * is_implicit, prompt, kept))
        if change and not self._falls_short(reusable, min(dropped, kept)):
            return evolve(self._lost_to(change, read), reusable=read)
        found = self._expiry(previous, reusable) or self._blame(change, previous, reusable)
        is_mendable = (
            found.reason != "expired"
            and dropped > 0
            and all(each.kind not in REWRITES for each in self.changes)
        )
        return evolve(found, unsent=previous.tokens - reusable) if is_mendable else found

    def _read_all_that_was_stored(self, previous: CacheEntry) -> bool:
        """An implicit entry's size is never reported, and a prompt's count may hold hosted tools' results."""
        shape, prompt = self.request.shape, self.usage.prompt_tokens
        if self.read <= _BLOCK_TOKENS or facts_of(self.request.route).caching != "implicit":
            return False
        if min(previous.tokens, prompt) - self.read <= _BLOCK_TOKENS:
            return not (shape and shape.obstacles)
        if not (shape and previous.estimated_tokens) or shape.obstacles:
            return False
        repeated = self._scaled(previous.estimated_tokens)
        is_swollen = previous.prompt_tokens - repeated > self.slack + _ESTIMATE_ERROR * (prompt - repeated)
        return is_swollen and not self._falls_short(repeated, prompt - repeated)

    def _after_reading_all(self, previous: CacheEntry) -> Finding:
        """It read the previous request's entry, which may itself have been shorter than it need be."""
        shape, read = self.request.shape, self.read
        if unwritten := self._history_is_not_written(previous):
            return self._lost_to(unwritten, previous.prompt_tokens)
        if shape is None:
            return Finding("hit", read, 0)
        if stuck := self._obstacle("marker_stuck"):
            reusable = self._unchanged(previous)
            if self._falls_short(reusable, previous.prompt_tokens - reusable):
                return self._lost_to(stuck, reusable)
        if (replay := self._obstacle("replay_differs")) and self._keeps_answers(previous):
            answer = self._scaled(shape.extra_tokens)
            reusable = min(previous.prompt_tokens + answer, self.usage.prompt_tokens)
            if self._falls_short(reusable, answer):
                return evolve(self._lost_to(replay, reusable), estimated=True)
        reusable = max(read, min(previous.tokens, self.usage.prompt_tokens))
        if shape.forked and read <= previous.tokens:
            words = "the fork read its history from the cache, up to the answer that it starts from"
            return Finding("partly_warm", reusable, 0, words=words)
        return Finding("hit", reusable, 0)

    def _history_is_not_written(self, previous: CacheEntry) -> Cause | None:
        """The same start is read again and again, while a history that only grows is paid in full."""
        request, usage, shape = self.request, self.usage, self.request.shape
        if usage.written_tokens != 0 or previous.prompt_tokens - self.read < _LEAST_TELLING_TOKENS:
            return None
        if (
            self.changes
            or facts_of(request.route).caching != "markers"
            or usage.prompt_tokens < previous.prompt_tokens
        ):
            return None
        if shape is None:
            return Cause(kind="marker_stuck") if request.source == "transcript" else None
        # Counts that are far above the estimate are those of a proxy that adds the reads twice.
        is_sound = usage.prompt_tokens < _MOST_TOKENS_PER_ESTIMATE * shape.estimated_tokens
        is_marked = shape.marked_tokens is not None and not self._obstacle("marker_stuck")
        words = ["the last message"]
        return (
            Cause(kind="markers_ignored", markers=words)
            if is_sound and is_marked and self._read_only_start()
            else None
        )

    def _keeps_answers(self, previous: CacheEntry) -> bool:
        """A server that promises no TTL keeps all that it has computed. A read past the prompt proves it."""
        facts = facts_of(self.request.route)
        promises_nothing = facts.caching == "implicit" and not (facts.ttl_seconds or facts.min_cached_tokens)
        return promises_nothing or self.read > previous.prompt_tokens

    def _read_only_start(self) -> bool:
        kernel = self._scaled(self.request.shape.kernel_tokens) if self.request.shape else self.read
        return self.read <= kernel * (1 + _ESTIMATE_ERROR) + self.slack

    def _after_rewrite(self, change: Cause, previous: CacheEntry, resumed: CacheEntry | None) -> Finding:
        """Only what comes before the change could have been read."""
        shape, read, prompt = self.request.shape, self.read, self.usage.prompt_tokens
        if shape is None:
            return Finding("history_changed", read or None, 0 if read else None, change)
        if (unmarked := self._obstacle("message_unmarked")) and not previous.has_expired(
            self.request.started_at
        ):
            reusable = self._unchanged(previous)
            if self._falls_short(reusable, reusable):
                return evolve(self._lost_to(unmarked, reusable), estimated=True)
        if resumed:
            reusable = min(resumed.tokens, prompt)
        else:
            kernel = self._scaled(shape.kernel_tokens)
            reusable = read or kernel * (kernel >= (facts_of(self.request.route).min_cached_tokens or 0))
        if reusable - read <= self.slack:
            return Finding("history_changed", max(read, reusable), 0, change)
        cause = (None if resumed else self._obstacle("system_unmarked")) or change
        if previous.is_unwritten(self.request.started_at):
            cause = Cause(kind="too_soon")
        found = self._expiry(resumed or previous, reusable) or self._lost_to(cause, reusable)
        return evolve(found, estimated=resumed is None)

    def _likeliest_change(self) -> Cause | None:
        """A read that reaches into the history shows that a change before it was harmless."""
        if not self._read_only_start():
            in_history = [each for each in self.changes if KINDS[each.kind].reason == "history_changed"]
            return next(iter(in_history or self.changes), None)
        return next(iter(self.changes), None)

    def _blame(self, change: Cause | None, previous: CacheEntry, reusable: int) -> Finding:
        request = self.request
        if change is None:
            return self._unexplained(previous, reusable)
        found = self._lost_to(change, reusable)
        if request.shape and "rebuild" in request.shape.breaks and found.reason != "history_changed":
            found = evolve(found, reason="rebuilt")
        if change.kind == "effort_switch" and request.purpose != "turn":
            return evolve(found, cause=change.model_copy(update={"kind": "setting_changed"}))
        if change.kind in DELIBERATE and previous.switches >= _MOST_DELIBERATE_SWITCHES:
            return evolve(found, cause=change.model_copy(update={"kind": "repeated_switch"}))
        return found

    def _expiry(self, entry: CacheEntry, reusable: int) -> Finding | None:
        now = self.request.started_at
        if entry.is_from_the_future(now) and not self.changes:
            words = "the cache probably expired, but the clock was set back"
        elif entry.has_expired(now):
            words = f"the cache expired after {wording.duration(now - entry.touched_at)} idle"
        else:
            return None
        return self._lost_to(Cause(kind="expired"), reusable, words)

    def _unexplained(self, previous: CacheEntry, reusable: int) -> Finding:
        request, shape, read = self.request, self.request.shape, self.read
        if reported := reported_cause(request):
            cause, is_providers_word = reported
            words = f"{KINDS[cause.kind].phrase}, according to the provider" if is_providers_word else None
            return self._lost_to(cause, reusable, words)
        before, after = previous.answered_by, self.usage.model
        if before and after and _undated(before) != _undated(after):
            return self._lost_to(Cause(kind="model_routed", before=before, after=after), reusable)
        if shape and shape.has_images != previous.has_images and facts_of(request.route).caching == "markers":
            return self._lost_to(Cause(kind="first_image"), reusable)
        if previous.is_unwritten(request.started_at):
            return self._lost_to(Cause(kind="too_soon"), reusable)
        if self.usage.long_written_tokens and not previous.long_ttl and shape and shape.long_ttl:
            return self._lost_to(
                Cause(kind="setting_changed", setting="ttl", before="short", after="long"), reusable
            )
        if (billing_line := self._obstacle("billing_line")) and self._read_only_start():
            return self._lost_to(billing_line, reusable)
        if stuck := self._obstacle("marker_stuck"):
            return self._lost_to(stuck, reusable)
        # Neither of these loses an entry that a marker at the start of the prompt finds.
        if (look_back := self._obstacle("look_back")) and (read or not self._has_marked_start(look_back)):
            return self._lost_to(look_back, reusable)
        if read and (dropped := self._obstacle("reasoning_dropped")):
            return self._lost_to(dropped, reusable)
        if read and previous.missed_tokens and abs(read - previous.missed_tokens) <= self.slack:
            # It read the very entry that the request before it could not see.
            return self._lost_to(Cause(kind="separate_caches"), reusable)
        if shape is None or not shape.history_is_known:
            found = self._lost_to(Cause(kind="unknown"), reusable)
            if request.source == "transcript":
                return found
            return evolve(found, reason="partly_warm" if read else "provider_miss")
        words = "the provider missed an unchanged prefix" if previous.ttl_seconds is None else None
        return self._lost_to(Cause(kind="provider_miss"), reusable, words)

    def _has_marked_start(self, look_back: Cause) -> bool:
        kernel = self._scaled(self.request.shape.kernel_tokens) if self.request.shape else 0
        is_cacheable = kernel * (1 - _ESTIMATE_ERROR) >= (facts_of(self.request.route).min_cached_tokens or 0)
        return is_cacheable and "the system prompt" in (look_back.markers or ())

    def _lost_to(self, cause: Cause, reusable: int, words: str | None = None) -> Finding:
        if self.request.shape and self.request.shape.against:
            cause = cause.model_copy(update={"against": self.request.shape.against})
        return Finding(KINDS[cause.kind].reason, reusable, max(0, reusable - self.read), cause, words)

    def _obstacle(self, kind: CauseKind) -> Cause | None:
        obstacles = self.request.shape.obstacles if self.request.shape else ()
        return next((each for each in obstacles if each.kind == kind), None)

    def _unchanged(self, previous: CacheEntry) -> int:
        """The start of the previous prompt that this one repeats."""
        shape, share = self.request.shape, 1.0
        if any(KINDS[change.kind].reason != "history_changed" for change in self.changes):
            return 0
        if self.changes or (not shape and previous.has_shrunk_to(self.usage.prompt_tokens)):
            share = (shape.unchanged_share if shape else None) or 0.0
        return min(round(previous.prompt_tokens * share), self.usage.prompt_tokens)

    def _falls_short(self, reusable: int, estimated: int) -> bool:
        """`estimated` is the size of the guess that went into `reusable`."""
        return reusable - self.read > self.slack + _ESTIMATE_ERROR * min(estimated, reusable)

    def _scaled(self, estimate: int) -> int:
        """From a size estimated by bytes to the provider's tokens."""
        whole = self.request.shape.estimated_tokens if self.request.shape else 0
        return min(round(estimate * self.usage.prompt_tokens / max(1, whole)), self.usage.prompt_tokens)
