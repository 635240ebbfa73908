"""Explains, prices and keeps every request sent, and answers what follows from them."""

import asyncio
import logging
from collections.abc import Callable

from attrs import evolve, frozen

from promptfreeze.adapters import prices
from promptfreeze.adapters.store.attempts import AttemptStore, StoredTurn
from promptfreeze.adapters.store.database import Database
from promptfreeze.core.cache import cache_entry, health
from promptfreeze.core.cache.cache_entry import CacheEntry
from promptfreeze.core.cache.explain import explain, repeated_tokens
from promptfreeze.core.cache.pricing import Tariff, bill, price
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.cache.totals import cost_of
from promptfreeze.core.config import Config
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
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

    def price(self, sent_request: SentRequest) -> float | None:
        return _price(
            sent_request, self.tariff(sent_request.route, sent_request.started_at, sent_request.usage)
        )

    def record(self, sent_request: SentRequest) -> Attempt:
        usage, route = sent_request.usage, sent_request.route
        last = self._previous_turn(sent_request)
        previous = last.footprint if last else None
        resumed = self._resumed(sent_request)
        tariff = self.tariff(route, sent_request.started_at, usage)
        why = explain(sent_request, previous, resumed, tariff)
        attempt = Attempt(
            id=sent_request.attempt_id,
            task_id=sent_request.task_id,
            thread_id=sent_request.thread_id,
            request_id=sent_request.request_id,
            started_at=sent_request.started_at,
            purpose=sent_request.purpose,
            outcome=sent_request.outcome,
            route=route.label if route else None,
            model=route.model if route else None,
            usage=usage,
            raw_usage=sent_request.raw_usage,
            cost=_price(sent_request, tariff),
            first_token_ms=sent_request.first_token_ms,
            explanation=why,
        )

        repeated = repeated_tokens(sent_request, previous, resumed)
        left = warm = None
        if sent_request.purpose == "turn":
            is_unexplained = why.reason in ("provider_miss", "route_drift", "partly_warm") and why.lost_tokens
            left = warm = cache_entry.left_by(
                sent_request, previous, repeated, repeated if is_unexplained else 0
            )
        elif last and _renews(sent_request, why, repeated):
            warm = cache_entry.renewed(last.footprint, sent_request)
            self.store.replace_footprint(last.attempt_id, warm)
        saved = _saved_by_pings(sent_request, why, previous, tariff)
        is_fork = last is not None and last.thread_id != sent_request.thread_id
        self.store.add(
            attempt,
            sent_request,
            left,
            saved=saved,
            repeated_tokens=repeated,
            source_age=why.idle_seconds if is_fork else None,
        )

        before = self.store.account(sent_request.task_id)
        after = before.after(sent_request, attempt, warm, saved)
        self.store.save_account(sent_request.task_id, after)
        if health.is_counted(sent_request):
            _log_health(attempt, before.evidence, after.evidence)
        return attempt

    def health(self, task_id: str, route: Route | None) -> Health:
        return self.store.account(task_id).health(route)

    def reset_health(self, task_id: str) -> None:
        totals = self.store.account(task_id)
        if totals.attempts:
            self.store.save_account(task_id, evolve(totals, evidence=health.Evidence(), warm_until=None))

    def cost(self, task_id: str) -> Cost:
        return cost_of([self.store.account(member) for member in self.store.family(task_id)])

    def attempts(self, task_id: str, thread_id: str | None, limit: int) -> list[Attempt]:
        return self.store.latest(task_id, thread_id, limit)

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
        warm = [turn.footprint for turn in self._warm_turns(task)]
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
            if turn.footprint.is_probably_warm(now) and turn.footprint.snapshot_hash == task.snapshot.hash
        ]

    def _previous_turn(self, sent_request: SentRequest) -> StoredTurn | None:
        shape = sent_request.shape
        if shape and shape.previous_attempt_id and (turn := self.store.turn(shape.previous_attempt_id)):
            return turn
        if sent_request.purpose == "ping" or (
            shape.previous_attempt_id if shape else sent_request.purpose != "side"
        ):
            return self.store.last_turn(sent_request.task_id, sent_request.thread_id)
        return None

    def _resumed(self, sent_request: SentRequest) -> CacheEntry | None:
        shape = sent_request.shape
        if not shape or not shape.resumes_attempt_id or shape.history_differs_at is None:
            return None
        turn = self.store.turn(shape.resumes_attempt_id)
        return turn.footprint if turn else None


def _price(sent_request: SentRequest, tariff: Tariff) -> float | None:
    long_ttl = bool(sent_request.shape and sent_request.shape.long_ttl)
    return price(sent_request.usage, tariff, long_ttl=long_ttl) if sent_request.usage else None


def _read_all(why: Explanation) -> bool:
    return why.reason in ("hit", "partly_warm") and not why.lost_tokens


def _renews(sent_request: SentRequest, why: Explanation, repeated: int) -> bool:
    usage = sent_request.usage
    if usage is None or not repeated:
        return False
    return _read_all(why) or (sent_request.purpose == "ping" and bool(usage.written_tokens))


def _saved_by_pings(
    sent_request: SentRequest, why: Explanation, previous: CacheEntry | None, tariff: Tariff
) -> float:
    """The write that this turn would have paid for, had no ping kept its prefix."""
    usage = sent_request.usage
    if not (previous and previous.pinged and usage and _read_all(why) and sent_request.purpose == "turn"):
        return 0.0
    if sent_request.started_at - previous.started_at < (previous.ttl_seconds or 0):
        return 0.0
    kept = min(previous.tokens, usage.read_tokens or 0)
    return tariff.at(usage.prompt_tokens).rewriting(kept, previous.long_ttl) or 0.0


def _log_health(attempt: Attempt, before: health.Evidence, after: health.Evidence) -> None:
    rate = after.rates[-1] if after.rates else None
    reason = attempt.explanation.reason
    log.debug("Cache health of task %s: %s, hit rate %s (%s)", attempt.task_id, after.status, rate, reason)
    if after.warning and not before.warning:
        log.warning("Cache health of task %s: warning %s (%s)", attempt.task_id, after.warning, reason)
