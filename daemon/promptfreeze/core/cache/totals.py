"""A task's running sums and health."""

from collections.abc import Sequence

from attrs import frozen

from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.usage import Attempt, Cost, Health, LastMiss

from . import health
from .cache_entry import CacheEntry, facts_of
from .health import Evidence
from .sent_request import SentRequest

_NO_EVIDENCE = Evidence()


@frozen
class Totals:
    evidence: Evidence = _NO_EVIDENCE
    last_miss: LastMiss | None = None
    warm_until: float | None = None
    long_ttl: bool = False
    attempts: int = 0
    unpriced: int = 0
    total: float = 0.0
    avoidable: float = 0.0
    subscription: bool = False
    pings: int = 0
    ping_cost: float = 0.0
    saved_by_pings: float = 0.0

    def after(
        self, sending: SentRequest, attempt: Attempt, warm: CacheEntry | None, saved: float
    ) -> "Totals":
        """`warm` is the footprint that the attempt left or renewed."""
        why, cost, is_ping = attempt.explanation, attempt.cost or 0.0, sending.purpose == "ping"
        last_miss = self.last_miss
        if why.lost_tokens:
            last_miss = LastMiss(
                reason=why.reason,
                summary=why.summary,
                at=sending.started_at,
                lost_tokens=why.lost_tokens,
                lost_cost=why.lost_cost,
            )
        warm_until = warm.warm_until if warm else self.warm_until
        if sending.purpose != "turn" and warm_until and self.warm_until:
            # A slow ping may be recorded after the turn that followed it.
            warm_until = max(warm_until, self.warm_until)
        is_counted = health.is_counted(sending)
        return Totals(
            evidence=health.advance(self.evidence, sending, why) if is_counted else self.evidence,
            last_miss=last_miss,
            warm_until=warm_until,
            long_ttl=warm.long_ttl if warm else self.long_ttl,
            attempts=self.attempts + 1,
            unpriced=self.unpriced + (attempt.cost is None),
            total=self.total + cost,
            avoidable=self.avoidable + (why.lost_cost or 0.0),
            subscription=self.subscription or sending.subscription,
            pings=self.pings + is_ping,
            ping_cost=self.ping_cost + cost * is_ping,
            saved_by_pings=self.saved_by_pings + saved,
        )

    def health(self, route: Route | None) -> Health:
        if facts_of(route).caching == "none":
            return Health(status="disabled")
        evidence = self.evidence
        return Health(
            status=evidence.status,
            warning_reason=evidence.warning,
            waiting_reason="usage_unavailable" if evidence.counts_missing else None,
            hit_rate=evidence.rates[-1] if evidence.rates else None,
            sample_count=evidence.samples,
            recent_hit_rates=list(evidence.rates),
            last_miss=self.last_miss,
            warm_until=self.warm_until,
        )


def cost_of(accounts: Sequence[Totals]) -> Cost:
    attempts = sum(account.attempts for account in accounts)
    unpriced = sum(account.unpriced for account in accounts)
    is_known = attempts > unpriced
    return Cost(
        attempts=attempts,
        unpriced_attempts=unpriced,
        total=sum(account.total for account in accounts) if is_known else None,
        avoidable=sum(account.avoidable for account in accounts) if is_known else None,
        api_equivalent=any(account.subscription for account in accounts),
    )
