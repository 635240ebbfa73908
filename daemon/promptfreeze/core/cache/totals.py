"""A task's running sums and health."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen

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
    latest_at: float | None = None
    switches: float = 0.0
    unmarked: int = 0
    """How many priced requests had no markers, on a route that caches only with them."""
    unmarked_loss: float = 0.0
    unpaid_premium: float = 0.0
    """The part of writing their text to the cache that no later read would have made up for yet."""
    saved_by_freezing: float | None = None

    def place_in_time(self, request: SentRequest) -> float:
        """Where the daemon itself timed a request, it is the latest, even if the clock has been set back."""
        if request.source in ("gateway", "transcript") or self.latest_at is None:
            return request.started_at
        return max(request.started_at, self.latest_at)

    def after(
        self, request: SentRequest, attempt: Attempt, warm: CacheEntry | None, saved: float
    ) -> "Totals":
        """`warm` is the entry that the attempt left or renewed."""
        why, latest_at = attempt.explanation, max(request.started_at, self.latest_at or request.started_at)
        sums, subscription = self._sums_with(attempt, saved, 1), self.subscription or request.subscription
        if request.source == "transcript" and request.started_at < latest_at:
            return evolve(self, **sums, subscription=subscription, latest_at=latest_at)
        last_miss = self.last_miss
        if why.lost_tokens:
            last_miss = LastMiss(
                reason=why.reason,
                summary=why.summary,
                at=request.started_at,
                lost_tokens=why.lost_tokens,
                lost_cost=why.lost_cost,
                remedy=why.remedy,
            )
        warm_until = warm.warm_until if warm else self.warm_until
        if request.purpose != "turn" and warm_until and self.warm_until:
            # A slow ping may be recorded after the turn that followed it.
            warm_until = max(warm_until, self.warm_until)
        is_counted = health.is_counted(request)
        return Totals(
            **sums,
            subscription=subscription,
            latest_at=latest_at,
            evidence=health.advance(self.evidence, request, why) if is_counted else self.evidence,
            last_miss=last_miss,
            warm_until=warm_until,
            long_ttl=warm.long_ttl if warm else self.long_ttl,
            unpaid_premium=warm.unpaid_premium if warm and _is_unmarked(attempt) else self.unpaid_premium,
        )

    def counting(self, attempt: Attempt, saved: float, times: int = 1) -> "Totals":
        """With `times` at -1, the attempt is taken out of the sums again."""
        return evolve(self, **self._sums_with(attempt, saved, times))

    def _sums_with(self, attempt: Attempt, saved: float, times: int) -> dict[str, Any]:
        cost, is_ping = attempt.cost or attempt.known_cost or 0.0, attempt.purpose == "ping"
        lost, is_switch = attempt.explanation.lost_cost or 0.0, bool(attempt.explanation.deliberate)
        by_freezing = self.saved_by_freezing
        if attempt.saved_by_freezing is not None:
            by_freezing = (by_freezing or 0.0) + times * attempt.saved_by_freezing
        unmarked = times * _is_unmarked(attempt)
        return {
            "saved_by_freezing": by_freezing,
            "attempts": self.attempts + times,
            "unpriced": self.unpriced + times * (attempt.cost is None),
            "total": max(0.0, self.total + times * cost),
            "avoidable": max(0.0, self.avoidable + times * lost * (not is_switch)),
            "switches": max(0.0, self.switches + times * lost * is_switch),
            "unmarked": self.unmarked + unmarked,
            "unmarked_loss": self.unmarked_loss + unmarked * lost,
            "pings": self.pings + times * is_ping,
            "ping_cost": self.ping_cost + times * cost * is_ping,
            "saved_by_pings": self.saved_by_pings + times * saved,
        }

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


def _is_unmarked(attempt: Attempt) -> bool:
    why = attempt.explanation
    return why.cause is not None and why.cause.kind == "no_markers" and why.lost_cost is not None


def cost_of(all_totals: Sequence[Totals]) -> Cost:
    attempts = sum(totals.attempts for totals in all_totals)
    unpriced = sum(totals.unpriced for totals in all_totals)
    total = sum(totals.total for totals in all_totals)
    # Rejected requests alone say nothing of what the others cost.
    is_known = total > 0 or (attempts > 0 and not unpriced)
    by_freezing = [each.saved_by_freezing for each in all_totals if each.saved_by_freezing is not None]
    savings = [each.unmarked_loss - each.unpaid_premium for each in all_totals if each.unmarked]
    return Cost(
        saved_by_freezing=sum(by_freezing) if by_freezing else None,
        attempts=attempts,
        unpriced_attempts=unpriced,
        total=total if is_known else None,
        avoidable=sum(totals.avoidable for totals in all_totals) if is_known else None,
        switches=sum(totals.switches for totals in all_totals) or None,
        markers_would_save=sum(savings) if savings else None,
        api_equivalent=any(totals.subscription for totals in all_totals),
    )
