"""The actions that would remove the most cost, what the settings in use have saved, and the headline."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.wording import dollars, plural, tokens
from promptfreeze_protocol.models.reports import Action, Advice, Measured, PingSums, PolicyReplay, Sums

from . import keep_warm, tuning
from .tuning import Lane, Record, Settings, TuningStep

_CONSENTS = {
    (False, False): "Short TTL, no pings",
    (True, False): "Keep-warm pings",
    (False, True): "The longer TTL",
    (True, True): "Pings and the longer TTL",
}
_WHOSE_TTL = {
    tuning.CLAUDE_CODE_TTL: "Claude Code",
    tuning.CLAUDE_CODE_SUBAGENT_TTL: "Claude Code's subagents",
    tuning.OPENCODE_TTL: "OpenCode's {model}",
    tuning.PROGRAM_TTL: "your own program's cache markers",
}
_COMMANDS = {"Claude Code": "claude", "OpenCode": "opencode"}


class Replayed(NamedTuple):
    """All that a report takes from the replay."""

    actions: list[Action]
    policies: list[PolicyReplay]
    measured: list[Measured]
    has_record: bool


def replayed(record: Record, consent: KeepWarmConfig, applied: Mapping[str, bool]) -> Replayed:
    now = record.settings_now(consent, applied)
    steps = record.steps(now)
    actions = [_action(step, now, sum(lane.pace.turns for lane in record.lanes)) for step in steps]
    actions += _run_actions(record, steps[-1].settings if steps else now)
    measured = list(_measured_ttls(record.lanes, consent, actions))
    return Replayed(actions, _policies(record, now), measured, bool(record.lanes))


def ranked(actions: Iterable[Action]) -> list[Action]:
    """The most valuable first, but never before one that it depends on."""
    listed = list(actions)
    worth = {action.id: action.saving or 0.0 for action in listed}
    for action in reversed(listed):
        worth |= {each: max(worth[each], worth[action.id]) for each in action.after}
    return sorted(listed, key=lambda action: -worth[action.id])


def best_advice(actions: Sequence[Action]) -> Advice | None:
    first = next((action for action in actions if action.saving), None)
    return Advice(summary=first.summary, command=first.command, saving=first.saving or 0) if first else None


def measured_pings(pings: PingSums | None, consent: KeepWarmConfig) -> list[Measured]:
    if pings is None:
        return []
    way_out = "promptfreeze keep-warm --no-pings" if consent.pings else None
    return [_measured(plural(pings.pings, "keep-warm ping"), pings.spent, pings.saved, way_out)]


class Known(NamedTuple):
    """How far a report's sums can be trusted."""

    uncounted: int
    """Requests with no cache counts."""
    subscription_cost: float
    was_replayed: bool


def headline(total: Sums, known: Known, actions: Sequence[Action], measured: Sequence[Measured]) -> str:
    sentences = [_on_misses(total, known)]
    if total.switches:
        sentences.append(f"Switching the model or the effort cost {dollars(total.switches)}.")
    if losing := [each for each in measured if each.saved < 0]:
        sentences.append(f"Keeping the cache warm lost {dollars(-sum(each.saved for each in losing))}.")
    elif not (actions or known.uncounted or total.unpriced_attempts) and known.was_replayed:
        sentences.append("A replay of your pauses found nothing to gain from another setting.")
    if total.cost and known.subscription_cost > 0.999 * total.cost:
        sentences.append("These are API prices: on your subscription, misses cost quota and no money.")
    return " ".join(sentences)


def _on_misses(total: Sums, known: Known) -> str:
    every = plural(total.attempts, "request")
    if total.hit_rate is None:
        return "No request reported cache counts, so the avoidable cost is unknown."
    if not (total.avoidable or total.lost_tokens):
        miss = "avoidable miss" if total.switches else "miss"
        if known.uncounted:
            return f"Of {every}, {known.uncounted:,} reported no cache counts. The others had no {miss}."
        return f"No {miss} was found in {every}."
    if not total.avoidable:
        return f"The cache lost {tokens(total.lost_tokens)}, at an unknown price."
    if unknown := max(total.unpriced_attempts, known.uncounted):
        return (
            f"At least {dollars(total.avoidable)} went on cache misses. The whole is unknown, since "
            f"{unknown:,} of {every} had no price or no cache counts."
        )
    share = f" ({total.avoidable / total.cost:.0%})" if total.cost else ""
    return f"{dollars(total.avoidable)} of {dollars(total.cost)}{share} went on cache misses."


def _action(step: TuningStep, now: Settings, turns: int) -> Action:
    settings: dict[str, object]
    if step.id == tuning.KEEP_WARM:
        settings = {
            name: value for name, value in step.settings.consent if value != getattr(now.consent, name)
        }
        phrases, options = zip(*(_consent_change(*each) for each in settings.items()), strict=True)
        title, command = ", and ".join(phrases), " ".join(("promptfreeze keep-warm", *options))
    else:
        is_long = step.settings.long_ttls[step.id]
        settings = {"ttl": "1h" if is_long else "5m"}
        title = f"give {_whose(step.id)} a cache TTL of {'one hour' if is_long else 'five minutes'}"
        command = f"promptfreeze tune --apply {shlex.quote(step.id)}"
        if step.id == tuning.PROGRAM_TTL:
            title, command = f'{title}, with "ttl": "{settings.pop("ttl")}"', "promptfreeze tune"
        elif tuning.IN_FILE in step.id:
            title += ". Change it there yourself, since that file overrides your own settings"
            settings, command = {}, "promptfreeze tune"
    title = title[0].upper() + title[1:]
    if step.after and settings:
        command = f"promptfreeze tune --apply {shlex.quote(step.id)}"
    saving = f"would {'then ' * bool(step.after)}have saved about {dollars(step.saving)}"
    outcome = f"Over your latest {plural(turns, 'request')}, that {saving}, net of its cost."
    return Action(
        id=step.id,
        title=title,
        summary=f"{title}. {outcome if step.saving else 'It saves nothing alone, but the next needs it.'}",
        saving=step.saving,
        command=command,
        after=step.after,
        settings=settings,
    )


def _whose(ttl_setting: str) -> str:
    setting, joint, file = ttl_setting.partition(tuning.IN_FILE)
    name, _, model = setting.partition(":")
    return _WHOSE_TTL[name].format(model=model) + (f" (set in {file})" if joint else "")


def _consent_change(name: str, value: object) -> tuple[str, str]:
    """In words, and as an option of `keep-warm`."""
    if isinstance(value, bool):
        what, option = ("keep-warm pings", "pings") if name == "pings" else ("the longer TTL", "long-ttl")
        return (f"allow {what}", f"--{option}") if value else (f"switch off {what}", f"--no-{option}")
    assert isinstance(value, float)
    span, option = ("one pause", "gap-cap") if name == "gap_cap_usd" else ("24 hours", "daily-cap")
    return f"raise the cap on pings to {dollars(value)} in {span}", f"--{option} {value:g}"


def _run_actions(record: Record, settings: Settings) -> Iterator[Action]:
    """A transcript does not say whether its agent stayed open, so nothing is promised."""
    for agent, program in _COMMANDS.items():
        lanes = [
            lane
            for lane in record.lanes
            if (lane.sender.agent, lane.sender.source) == (agent, "transcript")
            and lane.ttl_setting
            and not (lane.sender.is_subagent or lane.facts.thinking == "budget")
        ]
        if gain := lanes and tuning.gain_if_pinged(lanes, settings):
            title = f"Start {agent} with `promptfreeze run`, so that its cache can be pinged"
            summary = (
                f"{title}. If it stays open while you pause, pings could save a further {dollars(gain)}. "
                "After a few such sessions, `promptfreeze tune` says whether they would."
            )
            yield Action(
                id=f"run:{program}", title=title, summary=summary, command=f"promptfreeze run -- {program}"
            )


def _policies(record: Record, now: Settings) -> list[PolicyReplay]:
    """What the daemon would have done under each consent, where it could have done anything."""
    lanes = [lane for lane in record.lanes if keep_warm.can_act_on(lane.sender, lane.pace)]
    if not any(lane.pace.pauses for lane in lanes):
        return []
    outcomes = {
        (pings, long_ttl): record.outcome(
            evolve(now, consent=now.consent.model_copy(update={"pings": pings, "long_ttl": long_ttl})), lanes
        )
        for pings, long_ttl in _CONSENTS
    }
    return [
        PolicyReplay(
            label=_CONSENTS[pings, long_ttl],
            pings=pings,
            long_ttl=long_ttl,
            consented=(pings, long_ttl) == (now.consent.pings, now.consent.long_ttl),
            expiry_cost=outcome.expiries,
            ping_cost=outcome.pings,
            long_ttl_cost=outcome.premium,
            saving=outcomes[False, False].total - outcome.total,
        )
        for (pings, long_ttl), outcome in outcomes.items()
    ]


def _measured_ttls(
    lanes: Sequence[Lane], consent: KeepWarmConfig, actions: list[Action]
) -> Iterator[Measured]:
    """The premium that was paid for long writes, against the reads that a short TTL would have lost."""
    groups: dict[str, list[Lane]] = defaultdict(list)
    for lane in lanes:
        if lane.sender.long_ttl and (
            name := tuning.KEEP_WARM if lane.sender.can_choose_ttl else lane.ttl_setting
        ):
            groups[name].append(lane)
    for name, group in groups.items():
        spent = kept = 0.0
        for lane in group:
            spent += keep_warm.long_ttl_premium(lane.pace.written_tokens, lane.tariff)
            short, long = lane.facts.ttl_seconds or 0, lane.facts.long_ttl_seconds or 0
            for pause in lane.pace.pauses:
                if not pause.was_read:
                    spent += keep_warm.long_ttl_premium(
                        {pause.held_tokens // 1000: pause.wanted_tokens}, lane.tariff
                    )
                elif short <= pause.seconds < long:
                    kept += lane.tariff.at(pause.wanted_tokens).rewriting(pause.wanted_tokens, False) or 0.0
        if name == tuning.KEEP_WARM:
            way_out = "promptfreeze keep-warm --no-long-ttl" if consent.long_ttl else None
            yield _measured("The longer TTL", spent, kept - spent, way_out)
        else:
            way_out = next((each.command for each in actions if each.id == name), None)
            yield _measured(f"The one-hour TTL of {_whose(name)}", spent, kept - spent, way_out)


def _measured(label: str, spent: float, saved: float, way_out: str | None) -> Measured:
    outcome = f"saved {dollars(saved)} more than that" if saved >= 0 else f"lost {dollars(-saved)} in all"
    summary = f"{label} cost {dollars(spent)}, and {outcome}."
    return Measured(
        label=label, summary=summary, spent=spent, saved=saved, command=way_out if saved < 0 else None
    )
