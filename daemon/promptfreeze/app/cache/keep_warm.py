"""Keeps a paused conversation's cache alive, by pings or a longer TTL, as far as the user has consented."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from attrs import define, evolve

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.past_turns import OWN_SOURCES, read_turns
from promptfreeze.adapters.store.pings import PingStore
from promptfreeze.app.ids import new_id
from promptfreeze.app.signals import Signal
from promptfreeze.core.cache import keep_warm
from promptfreeze.core.cache.pauses import Pace, summarise
from promptfreeze.core.cache.pricing import Tariff, bill
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.config import Config, KeepWarmConfig
from promptfreeze.core.routes import Facts, Route
from promptfreeze.core.threads.prefix_check import repeat_of
from promptfreeze_protocol.models import usage
from promptfreeze_protocol.models.observed import ObservedAnswer

from .ledger import Ledger
from .stays import Stay, Stays

log = logging.getLogger(__name__)
Ping = Callable[[str], Awaitable[ObservedAnswer | None]]
"""Sends a turn's prefix again, under the given attempt id. None if nothing was sent."""
StillReads = Callable[[str, Route], bool]
"""Whether a task's next request would still read its entry in a route's cache."""

_TURNS_BETWEEN_REPLAYS = 100
_SECONDS_BETWEEN_REPLAYS = 3_600
# Timers stand still while a laptop sleeps, so the wall clock is looked at this often.
_LONGEST_WAIT_SECONDS = 10.0
# A ping sent later than this before expiry might arrive after it, and pay for a write.
_LAST_CHANCE_SECONDS = 5.0
_CLOCK_JITTER_SECONDS = 1.0


@define(eq=False)
class _Pause:
    """One thread, from the end of a turn until its next request."""

    turn: SentRequest
    route: Route
    stay: Stay
    ping: Ping
    still_reads: StillReads
    ttl_seconds: float
    touched_at: float
    pings_left: int
    ping_cost: float
    spent: float = 0.0
    is_pinging: bool = False

    @property
    def task_id(self) -> str:
        return self.turn.task_id

    @property
    def thread_id(self) -> str:
        return self.turn.thread_id or self.task_id

    @property
    def due_at(self) -> float:
        return self.touched_at + keep_warm.ping_interval(self.ttl_seconds)

    def is_too_late(self, now: float) -> bool:
        return now > self.touched_at + self.ttl_seconds - min(_LAST_CHANCE_SECONDS, self.ttl_seconds / 30)


class CacheWarmer:
    def __init__(
        self,
        db: Database,
        ledger: Ledger,
        clock: Callable[[], float],
        config: Callable[[], Config],
    ) -> None:
        self._db, self._ledger, self._store = db, ledger, PingStore(db)
        self._clock, self._config = clock, config
        self.pinged: Signal[str] = Signal()
        """With the id of a task that has paid for a ping."""
        self._pauses: dict[str, _Pause] = {}
        self.stays = Stays(db, self._store, clock)
        self._pace: Pace | None = None
        self._pinging: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._last_seen = clock()
        self._choices: dict[tuple[Tariff, Facts, KeepWarmConfig], keep_warm.Choice] = {}
        self._chosen_at = self._last_seen
        self._turns = self._turns_when_chosen = 0

    def long_ttl(self, task_id: str, route: Route | None) -> bool:
        consent = self._config().keep_warm
        if not (consent.long_ttl and route and route.rollout == "enabled" and route.facts.long_ttl_seconds):
            return False
        totals = self._ledger.store.totals(task_id)
        if totals.warm_until and self._clock() < totals.warm_until:
            return totals.long_ttl
        return self._choice(route).long_ttl

    def arm(
        self, sent_request: SentRequest, owner: object, ping: Ping, still_reads: StillReads = lambda *_: True
    ) -> None:
        """Call this once a completed turn is in the ledger."""
        thread_id, route = sent_request.thread_id or sent_request.task_id, sent_request.route
        self._turns += 1
        self.disarm(thread_id)
        if not (route and sent_request.can_ping):
            return
        turn = self._ledger.store.turn(sent_request.attempt_id)
        if not turn or turn.entry.warm_until is None or not _reports_cache(sent_request):
            return
        stay = Stay(turn.attempt_id, sent_request.task_id, sent_request.started_at, owner)
        self.stays.begin(thread_id, stay)
        if not self._config().keep_warm.pings:
            return
        left = turn.entry
        rates = self._ledger.tariff(route, sent_request.started_at, sent_request.usage).at(left.prompt_tokens)
        cost = bill((left.tokens, rates.read), (left.prompt_tokens - left.tokens, rates.input))
        pings = self._choice(route).by_ttl[left.long_ttl].pings(left.in_fork)
        if pings and cost is not None and left.ttl_seconds:
            self._now()
            self._pauses[thread_id] = _Pause(
                sent_request, route, stay, ping, still_reads, left.ttl_seconds, left.touched_at, pings, cost
            )
            self._set_timer()

    def disarm(self, thread_id: str) -> None:
        self.stays.end(thread_id)
        if self._pauses.pop(thread_id, None):
            self._set_timer()

    def disarm_task(self, task_id: str) -> None:
        self._disarm_where(lambda stay: stay.task_id == task_id)

    def disarm_owner(self, owner: object) -> None:
        self._disarm_where(lambda stay: stay.owner is owner)

    def set_paused(self, task_id: str, paused: bool) -> None:
        self._store.set_paused(task_id, paused)

    def status(self, task_id: str) -> usage.KeepWarm | None:
        if not self._config().keep_warm.pings:
            return None
        totals = self._ledger.store.totals(task_id)
        return usage.KeepWarm(
            paused=self._store.is_paused(task_id),
            pings=totals.pings,
            spent=totals.ping_cost,
            saved=totals.saved_by_pings - totals.ping_cost,
        )

    async def tick(self) -> None:
        """Sends the pings that are due, and waits for all that are under way."""
        self._start_due()
        if self._pinging:
            await asyncio.wait(self._pinging)

    async def close(self) -> None:
        self._disarm_where(lambda _: True)
        for task in self._pinging:
            task.cancel()
        await asyncio.gather(*self._pinging, return_exceptions=True)

    def _disarm_where(self, holds: Callable[[Stay], bool]) -> None:
        stays = self.stays.by_thread | {thread_id: pause.stay for thread_id, pause in self._pauses.items()}
        for thread_id in [thread_id for thread_id, stay in stays.items() if holds(stay)]:
            self.disarm(thread_id)

    def _start_due(self) -> None:
        now = self._now()
        for pause in list(self._pauses.values()):
            if pause.is_pinging:
                continue
            if pause.is_too_late(now) or not self._config().keep_warm.pings:
                self._end(pause)
            elif now >= pause.due_at:
                pause.is_pinging = True
                task = asyncio.create_task(self._run(pause))
                self._pinging.add(task)
                task.add_done_callback(self._pinging.discard)
        self._set_timer()

    async def _run(self, pause: _Pause) -> None:
        try:
            goes_on = self._is_held(pause) or await self._ping(pause)
        except Exception as error:
            # Only the kind is logged: an HTTP error's text may hold a key.
            log.warning("Keep-warm for task %s stopped: %s", pause.task_id, type(error).__name__)
            goes_on = False
        pause.is_pinging = False
        if not goes_on:
            self._end(pause)
        self._set_timer()

    def _is_held(self, pause: _Pause) -> bool:
        """The user may resume the task, or switch its model back, before the entry expires."""
        return self._store.is_paused(pause.task_id) or not pause.still_reads(pause.task_id, pause.route)

    async def _ping(self, pause: _Pause) -> bool:
        """Whether another ping may follow. A reservation stands unless the true cost becomes known."""
        caps = self._config().keep_warm
        is_wanted = self._pauses.get(pause.thread_id) is pause and self._store.has_task(pause.task_id)
        if not is_wanted or pause.spent + pause.ping_cost > caps.gap_cap_usd:
            return False
        with self._db.transaction():
            payment = self._store.reserve(pause.ping_cost, caps.daily_cap_usd, self._clock())
        if payment is None:
            return False
        ping_id = new_id("att")
        answer = await pause.ping(ping_id)
        with self._db.transaction():
            if answer is None:
                self._store.settle(payment, 0.0)
                return False
            sent_request = _ping_record(pause.turn, ping_id, answer)
            cost = self._ledger.price(sent_request)
            if cost is not None:
                self._store.settle(payment, cost)
            if not self._store.has_task(pause.task_id):
                return False
            self._ledger.record(sent_request)
        self.pinged.emit(pause.task_id)
        used = sent_request.usage
        if cost is None or used is None or 2 * (used.read_tokens or 0) <= used.prompt_tokens:
            return False
        pause.touched_at, pause.ping_cost = sent_request.started_at, max(cost, pause.ping_cost)
        pause.spent += cost
        pause.pings_left -= 1
        return pause.pings_left > 0

    def _end(self, pause: _Pause) -> None:
        if self._pauses.get(pause.thread_id) is pause:
            del self._pauses[pause.thread_id]

    def _now(self) -> float:
        """Once the clock has been set back, no entry's age is known, and a ping might pay for a write."""
        now = self._clock()
        if now < self._last_seen - _CLOCK_JITTER_SECONDS:
            self._pauses.clear()
        self._last_seen = now
        return now

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if due := [pause.due_at for pause in self._pauses.values() if not pause.is_pinging]:
            wait = min(due) - self._clock()
            # A pause that is held stays overdue until it expires or is resumed.
            wait = min(wait, _LONGEST_WAIT_SECONDS) if wait > 0 else 1.0
            self._timer = asyncio.get_running_loop().call_later(wait, self._start_due)

    def _choice(self, route: Route) -> keep_warm.Choice:
        now, consent = self._clock(), self._config().keep_warm
        # A young record changes with every turn, and is quick to replay.
        allowed_turns = min(_TURNS_BETWEEN_REPLAYS, self._turns_when_chosen // 2)
        is_old = abs(now - self._chosen_at) > _SECONDS_BETWEEN_REPLAYS
        if is_old or self._turns - self._turns_when_chosen > allowed_turns:
            self._choices.clear()
            self._pace = None
            self._chosen_at, self._turns_when_chosen = now, self._turns
        tariff, facts = self._ledger.tariff(route, now), route.facts
        key = (tariff, facts, consent)
        if key not in self._choices:
            if self._pace is None:
                turns, _ = read_turns(self._db.query, OWN_SOURCES, self.stays.waiting())
                self._pace = keep_warm.learned_from(summarise(turns, now))
            self._choices[key] = keep_warm.choose(self._pace, tariff, facts, consent)
        return self._choices[key]


def _ping_record(turn: SentRequest, ping_id: str, answer: ObservedAnswer) -> SentRequest:
    return evolve(
        turn,
        attempt_id=ping_id,
        request_id=None,
        started_at=answer.started_at,
        purpose="ping",
        outcome=answer.outcome,
        shape=turn.shape and repeat_of(turn.shape, turn.attempt_id),
        usage=answer.usage,
        raw_usage=answer.raw_usage,
        diagnosis=answer.diagnosis,
        first_token_ms=None,
        response_hash=answer.response,
        rejected=answer.rejected,
    )


def _reports_cache(sent_request: SentRequest) -> bool:
    return sent_request.usage is not None and sent_request.usage.read_tokens is not None
