"""The settings that would have cost least, found by replaying the record as the daemon would run it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from attrs import define, evolve, field, frozen

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.routes import Facts, Route

from . import keep_warm
from .keep_warm import Choice, Outcome, Play
from .pauses import Pace, TurnSource, joined
from .pricing import Tariff

KEEP_WARM = "keep-warm"
CLAUDE_CODE_TTL, CLAUDE_CODE_SUBAGENT_TTL = "claude-code-ttl", "claude-code-subagent-ttl"
OPENCODE_TTL, PROGRAM_TTL = "opencode-ttl", "program-ttl"
IN_FILE = " in "
"""It joins a setting to the file that overrides the user's own. `tune` changes no such file."""
# A further change is asked for only if it adds more than this share to the saving.
_WORTH_ASKING = 0.05
# A smaller share of what the pauses cost could be chance.
_LEAST_GAIN, _LEAST_DOLLARS = 0.02, 0.001
_NO_CAPS = {"gap_cap_usd": 1e9, "daily_cap_usd": 1e9}


@frozen(eq=False)
class Lane:
    """One sender's part of the record."""

    sender: TurnSource
    pace: Pace
    route: Route
    tariff: Tariff

    @property
    def facts(self) -> Facts:
        return self.route.facts

    @property
    def has_long_ttl(self) -> bool:
        """OpenCode's transcript does not say, but its latest pause of the right length shows it."""
        if (self.sender.agent, self.sender.source) != ("OpenCode", "transcript"):
            return self.sender.long_ttl
        short, long = self.facts.ttl_seconds or 0, self.facts.long_ttl_seconds or 0
        telling = (p for p in reversed(self.pace.pauses) if p.held_tokens and 1.2 * short < p.seconds < long)
        return next((pause.was_read for pause in telling if pause.wanted_tokens), False)

    @property
    def ttl_setting(self) -> str | None:
        """The agent's own setting that chooses this lane's TTL."""
        sender = self.sender
        if sender.can_choose_ttl or self.facts.caching != "markers":
            return None
        if not keep_warm.offers_long_ttl(self.tariff, self.facts):
            return None
        place = IN_FILE + sender.ttl_file if sender.ttl_file else ""
        if sender.agent == "Claude Code":
            return (CLAUDE_CODE_SUBAGENT_TTL if sender.is_subagent else CLAUDE_CODE_TTL) + place
        if sender.agent == "OpenCode" and (sender.provider or self.route.provider) == "anthropic":
            return f"{OPENCODE_TTL}:{self.route.model}{place}"
        return None if sender.agent else PROGRAM_TTL


@frozen
class Settings:
    consent: KeepWarmConfig
    long_ttls: Mapping[str, bool]
    """By `Lane.ttl_setting`. A lane with none here keeps the TTL that it had."""


class TuningStep(NamedTuple):
    id: str
    settings: Settings
    """With this and the earlier steps taken."""
    saving: float | None
    """None for a step that only opens the way to a later one."""
    after: list[str]
    """The earlier steps, where the saving depends on them."""


@define
class Record:
    lanes: Sequence[Lane]
    learned: Pace
    """What the daemon chooses its policy from."""
    _choices: dict[tuple[Tariff, Facts, KeepWarmConfig], Choice] = field(init=False, factory=dict)

    def settings_now(self, consent: KeepWarmConfig, applied: Mapping[str, bool]) -> Settings:
        """An agent is taken to be set as its latest turn was, unless `tune` has set it."""
        by_age = sorted(self.lanes, key=lambda lane: lane.pace.latest_at)
        seen = {name: lane.has_long_ttl for lane in by_age if (name := lane.ttl_setting)}
        seen.pop(PROGRAM_TTL, None)  # Each program has its own.
        return Settings(consent, seen | {name: value for name, value in applied.items() if name in seen})

    def outcome(self, settings: Settings, lanes: Sequence[Lane] | None = None) -> Outcome:
        return keep_warm.replay(
            (self._play(lane, settings) for lane in lanes or self.lanes), settings.consent
        )

    def steps(self, now: Settings) -> list[TuningStep]:
        """From the present settings to the best, the most valuable first."""
        best, alone = self.best(now), {}
        names = [name for name, value in best.long_ttls.items() if value != now.long_ttls.get(name)]
        cost = first_cost = self.outcome(now).total
        for name in names + [KEEP_WARM] * (best.consent != now.consent):
            alone[name] = first_cost - self.outcome(_taking(now, name, best)).total
        steps: list[TuningStep] = []
        least = self.outcome(best).total
        for name in sorted(alone, key=alone.__getitem__, reverse=True):
            taken = _taking(steps[-1].settings if steps else now, name, best)
            saving = cost - self.outcome(taken).total
            if saving >= _LEAST_DOLLARS:
                stands_alone = math.isclose(saving, alone[name], rel_tol=_WORTH_ASKING)
                steps.append(
                    TuningStep(name, taken, saving, [] if stands_alone else [step.id for step in steps])
                )
                cost -= saving
            elif cost - least >= _LEAST_DOLLARS and self.outcome(_taking(best, name, now)).total > least:
                steps.append(TuningStep(name, taken, None, []))
        return steps

    def best(self, now: Settings) -> Settings:
        cost = self.outcome(now).total
        options = [self.with_best_ttls(evolve(now, consent=each)) for each in self._consents(now)]
        gains = [cost - self.outcome(option).total for option in options]
        least = options[0] if gains[0] > 0 else now
        if max(gains) - gains[0] < max(_LEAST_DOLLARS, _LEAST_GAIN * cost):
            return least
        return next(
            each
            for each, gain in zip(options, gains, strict=True)
            if gain >= max(gains) * (1 - _WORTH_ASKING)
        )

    def _consents(self, now: Settings) -> Iterator[KeepWarmConfig]:
        """The present one first, and then those that ask the least."""
        present = now.consent
        can_ping = any(pause.stayed_seconds for lane in self.lanes for pause in lane.pace.pauses)
        can_choose = any(lane.sender.can_choose_ttl for lane in self.lanes)
        options = [
            present.model_copy(update={"pings": pings, "long_ttl": long_ttl})
            for long_ttl, pings in product(
                (present.long_ttl, not present.long_ttl)[: 1 + can_choose],
                (present.pings, not present.pings)[: 1 + can_ping],
            )
        ]
        with_pings = [each for each in options if each.pings and can_ping]
        sized = [self._with_sized_caps(evolve(now, consent=each)) for each in with_pings]
        # A new consent to pings comes with caps that fit. One that stands keeps its caps unless they hurt.
        yield from (each for each in options if present.pings or not each.pings)
        yield from sized

    def _with_sized_caps(self, settings: Settings) -> KeepWarmConfig:
        """Twice the costliest pause and day, since a record has not seen all. None is ever lowered."""
        consent = settings.consent
        free = self.outcome(
            self.with_best_ttls(evolve(settings, consent=consent.model_copy(update=_NO_CAPS)))
        )
        needs = {"gap_cap_usd": 2 * free.most_in_a_pause, "daily_cap_usd": 2 * free.most_in_a_day}
        raised = {name: _round_up(need) for name, need in needs.items() if need > getattr(consent, name)}
        return consent.model_copy(update=raised)

    def with_best_ttls(self, settings: Settings) -> Settings:
        for name in sorted({name for lane in self.lanes if (name := lane.ttl_setting)}):
            lanes = [lane for lane in self.lanes if lane.ttl_setting == name]
            cost = self.outcome(settings, lanes).total
            for value in {False, True} - {settings.long_ttls.get(name)}:
                other = evolve(settings, long_ttls={**settings.long_ttls, name: value})
                if cost - (its := self.outcome(other, lanes).total) >= max(
                    _LEAST_DOLLARS, _LEAST_GAIN * cost
                ):
                    settings, cost = other, its
        return settings

    def _play(self, lane: Lane, settings: Settings) -> Play:
        key = (lane.tariff, lane.facts, settings.consent)
        if key not in self._choices:
            self._choices[key] = keep_warm.choose(self.learned, *key)
        choice, sender = self._choices[key], lane.sender
        own = settings.long_ttls.get(lane.ttl_setting or "", sender.long_ttl)
        long_ttl = choice.long_ttl if sender.can_choose_ttl and sender.source != "gateway" else own
        # Freezing may lengthen an agent's TTL, but never shortens it.
        long_ttl = long_ttl or (sender.can_choose_ttl and choice.long_ttl)
        return Play(lane.pace, choice.by_ttl[long_ttl], lane.tariff, lane.facts)


def gain_if_pinged(lanes: Sequence[Lane], settings: Settings) -> float:
    """What pings would add for an agent that is always left open. Zero where that is little."""
    left_open = [
        evolve(
            lane,
            pace=evolve(lane.pace, pauses=[p._replace(stayed_seconds=p.seconds) for p in lane.pace.pauses]),
        )
        for lane in lanes
    ]
    record = Record(left_open, joined(lane.pace for lane in left_open))
    without, pinged = (
        evolve(settings, consent=settings.consent.model_copy(update={"pings": pings, **_NO_CAPS}))
        for pings in (False, True)
    )
    cost = record.outcome(without).total
    gain = cost - record.outcome(record.with_best_ttls(pinged)).total
    return gain if gain > max(_LEAST_DOLLARS, _WORTH_ASKING * cost) else 0.0


def _taking(settings: Settings, name: str, best: Settings) -> Settings:
    if name == KEEP_WARM:
        return evolve(settings, consent=best.consent)
    others = {each: value for each, value in settings.long_ttls.items() if each != name}
    return evolve(
        settings, long_ttls=others | {each: value for each, value in best.long_ttls.items() if each == name}
    )


def _round_up(amount: float) -> float:
    unit = math.pow(10, math.floor(math.log10(amount)))
    return round(next(step * unit for step in (1.5, 2, 3, 4, 5, 7.5, 10, 15) if step * unit > amount), 6)
