"""What a probe leaves behind, and what follows from it: a route's rollout, and its place in a group."""

from attrs import evolve, frozen

from promptfreeze.core.cache.pricing import Rates, Tariff, bill, price
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.probes import LastProbe, ProbeRefusal
from promptfreeze_protocol.models.usage import Usage

EVIDENCE_VERSION = 1
"""Raise this when older evidence can no longer be read or trusted. It is then ignored."""

REFUSALS: dict[ProbeRefusal, str] = {
    "usage_hidden": "The route does not report cache usage, so no hit can be shown.",
    "false_hits": "The route reports a hit for text that it has never seen.",
    "markers_refused": "The route rejects requests that carry cache markers.",
    "markers_stripped": "The route accepts cache markers, but they do not reach the model.",
    "no_reuse": "The route never read a repeated prefix from its cache.",
    "route_drift": "The route reads a repeated prefix only at times, as when it alternates upstreams.",
    "not_cheaper": "The route reports hits, but they do not lower its cost enough.",
    "data_retained": "The route keeps a prompt longer than asked, or shows it to another conversation.",
    "quality_regressed": "The route gives worse answers, which no saving outweighs.",
    "quality_failed": "The route's model does not give the answers that the quality cases ask for.",
}
PASSED = "The route caches, costs less for it, and no answer got worse."
_HARMFUL = ("data_retained", "quality_regressed")

# Members of a group are compared on one request from the middle of an agent's conversation.
_REPEATED_TOKENS, _NEW_TOKENS, _OUTPUT_TOKENS = 38_000, 2_000, 400
# The usual proportions of a price list. A route's reported costs give them their size.
_USUAL_RATES = Rates(input=1, output=5, read=0.1, write=1.25, long_write=2)


@frozen
class ProbeEvidence:
    at: float
    caching: str
    """The kind of cache fields that were tried. The evidence says nothing about another."""
    refusal: ProbeRefusal | None = None
    hit_share: float = 1.0
    """Of all reuse requests."""
    usages: tuple[Usage, ...] = ()
    """Of the last warm-up and its reuses."""

    def info(self) -> LastProbe:
        summary = REFUSALS[self.refusal] if self.refusal else PASSED
        return LastProbe(at=self.at, refusal=self.refusal, summary=summary)


def rolled_out(route: Route, evidence: ProbeEvidence) -> Route:
    """For a route whose rollout the user has not set."""
    if evidence.refusal is None:
        return evolve(route, rollout="enabled", verified=True)
    # Where the maker documents its cache, sending no fields would only turn some misses into all.
    if route.verified and evidence.refusal not in _HARMFUL:
        return route
    return evolve(route, rollout="observe", verified=False)


def rank(route: Route, tariff: Tariff, evidence: ProbeEvidence | None) -> tuple[int, float]:
    """The lowest is best: verified and priced, verified, not yet probed, refused, refused as harmful."""
    if evidence and evidence.refusal in _HARMFUL:
        return 4, 0
    if not route.verified or (evidence and evidence.refusal):
        return 3 if evidence and evidence.refusal else 2, 0
    cost = _typical_cost(route, tariff, evidence)
    return (1, 0) if cost is None else (0, cost)


def _typical_cost(route: Route, tariff: Tariff, evidence: ProbeEvidence | None) -> float | None:
    rates, factor = tariff.at(_REPEATED_TOKENS + _NEW_TOKENS), 1.0
    if evidence and (measured := _measured_rates(rates, tariff.fee, evidence.usages)):
        rates, factor = measured
    caching = route.facts.caching
    if caching == "none" or (caching == "markers" and route.rollout != "enabled"):
        prompt = [(_REPEATED_TOKENS + _NEW_TOKENS, rates.input)]
    else:
        read = round(_REPEATED_TOKENS * (evidence.hit_share if evidence else 1))
        prompt = [(read, rates.read), (_REPEATED_TOKENS + _NEW_TOKENS - read, rates.write)]
    cost = bill(*prompt, (_OUTPUT_TOKENS, rates.output))
    # Rounded, so that equal prices tie and the order of the list decides.
    return None if cost is None else round(cost * factor, 9)


def _measured_rates(listed: Rates, fee: float, usages: tuple[Usage, ...]) -> tuple[Rates, float] | None:
    """Rates, and the factor that makes them yield what the route said that it charged."""
    charged = bill(*((1, usage.reported_cost) for usage in usages))
    unreported = [usage.model_copy(update={"reported_cost": None}) for usage in usages]
    for rates in (listed, _USUAL_RATES):
        expected = bill(*((1, price(usage, Tariff(((0, rates),)))) for usage in unreported))
        if charged is not None and expected:
            return rates, charged * fee / expected
    return None
