"""A record's misses, summed by their cause and its remedy."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from promptfreeze.core.wording import dollars, plural
from promptfreeze_protocol.models.causes import Cause, FreezingProspect, Remedy
from promptfreeze_protocol.models.reports import Action, Fix

from .causes import DELIBERATE, describe
from .remedies import FREEZE_COMMAND, Situation, is_mended, remedy_for

FREEZE = "freeze"
# Their remedies only look further into the cause, or move a cost that is paid in any case.
_NOT_PROMISED = ("unknown", "provider_miss", "separate_caches", "first_image")


class Losses(NamedTuple):
    """The misses that share a kind of cause, a source and a route."""

    source: str
    route_id: int | None
    attempts: int
    tokens: int
    cost: float | None
    highest_cost: float
    task_id: str
    """Of the costliest miss, as is `cause`."""
    subscription: bool
    cause: Cause
    freezing: FreezingProspect | None


def fixes(losses: Iterable[tuple[Losses, Situation]]) -> list[Fix]:
    """Costliest first."""
    groups: dict[tuple[str, Remedy, bool], list[Losses]] = defaultdict(list)
    for each, situation in losses:
        kind = each.cause.kind
        groups[
            kind, remedy_for(kind, evolve(situation, freezing=each.freezing)), is_mended(kind, situation)
        ].append(each)
    found = [_fix(group, remedy, mended) for (_, remedy, mended), group in groups.items()]
    return sorted(found, key=lambda fix: (fix.cost or 0, fix.lost_tokens), reverse=True)


def actions_from(found: Iterable[Fix]) -> Iterator[Action]:
    """Whether anything bridges an expiry at a gain is for the replay of the pauses to say."""
    for number, fix in enumerate(found):
        if fix.cost and not (fix.deliberate or fix.mended or fix.cause.kind == "expired"):
            yield Action(
                id=f"fix:{number}:{fix.cause.kind}",
                title=fix.remedy.summary.rstrip("."),
                summary=f"{fix.summary} {fix.remedy.summary}",
                command=fix.remedy.command or f"promptfreeze explain --task {shlex.quote(fix.task_id)}",
                saving=None if fix.cause.kind in _NOT_PROMISED else fix.cost,
            )


def freezing_action(mendable: Sequence[Losses], is_default: bool, was_used: bool) -> list[Action]:
    """One action for all the losses that `--freeze` alone removes."""
    unserved = [each for each in mendable if each.source == "transcript" and not (is_default and was_used)]
    left = unserved if is_default else mendable
    if not (cost := sum(each.cost or 0 for each in left)):
        return []
    title = "Freeze your agent's prompt in the gateway"
    if unserved:
        title += ", and start the agent with `promptfreeze run` or point it at `promptfreeze gateway`"
    misses = plural(sum(each.attempts for each in left), "request")
    costliest = describe(max(left, key=lambda each: each.highest_cost).cause)
    summary = (
        f"{title}. That would have saved about {dollars(cost)} on {misses}. In the costliest, {costliest}."
    )
    settings = {} if is_default else {"gateway.freeze": True}
    return [
        Action(
            id=FREEZE, title=title, summary=summary, command=FREEZE_COMMAND, saving=cost, settings=settings
        )
    ]


def _fix(group: list[Losses], remedy: Remedy, mended: bool) -> Fix:
    worst = max(group, key=lambda each: each.highest_cost)
    attempts, tokens = sum(each.attempts for each in group), sum(each.tokens for each in group)
    costs = [each.cost for each in group if each.cost is not None]
    cost = sum(costs) if costs else None
    loss = f"cost {dollars(cost)} extra" if cost else f"lost {plural(tokens, 'cached token')}"
    is_alike = attempts == 1 or describe(worst.cause) == describe(Cause(kind=worst.cause.kind))
    link = " because" if is_alike else ". The costliest missed because"
    return Fix(
        cause=worst.cause,
        summary=f"{plural(attempts, 'request')} {loss}{link} {describe(worst.cause)}.",
        remedy=remedy,
        attempts=attempts,
        lost_tokens=tokens,
        cost=cost,
        deliberate=worst.cause.kind in DELIBERATE,
        mended=mended,
        task_id=worst.task_id,
    )
