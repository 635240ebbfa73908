"""Explains, prices and keeps every request sent, and answers what follows from them."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from promptfreeze.adapters import prices
from promptfreeze.adapters.store.attempts import AttemptStore, StoredTurn
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.routes import ProbeStore
from promptfreeze.core.cache import cache_entry, freezing, health
from promptfreeze.core.cache.cache_entry import CacheEntry
from promptfreeze.core.cache.duplicates import Identity, which_counts
from promptfreeze.core.cache.explain import explain
from promptfreeze.core.cache.pricing import Tariff, bill, price
from promptfreeze.core.cache.remedies import Situation
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.cache.served import as_served
from promptfreeze.core.cache.totals import cost_of
from promptfreeze.core.config import Config
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze.providers.diagnoses import diagnosed_cause
from promptfreeze_protocol.models.usage import Attempt, Cost, Explanation, Health, Usage

log = logging.getLogger(__name__)


@frozen
class RefreshPrices:
    """Estimates of what each strategy adds to the next request of every warm thread."""

    rebuild_tokens: int
    rebuild_cost: float | None
    append_tokens: int
    append_cost: float | None
    warm_threads: int

    @property
    def cache_expired(self) -> bool:
        return not self.warm_threads


class Ledger:
    """A method that writes needs the caller's transaction. One that prices needs `ready` first."""

    def __init__(self, db: Database, clock: Callable[[], float], config: Callable[[], Config]) -> None:
        self.store = AttemptStore(db)
        self._probes = ProbeStore(db)
        self.config = config
        self._clock = clock
        self._has_prices = False

    async def ready(self) -> None:
        if not self._has_prices:
            await asyncio.to_thread(prices.load)
            self._has_prices = True

    def tariff(self, route: Route | None, at: float, usage: Usage | None = None) -> Tariff:
        if route is None:
            return Tariff()
        return prices.tariff(route, self.config().routes.get(route.name or ""), at, usage)

    def price(self, request: SentRequest) -> float | None:
        return _price(request, self.tariff(request.route, request.started_at, request.usage))

    def situation(self, source: str, route: Route | None) -> Situation:
        """What decides the remedies for a request from that source."""
        if source not in ("generate", "host") or route is None:
            return Situation()
        evidence = self._probes.find(route.endpoint)
        return Situation(
            True, route, None if evidence is None else "failed" if evidence.refusal else "passed"
        )

    def recorded(self, request: Identity) -> Attempt | None:
        """The earlier record of this request that would stand, if it were recorded again."""
        twin = self.store.twin(request)
        return self.store.get(twin.attempt_id) if twin and which_counts(twin, request) == "earlier" else None

    def record(self, request: SentRequest) -> Attempt:
        """A request counts once, as the source that knows most told of it."""
        if twin := self.store.twin(identity := Identity.of(request)):
            match which_counts(twin, identity):
                case "earlier":
                    return self.store.get(twin.attempt_id)
                case "later":
                    self.store.remove(self.store.get(twin.attempt_id))
                case "both":
                    request = evolve(request, response_hash=None)
        return self._add(request)

    def record_all(self, requests: Sequence[SentRequest]) -> None:
        """As `record`, but quicker for many from a transcript."""
        record = self.record if self.store.may_have_twins(list(map(Identity.of, requests))) else self._add
        with self.store.batch():
            for request in requests:
                if any(hint.kind == "compacted" for hint in request.hints):
                    self.reset_health(request.task_id)
                record(request)

    def complete(self, earlier: Attempt, usage: Usage, route: Route) -> None:
        """For an answer that was recorded while it was still being written. Only its output can grow."""
        cost = price(usage, self.tariff(route, earlier.started_at, usage), long_ttl=False)
        cost = None if earlier.cost is None else cost or earlier.cost
        self.store.replace_cost(earlier, earlier.model_copy(update={"usage": usage, "cost": cost}))

    def _add(self, request: SentRequest) -> Attempt:
        before = self.store.totals(request.task_id)
        ordered_at = before.place_in_time(request)
        last = self._previous_turn(request, ordered_at)
        previous = last.entry if last else None
        request = as_served(request, previous)
        if request.diagnosis:
            request = evolve(request, diagnosed=diagnosed_cause(request.diagnosis))
        usage, route = request.usage, request.route
        resumed = self._resumed(request)
        tariff = self.tariff(route, request.started_at, usage)
        verdict = explain(request, previous, resumed, tariff, lambda: self.situation(request.source, route))
        why, repeated = verdict.explanation, verdict.repeated_tokens
        cost = _price(request, tariff)
        attempt = Attempt(
            id=request.attempt_id,
            task_id=request.task_id,
            thread_id=request.thread_id,
            request_id=request.request_id,
            started_at=request.started_at,
            purpose=request.purpose,
            outcome=request.outcome,
            route=route.label if route else None,
            model=route.model if route else None,
            usage=usage,
            raw_usage=request.raw_usage,
            cost=cost,
            known_cost=_known_cost(request, tariff, why) if cost is None else None,
            saved_by_freezing=freezing.saving(request, tariff),
            first_token_ms=request.first_token_ms,
            explanation=why,
        )

        left = warm = verdict.left
        if request.purpose != "turn" and last and _renews(request, why, repeated):
            warm = cache_entry.renewed(last.entry, request)
            self.store.replace_entry(last.attempt_id, warm)
        saved = _saved_by_pings(request, why, previous, tariff)
        is_fork = last is not None and last.thread_id != request.thread_id
        self.store.add(
            attempt,
            request,
            left,
            ordered_at=ordered_at,
            saved=saved,
            repeated_tokens=repeated,
            at_risk_tokens=_at_risk_tokens(usage, why, repeated),
            source_age=why.idle_seconds if is_fork else None,
        )

        after = before.after(request, attempt, warm, saved)
        self.store.save_totals(request.task_id, after)
        # An import would fill the log with the warnings of months.
        if request.source != "transcript" and health.is_counted(request):
            _log_health(attempt, before.evidence, after.evidence)
        return attempt

    def health(self, task_id: str, route: Route | None) -> Health:
        return self.store.totals(task_id).health(route)

    def reset_health(self, task_id: str) -> None:
        totals = self.store.totals(task_id)
        if totals.attempts:
            self.store.save_totals(task_id, evolve(totals, evidence=health.Evidence(), warm_until=None))

    def cost(self, task_id: str) -> Cost:
        return cost_of([self.store.totals(member) for member in self.store.family(task_id)])

    def attempts(
        self, task_id: str, thread_id: str | None, limit: int, misses_only: bool = False
    ) -> list[Attempt]:
        return self.store.latest(task_id, thread_id, limit, misses_only)

    def forget(self, task_id: str) -> None:
        self.store.forget(task_id)

    def warm_threads(self, task: TaskRecord) -> set[str | None]:
        """The threads whose next request would probably read the cache."""
        return {turn.thread_id for turn in self._warm_turns(task)}

    def price_refresh(
        self,
        task: TaskRecord,
        route: Route | None,
        *,
        kept_tokens: int,
        kernel_growth_tokens: int,
        amendment_tokens: int,
    ) -> RefreshPrices:
        """`kept_tokens` is the unchanged start of the prompt."""
        warm = [turn.entry for turn in self._warm_turns(task)]
        tariff, facts = self.tariff(route, self._clock()), cache_entry.facts_of(route)
        # Only an implicit cache has an entry that ends before the system prompt does.
        kept = kept_tokens if facts.caching == "implicit" else 0
        rebuild: list[tuple[int, float | None]] = []
        append: list[tuple[int, float | None]] = []
        rebuild_tokens = 0
        for thread in warm:
            rates, lost = tariff.at(thread.prompt_tokens), max(0, thread.tokens - kept)
            write, written = rates.writing(thread.long_ttl), max(0, lost + kernel_growth_tokens)
            rebuild += [(written, write), (-lost, rates.read)]
            append.append((amendment_tokens, write))
            rebuild_tokens += written
        rebuild_cost = bill(*rebuild)
        return RefreshPrices(
            rebuild_tokens=rebuild_tokens,
            rebuild_cost=None if rebuild_cost is None else max(0.0, rebuild_cost),
            append_tokens=amendment_tokens * len(warm),
            append_cost=bill(*append),
            warm_threads=len(warm),
        )

    def _warm_turns(self, task: TaskRecord) -> list[StoredTurn]:
        """An entry that an earlier snapshot left cannot be read again, however young it is."""
        now = self._clock()
        return [
            turn
            for turn in self.store.last_turns(task.id)
            if turn.entry.is_probably_warm(now)
            and (task.kind == "observed" or turn.entry.snapshot_hash == task.snapshot.hash)
        ]

    def _previous_turn(self, request: SentRequest, ordered_at: float) -> StoredTurn | None:
        shape = request.shape
        named = shape.previous_attempt_id if shape else request.follows
        if named and (turn := self.store.turn(named)):
            return turn
        if request.purpose == "ping" or (shape.previous_attempt_id if shape else request.purpose != "side"):
            return self.store.last_turn(request.task_id, request.thread_id, ordered_at)
        return None

    def _resumed(self, request: SentRequest) -> CacheEntry | None:
        shape = request.shape
        if not shape or not shape.resumes_attempt_id or shape.history_differs_at is None:
            return None
        turn = self.store.turn(shape.resumes_attempt_id)
        return turn.entry if turn else None


def _price(request: SentRequest, tariff: Tariff) -> float | None:
    if request.rejected and request.usage is None:
        return 0.0
    long_ttl = bool(request.shape and request.shape.long_ttl)
    return price(request.usage, tariff, long_ttl=long_ttl) if request.usage else None


def _known_cost(request: SentRequest, tariff: Tariff, why: Explanation) -> float | None:
    """Without unlisted fees, or a stopped stream's output. Failing that, at least what its miss cost."""
    for left_out in ({"web_searches": 0}, {"web_searches": 0, "output_tokens": 0}):
        usage = request.usage and request.usage.model_copy(update=left_out)
        if cost := _price(evolve(request, usage=usage), tariff):
            return cost
    return why.lost_cost or None


def _at_risk_tokens(usage: Usage | None, why: Explanation, repeated: int) -> int:
    read_though_expired = (usage.read_tokens or 0) if usage and why.warmth == "expired" else 0
    return 0 if why.warmth == "cold" else max(0, repeated - read_though_expired)


def _read_all(why: Explanation) -> bool:
    return why.reason in ("hit", "partly_warm") and not why.lost_tokens


def _renews(request: SentRequest, why: Explanation, repeated: int) -> bool:
    usage = request.usage
    if usage is None or not repeated:
        return False
    return _read_all(why) or (request.purpose == "ping" and bool(usage.written_tokens))


def _saved_by_pings(
    request: SentRequest, why: Explanation, previous: CacheEntry | None, tariff: Tariff
) -> float:
    """The write that this turn would have paid for, had no ping kept its prefix."""
    usage = request.usage
    if not (previous and previous.pinged and usage and _read_all(why) and request.purpose == "turn"):
        return 0.0
    if request.started_at - previous.started_at < (previous.ttl_seconds or 0):
        return 0.0
    kept = min(previous.tokens, usage.read_tokens or 0)
    return tariff.at(usage.prompt_tokens).rewriting(kept, previous.long_ttl) or 0.0


def _log_health(attempt: Attempt, before: health.Evidence, after: health.Evidence) -> None:
    rate = after.rates[-1] if after.rates else None
    reason = attempt.explanation.reason
    log.debug("Cache health of task %s: %s, hit rate %s (%s)", attempt.task_id, after.status, rate, reason)
    if after.warning and not before.warning:
        log.warning("Cache health of task %s: warning %s (%s)", attempt.task_id, after.warning, reason)
