"""Judging one trial of a route's cache from the usage that it reported."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from promptfreeze.core.cache.pricing import Tariff, bill, price
from promptfreeze.core.wording import dollars
from promptfreeze_protocol.models.probes import ProbeCheck, ProbeRefusal
from promptfreeze_protocol.models.usage import Usage

from .evidence import REFUSALS
from .prompts import is_branch

# A control that the provider caches by itself pays for a write. Merely sparing that premium is no discount.
_MOST_COST_SHARE = 0.75


class Inconclusive(Exception):
    """The probe learned nothing for or against the route."""

    def __init__(self, reason: str, summary: str) -> None:
        self.reason = str(reason)
        self.summary = summary


@frozen
class ProbeFinding:
    check: ProbeCheck
    refusal: ProbeRefusal | None = None


def passed(name: str, summary: str) -> ProbeFinding:
    return ProbeFinding(ProbeCheck(name=name, status="passed", summary=summary))


def warned(name: str, summary: str) -> ProbeFinding:
    return ProbeFinding(ProbeCheck(name=name, status="warning", summary=summary))


def failed(name: str, refusal: ProbeRefusal, summary: str | None = None) -> ProbeFinding:
    return ProbeFinding(ProbeCheck(name=name, status="failed", summary=summary or REFUSALS[refusal]), refusal)


def is_hit(usage: Usage | None) -> bool:
    """A miss may still read a chat template's first tokens, and a hit may be rounded down."""
    return usage is not None and 2 * (usage.read_tokens or 0) >= usage.prompt_tokens > 0


def trial_cost(usages: Sequence[Usage | None], tariff: Tariff) -> float | None:
    """A missing cache count is taken at its worst, so that it can never make a route look cheaper."""
    return bill(*((1, price(at_worst(usage), tariff) if usage else None) for usage in usages))


def at_worst(usage: Usage) -> Usage:
    read, written = usage.read_tokens or 0, usage.written_tokens
    written = usage.prompt_tokens - read if written is None else written
    return usage.model_copy(update={"read_tokens": read, "written_tokens": written})


def judge(
    trial: Sequence[Usage | None], control: Usage | None, tariff: Tariff, *, marked: bool
) -> list[ProbeFinding]:
    """`trial` is the warm-up and its reuses. The findings end at the first failure."""
    findings = []
    for finding in _findings(trial, control, tariff, marked):
        findings.append(finding)
        if finding.refusal:
            break
    return findings


def _findings(
    trial: Sequence[Usage | None], control: Usage | None, tariff: Tariff, marked: bool
) -> Iterator[ProbeFinding]:
    usages = [usage for usage in trial if usage and usage.prompt_tokens]
    if not (control and control.prompt_tokens) or len(usages) < len(trial):
        yield failed("usage", "usage_hidden")
        return
    if all(usage.read_tokens is None for usage in usages):
        yield failed("usage", "usage_hidden")
    if is_hit(control):
        yield failed("usage", "false_hits")
    yield passed("usage", "Cache usage is reported, and the control was no hit.")
    yield _fields(usages, marked)
    yield _reuse(usages[1:])
    if any(usage.long_written_tokens for usage in usages):
        yield failed("retention", "data_retained", "The prompt was stored with the longer TTL, unasked.")
    yield _cost(usages, control, tariff)


def _fields(usages: Sequence[Usage], marked: bool) -> ProbeFinding:
    if not marked:
        return passed("fields", "The requests were accepted. This cache takes no markers.")
    hits = [is_hit(usage) for usage in usages[1:]]
    only_threads_hit = hits == [not is_branch(number) for number in range(len(hits))]
    nothing_stored = not any(hits) and not any(usage.written_tokens for usage in usages)
    if only_threads_hit or nothing_stored:
        return failed("fields", "markers_stripped")
    return passed("fields", "The markers reach the model.")


def _reuse(reuses: Sequence[Usage]) -> ProbeFinding:
    hits = sum(map(is_hit, reuses))
    share = sum(usage.read_tokens or 0 for usage in reuses) / sum(usage.prompt_tokens for usage in reuses)
    summary = f"{hits} of {len(reuses)} repeats hit, reading {share:.0%} of their tokens."
    if hits == len(reuses):
        return passed("reuse", summary)
    return failed("reuse", "route_drift" if hits else "no_reuse", summary)


def _cost(usages: Sequence[Usage], control: Usage, tariff: Tariff) -> ProbeFinding:
    counts = {"read_tokens": control.read_tokens or 0, "written_tokens": control.written_tokens or 0}
    cached, cold = trial_cost(usages, tariff), price(control.model_copy(update=counts), tariff)
    if cached is None or cold is None:
        raise Inconclusive(
            "price_unknown",
            "The route caches, but it reports no cost and its prices are unknown, so no saving can be shown. "
            "Set its `prices` in config.toml (all 0 for a free one), and probe again.",
        )
    if cached == cold == 0:
        return passed("cost", "The route is free, so its hits can save only time.")
    uncached = cold * sum(usage.prompt_tokens for usage in usages) / control.prompt_tokens
    is_reported = all(usage.reported_cost is not None for usage in (*usages, control))
    source = "from the route's reported costs" if is_reported else "estimated from its prices"
    summary = f"{dollars(cached)} with the cache, against {dollars(uncached)} without ({source})."
    is_cheaper = cached <= _MOST_COST_SHARE * uncached
    return passed("cost", summary) if is_cheaper else failed("cost", "not_cheaper", summary)
