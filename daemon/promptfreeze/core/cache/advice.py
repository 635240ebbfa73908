"""What each consent would have saved, and the one command that would remove the most cost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.routes import Facts
from promptfreeze.core.wording import dollars, plural, tokens
from promptfreeze_protocol.models.reports import Advice, Fix, PolicyReplay, Sums

from . import keep_warm
from .fixes import advice_from
from .pricing import Tariff

# By (pings, long TTL): a label, and the options of `keep-warm` that give this consent.
_CONSENTS = {
    (False, False): ("Short TTL, no pings", ""),
    (True, False): ("Keep-warm pings", "--pings"),
    (False, True): ("The longer TTL", "--long-ttl"),
    (True, True): ("Pings and the longer TTL", "--pings --long-ttl"),
}
# A second consent is asked for only if it adds more than this share to the saving.
_WORTH_ASKING = 0.05


class Replayable(NamedTuple):
    history: keep_warm.Pace
    tariff: Tariff
    facts: Facts
    can_choose_ttl: bool


def replay_consents(records: Sequence[Replayable], config: KeepWarmConfig) -> list[PolicyReplay]:
    """Each row uses what it allows: one that allows the longer TTL alone writes with it, at a loss or not."""
    if not any(record.history.pauses for record in records):
        return []
    outcomes: dict[tuple[bool, bool], list[keep_warm.Outcome]] = {consent: [] for consent in _CONSENTS}
    for record in records:
        found = {(pings, long_ttl): _replay(record, config, pings, long_ttl) for pings, long_ttl in _CONSENTS}
        found[True, True] = min(found.values(), key=lambda outcome: outcome.total)
        for consent, outcome in found.items():
            outcomes[consent].append(outcome)
    baseline = sum(outcome.total for outcome in outcomes[False, False])
    return [
        PolicyReplay(
            label=_CONSENTS[pings, long_ttl][0],
            pings=pings,
            long_ttl=long_ttl,
            consented=(pings, long_ttl) == (config.pings, config.long_ttl),
            expiry_cost=sum(outcome.expiries for outcome in each),
            ping_cost=sum(outcome.pings for outcome in each),
            long_ttl_cost=sum(outcome.premium for outcome in each),
            saving=baseline - sum(outcome.total for outcome in each),
        )
        for (pings, long_ttl), each in outcomes.items()
    ]


def best_advice(fixes: Sequence[Fix], replays: Sequence[PolicyReplay]) -> Advice | None:
    options = [*_more_consent(replays), *advice_from(fixes)]
    return max((advice for advice in options if advice.saving > 0), key=lambda a: a.saving, default=None)


def headline(total: Sums, advice: Advice | None) -> str:
    switches = f" Switching the model or the effort cost {dollars(total.switches)}." if total.switches else ""
    return _on_waste(total, advice) + switches


def _on_waste(total: Sums, advice: Advice | None) -> str:
    if not total.attempts:
        return "No requests are recorded yet. `promptfreeze import` reads your agents' past sessions."
    if not total.avoidable:
        if total.lost_tokens:
            return f"The cache lost {tokens(total.lost_tokens)}, at an unknown price."
        if total.hit_rate is None:
            return "No request reported cache counts, so the avoidable cost is unknown."
        miss = "avoidable miss" if total.switches else "miss"
        return f"There is nothing to gain: no {miss} was found in {plural(total.attempts, 'request')}."
    share = f" ({total.avoidable / total.cost:.0%})" if total.cost else ""
    lead = f"{dollars(total.avoidable)} of {dollars(total.cost)}{share} went on cache misses."
    return lead if advice else f"{lead} There is nothing to gain from another setting."


def _replay(record: Replayable, config: KeepWarmConfig, pings: bool, long_ttl: bool) -> keep_warm.Outcome:
    history, tariff, facts, can_choose_ttl = record
    consent = config.model_copy(update={"pings": pings})
    long_ttl = long_ttl and can_choose_ttl and keep_warm.offers_long_ttl(tariff, facts)
    chosen = keep_warm.best_with_ttl(history, long_ttl, tariff, facts, consent)
    return keep_warm.replay(history, chosen, tariff, facts, consent)


def _more_consent(replays: Sequence[PolicyReplay]) -> Iterator[Advice]:
    now = next((replay for replay in replays if replay.consented), None)
    if now is None:
        return
    gains = [
        (replay, replay.saving - max(0.0, now.saving))
        for replay in replays
        if replay is not now and replay.pings >= now.pings and replay.long_ttl >= now.long_ttl
    ]
    most = max((gain for _, gain in gains), default=0.0)
    for replay, gain in gains:
        if gain >= most * (1 - _WORTH_ASKING):
            yield Advice(
                summary=f"{replay.label} would have saved about {dollars(gain)}, net of the extra cost.",
                command=f"promptfreeze keep-warm {_CONSENTS[replay.pings, replay.long_ttl][1]}",
                saving=gain,
            )
            return
