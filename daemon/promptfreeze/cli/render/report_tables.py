"""A report's tables as text cells, for both the terminal and the page."""

from collections.abc import Sequence

from promptfreeze.core.wording import dollars, plural
from promptfreeze_protocol.models.reports import Fix, PolicyReplay, Report, ReportRow, Sums

SUM_HEADINGS = ("Requests", "Hit rate", "Lost tokens", "Cost", "Avoidable")
POLICY_HEADINGS = ("Expiries", "Pings", "Longer writes", "Saving")
POLICY_TITLE = "Your pauses replayed under each policy (estimates)"
_MOST_FIXES = 5


def percent(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.0%}"


def sum_cells(sums: Sums) -> tuple[str, ...]:
    is_partial = sums.unpriced_attempts and sums.cost is not None
    return (
        f"{sums.attempts:,}",
        "-" if sums.hit_rate is None else percent(sums.hit_rate),
        f"{sums.lost_tokens:,}",
        dollars(sums.cost) + ("+" if is_partial else ""),
        dollars(sums.avoidable) + (f" (and {dollars(sums.switches)} by choice)" if sums.switches else ""),
    )


def further_fixes(report: Report) -> list[Fix]:
    """The costliest, without the one that the advice has given."""
    advised = report.advice.summary if report.advice else ""
    return [fix for fix in report.fixes[:_MOST_FIXES] if not advised.startswith(fix.summary)]


def policy_name(replay: PolicyReplay) -> str:
    return replay.label + (" (now)" if replay.consented else "")


def policy_cells(replay: PolicyReplay) -> tuple[str, ...]:
    return tuple(map(dollars, (replay.expiry_cost, replay.ping_cost, replay.long_ttl_cost, replay.saving)))


def remarks(report: Report, shown_tasks: Sequence[ReportRow]) -> list[str]:
    found = list(report.notes)
    if pings := report.keep_warm:
        found.append(
            f"Keep-warm sent {plural(pings.pings, 'ping')} for {dollars(pings.spent)}. "
            f"Net of that, it saved about {dollars(pings.saved)}."
        )
    if report.tasks > len(shown_tasks):
        found.append(f"Of {plural(report.tasks, 'task')}, the {len(shown_tasks)} that lost most are listed.")
    return found
