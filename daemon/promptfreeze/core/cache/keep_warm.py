"""Replays recorded pauses under each way of keeping the cache warm, and picks the cheapest."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from attrs import frozen

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.routes import Facts

from .pricing import Tariff

DAY_SECONDS = 86_400
# With less record than this, a replay would fit chance.
_ENOUGH_PAUSES = 10
_ENOUGH_TURNS = 50
_PAUSES_COMPARED = 300
_PING_COUNTS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class Turn(NamedTuple):
    """A recorded turn, free of the policy that it ran under."""

    thread: str
    started_at: float
    tokens: int
    """What it left in the cache."""
    repeated_tokens: int
    """What it would have read from a cache that never expired."""
    at_risk_tokens: int
    """Those of them that an expiry takes. Other conversations may keep the system prompt warm."""
    source_age: float | None
    """For a fork's first turn, the age of the entry that it starts from."""
    in_fork: bool
    can_ping: bool


class Pause(NamedTuple):
    started_at: float
    seconds: float
    held_tokens: int
    """What each ping reads. Zero where none can be sent."""
    wanted_tokens: int
    """What the next turn can read. Zero after a conversation's last turn."""
    in_fork: bool


@frozen
class Pace:
    """Turns, reduced to what the choice of a policy changes."""

    turns: int
    written_tokens: Counter[int]
    """Tokens that any policy must write, by the size of their prompt in thousands."""
    pauses: list[Pause]


@frozen
class Policy:
    long_ttl: bool = False
    max_pings: int = 0
    """In one pause."""
    max_fork_pings: int = 0
    """People come back to a side branch at another rate than to the main thread."""

    def pings(self, in_fork: bool) -> int:
        return self.max_fork_pings if in_fork else self.max_pings


@frozen
class Choice:
    long_ttl: bool
    by_ttl: dict[bool, Policy]
    """A task that is warm, or only observed, keeps the TTL that it has."""


@frozen
class Outcome:
    """Dollars above a cache that never expires and costs nothing to keep."""

    expiries: float
    pings: float
    premium: float
    """For writing with the longer TTL."""

    @property
    def total(self) -> float:
        return self.expiries + self.pings + self.premium


def ping_interval(ttl_seconds: float) -> float:
    """Short of the TTL by enough for a slow upload."""
    return ttl_seconds - min(ttl_seconds / 15, 120)


def break_even(tariff: Tariff, facts: Facts, long_ttl: bool) -> int:
    """The most pings that together cost no more than the one write that they may save."""
    rates = tariff.at(0)
    loss = rates.rewriting(1, long_ttl)
    # Only Anthropic documents that a read renews the longer TTL.
    can_renew = facts.can_prewarm and (not long_ttl or facts.caching == "markers")
    return max(0, int(loss / rates.read + 1e-9)) if can_renew and loss and rates.read else 0


def summarise(turns: Iterable[Turn], facts: Facts, now: float) -> Pace:
    """`turns` are oldest first."""
    shortest = ping_interval(facts.ttl_seconds or math.inf)
    latest: dict[str, tuple[float, int, bool]] = {}
    written: Counter[int] = Counter()
    pauses, count = [], 0
    for thread, started_at, tokens, repeated, at_risk, source_age, in_fork, can_ping in turns:
        count += 1
        if before := latest.get(thread):
            if started_at - before[0] >= shortest:
                pauses.append(Pause(before[0], started_at - before[0], before[1], at_risk, in_fork))
        elif source_age is not None and source_age >= shortest:
            pauses.append(Pause(started_at - source_age, source_age, 0, at_risk, in_fork))
        if tokens > repeated:
            written[tokens // 1000] += tokens - repeated
        latest[thread] = started_at, tokens * can_ping, in_fork
    for started_at, tokens, in_fork in latest.values():
        if now - started_at >= shortest:
            pauses.append(Pause(started_at, now - started_at, tokens, 0, in_fork))
    return Pace(count, written, sorted(pauses))


def can_replay(tariff: Tariff, facts: Facts) -> bool:
    return facts.ttl_seconds is not None and all(rates.rewriting(1, False) for _, rates in tariff.tiers)


def replay(history: Pace, policy: Policy, tariff: Tariff, facts: Facts, caps: KeepWarmConfig) -> Outcome:
    ttl = (facts.long_ttl_seconds if policy.long_ttl else facts.ttl_seconds) or math.inf
    interval = ping_interval(ttl)
    expiries = pings = premium = spent_today = 0.0
    today, gap_cap, daily_cap = 0.0, caps.gap_cap_usd, caps.daily_cap_usd
    for started_at, seconds, held, wanted, in_fork in history.pauses:
        if seconds < interval:
            continue
        rates, sent = tariff.at(held or wanted), 0
        if (most := policy.pings(in_fork)) and (each := held * (rates.read or 0)):
            if started_at // DAY_SECONDS != today:
                today, spent_today = started_at // DAY_SECONDS, 0.0
            budget = max(0.0, min(gap_cap, daily_cap - spent_today))
            sent = int(min(most, seconds // interval, budget // each))
            spent_today += sent * each
            pings += sent * each
        if wanted and seconds >= sent * interval + ttl:
            expiries += wanted * ((rates.writing(policy.long_ttl) or 0) - (rates.read or 0))
    if policy.long_ttl:
        for thousands, tokens in history.written_tokens.items():
            rates = tariff.at(thousands * 1000)
            premium += tokens * ((rates.long_write or 0) - (rates.write or 0))
    return Outcome(expiries, pings, premium)


def choose(history: Pace, tariff: Tariff, facts: Facts, consent: KeepWarmConfig) -> Choice:
    """The cheapest policy among those consented to."""
    if not can_replay(tariff, facts):
        return Choice(False, {ttl: Policy(ttl) for ttl in (False, True)})
    short, long = (best_with_ttl(history, ttl, tariff, facts, consent) for ttl in (False, True))
    if not (consent.long_ttl and offers_long_ttl(tariff, facts)):
        long_ttl = False
    elif history.turns >= _ENOUGH_TURNS or len(history.pauses) >= _ENOUGH_PAUSES:
        short_cost, long_cost = (
            replay(history, each, tariff, facts, consent).total for each in (short, long)
        )
        long_ttl = long_cost < short_cost
    else:
        # Pings cost nothing until there is a pause, so they are the smaller bet.
        long_ttl = not short.max_pings
    return Choice(long_ttl, {False: short, True: long})


def best_with_ttl(
    history: Pace, long_ttl: bool, tariff: Tariff, facts: Facts, consent: KeepWarmConfig
) -> Policy:
    most = break_even(tariff, facts, long_ttl) if consent.pings else 0
    counts = [*(count for count in _PING_COUNTS if count < most), most]

    def best_count(in_fork: bool, otherwise: int) -> int:
        pauses = [pause for pause in history.pauses if pause.in_fork == in_fork and pause.held_tokens]
        pauses = pauses[-_PAUSES_COMPARED:]
        if len(pauses) < _ENOUGH_PAUSES:
            return otherwise
        alike = Pace(history.turns, Counter(), pauses)
        return min(counts, key=lambda n: replay(alike, Policy(long_ttl, n, n), tariff, facts, consent).total)

    max_pings = best_count(False, most)
    return Policy(long_ttl, max_pings, best_count(True, max_pings))


def offers_long_ttl(tariff: Tariff, facts: Facts) -> bool:
    return bool(facts.long_ttl_seconds) and all(rates.long_write for _, rates in tariff.tiers)
