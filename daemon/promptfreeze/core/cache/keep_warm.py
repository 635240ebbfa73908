"""The replay of recorded pauses under one way of keeping the cache warm, and the choice of the cheapest.

The daemon runs what `choose` gives, and the advice replays that same choice.
"""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

from attrs import frozen

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.routes import Facts

from .pauses import Pace, Pause, TurnSource, joined
from .pricing import Tariff

DAY_SECONDS = 86_400
REPLAYED_TURNS = 10_000
# With less record than this, pings run to break-even.
_ENOUGH_PAUSES = 3
_PAUSES_COMPARED = 1_000
_PING_COUNTS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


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

    expiries: float = 0.0
    pings: float = 0.0
    premium: float = 0.0
    """For writing with the longer TTL."""
    most_in_a_pause: float = 0.0
    most_in_a_day: float = 0.0
    """Of pings, in any 24 hours."""

    @property
    def total(self) -> float:
        return self.expiries + self.pings + self.premium


class Play(NamedTuple):
    pace: Pace
    policy: Policy
    tariff: Tariff
    facts: Facts


def ping_interval(ttl_seconds: float) -> float:
    """Short of the TTL by enough for a slow upload. Anthropic advises four minutes out of five."""
    return ttl_seconds - min(ttl_seconds / 5, 120)


def break_even(tariff: Tariff, facts: Facts, long_ttl: bool) -> int:
    """The most pings that together cost no more than the one write that they may save."""
    rates = tariff.at(0)
    loss = rates.rewriting(1, long_ttl)
    # Only Anthropic documents that a read renews the longer TTL.
    can_renew = facts.can_prewarm and (not long_ttl or facts.caching == "markers")
    return max(0, int(loss / rates.read + 1e-9)) if can_renew and loss and rates.read else 0


def can_replay(tariff: Tariff, facts: Facts) -> bool:
    return facts.ttl_seconds is not None and all(rates.rewriting(1, False) for _, rates in tariff.tiers)


def offers_long_ttl(tariff: Tariff, facts: Facts) -> bool:
    return bool(facts.long_ttl_seconds) and all(rates.long_write for _, rates in tariff.tiers)


def replay(plays: Iterable[Play], caps: KeepWarmConfig) -> Outcome:
    """The plays share the daily cap."""
    expiries = premium = 0.0
    pinged: list[_Priced] = []
    for pace, policy, tariff, facts in plays:
        for priced in _priced(pace.pauses, policy, tariff, facts):
            if priced[1]:
                pinged.append(priced)
            elif priced[3]:
                expiries += priced[4]
        if policy.long_ttl:
            premium += long_ttl_premium(pace.written_tokens, tariff)
    pinged.sort(key=itemgetter(0))
    outcome = _ping(pinged, caps)
    return Outcome(
        expiries + outcome.expiries, outcome.pings, premium, outcome.most_in_a_pause, outcome.most_in_a_day
    )


def long_ttl_premium(written_tokens: Mapping[int, int], tariff: Tariff) -> float:
    rates = ((tariff.at(thousands * 1000), tokens) for thousands, tokens in written_tokens.items())
    return sum(tokens * ((each.long_write or 0) - (each.write or 0)) for each, tokens in rates)


def can_act_on(sender: TurnSource, pace: Pace) -> bool:
    return sender.can_choose_ttl or any(pause.stayed_seconds for pause in pace.pauses)


def learned_from(paces: Mapping[TurnSource, Pace]) -> Pace:
    """The pace is the user's, whatever the route. Only turns that keep-warm could have acted on count."""
    return joined(pace for sender, pace in paces.items() if can_act_on(sender, pace))


def choose(pace: Pace, tariff: Tariff, facts: Facts, consent: KeepWarmConfig) -> Choice:
    """The cheapest policy among those consented to."""
    if not can_replay(tariff, facts):
        return Choice(False, {ttl: Policy(ttl) for ttl in (False, True)})
    short, long = (_best_with_ttl(pace, ttl, tariff, facts, consent) for ttl in (False, True))
    if not (consent.long_ttl and offers_long_ttl(tariff, facts)):
        long_ttl = False
    elif len(pace.pauses) >= _ENOUGH_PAUSES:
        short_cost, long_cost = (replay([Play(pace, each, tariff, facts)], consent) for each in (short, long))
        long_ttl = long_cost.total < short_cost.total
    else:
        # Pings cost nothing until there is a pause, so they are the smaller bet.
        long_ttl = not short.max_pings
    return Choice(long_ttl, {False: short, True: long})


def _best_with_ttl(
    pace: Pace, long_ttl: bool, tariff: Tariff, facts: Facts, consent: KeepWarmConfig
) -> Policy:
    most = break_even(tariff, facts, long_ttl) if consent.pings else 0
    counts = [*(count for count in _PING_COUNTS if count < most), most]

    def best_count(in_fork: bool, otherwise: int) -> int:
        alike = [pause for pause in pace.pauses if pause.in_fork == in_fork and pause.stayed_seconds]
        if len(alike) < _ENOUGH_PAUSES or not most:
            return otherwise
        priced = _priced(alike[-_PAUSES_COMPARED:], Policy(long_ttl, most, most), tariff, facts)
        return min(counts, key=lambda count: _ping(priced, consent, count).total)

    max_pings = best_count(False, most)
    return Policy(long_ttl, max_pings, best_count(True, max_pings))


_Priced = tuple[float, int, float, int, float]
"""A pause's start; the pings that it may have; the cost of one; how many bridge it; the cost of an expiry."""


def _priced(pauses: Iterable[Pause], policy: Policy, tariff: Tariff, facts: Facts) -> list[_Priced]:
    ttl = (policy.long_ttl and facts.long_ttl_seconds) or facts.ttl_seconds or math.inf
    interval, found = ping_interval(ttl), []
    for started_at, seconds, stayed, held, uncached, wanted, _, in_fork in pauses:
        if seconds >= interval:
            rates = tariff.at(held or wanted)
            each = held and held * (rates.read or 0) + uncached * (rates.input or 0)
            most = min(policy.pings(in_fork), int(stayed // interval)) if each else 0
            needed = int((seconds - ttl) // interval) + 1
            loss = wanted * ((rates.writing(policy.long_ttl) or 0) - (rates.read or 0))
            found.append((started_at, most, each, needed, loss))
    return found


def _ping(pauses: Iterable[_Priced], caps: KeepWarmConfig, limit: int = 1_000_000) -> Outcome:
    """A pause's pings count against the daily cap from its start."""
    expiries = pings = in_a_day = most_in_a_pause = most_in_a_day = 0.0
    gap_cap, daily_cap = caps.gap_cap_usd, caps.daily_cap_usd
    payments: deque[tuple[float, float]] = deque()
    for started_at, most, each, needed, loss in pauses:
        if sent := min(most, limit):
            while payments and payments[0][0] <= started_at - DAY_SECONDS:
                in_a_day -= payments.popleft()[1]
            if sent * each > (budget := min(gap_cap, daily_cap - in_a_day)):
                sent = max(0, int(budget / each))
            payments.append((started_at, spent := sent * each))
            pings += spent
            in_a_day += spent
            most_in_a_pause, most_in_a_day = max(most_in_a_pause, spent), max(most_in_a_day, in_a_day)
        if sent < needed:
            expiries += loss
    return Outcome(expiries, pings, 0.0, most_in_a_pause, most_in_a_day)
