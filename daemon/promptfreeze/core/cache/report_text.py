"""A report in words: the cells of its tables, and the whole as lines for a terminal or an editor."""

from collections.abc import Iterator, Sequence

from promptfreeze.core.wording import dollars, plural
from promptfreeze_protocol.models.reports import (
    Action,
    Fix,
    Measured,
    PolicyReplay,
    Report,
    ReportRow,
    Sums,
    TextLine,
)

from .attempt_text import remedy_line

SUM_HEADINGS = ("Requests", "Hit rate", "Lost tokens", "Cost", "Avoidable")
POLICY_HEADINGS = ("Expiries", "Pings", "Longer writes", "Saving")
POLICY_TITLE = "Your pauses replayed under each policy (estimates)"
MEASURED_TITLE = "What keeping the cache warm has saved (measured)"
_MOST_ACTIONS = 3
_MOST_FIXES = 5
_MOST_DAYS = 14
_MOST_ROWS = 10
_BLANK = TextLine(text="")


def report_lines(report: Report, part: str) -> list[TextLine]:
    """`part` is `all`, or the name of one table."""
    lines = [TextLine(text=report.headline, style="headline")]
    for action in leading_actions(report) if part == "all" else ():
        lines += [TextLine(text=action.summary), TextLine(text=f"    {action.command}", style="command")]
    if not report.attempts:
        return lines + [TextLine(text=note) for note in report.notes]
    if part == "all":
        return lines + list(_overview(report))
    lines += _sum_table(part, getattr(report, f"by_{part}"))
    return lines + _quiet(remarks(report, report.by_task) if part == "task" else report.notes)


def breakdowns(report: Report) -> dict[str, list[ReportRow]]:
    """Those that say more than the total does."""
    tables = {
        "Agent": report.by_agent,
        "Project": report.by_project,
        "Model": report.by_model,
        "Month": report.by_month,
    }
    return {heading: rows for heading, rows in tables.items() if len(rows) > 1}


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


def leading_actions(report: Report) -> list[Action]:
    return report.actions[:_MOST_ACTIONS]


def further_fixes(report: Report) -> list[Fix]:
    """The costliest, without those that an action has given."""
    advised = [action.summary for action in leading_actions(report)]
    return [fix for fix in report.fixes[:_MOST_FIXES] if not any(a.startswith(fix.summary) for a in advised)]


def measured_line(measured: Measured) -> str:
    return measured.summary + (f" `{measured.command}` switches that off." if measured.command else "")


def policy_name(replay: PolicyReplay) -> str:
    return replay.label + (" (now)" if replay.consented else "")


def policy_cells(replay: PolicyReplay) -> tuple[str, ...]:
    return tuple(map(dollars, (replay.expiry_cost, replay.ping_cost, replay.long_ttl_cost, replay.saving)))


def remarks(report: Report, shown_tasks: Sequence[ReportRow]) -> list[str]:
    found = list(report.notes)
    if report.tasks > len(shown_tasks):
        found.append(f"Of {plural(report.tasks, 'task')}, the {len(shown_tasks)} that lost most are listed.")
    return found


def _overview(report: Report) -> Iterator[TextLine]:
    for fix in further_fixes(report):
        yield from (
            _BLANK,
            TextLine(text=fix.summary),
            TextLine(text=f"    {remedy_line(fix.remedy)}", style="quiet"),
        )
    yield from _sum_table("cause", report.by_cause)
    if report.measured:
        yield from _quiet([MEASURED_TITLE])
        yield from (TextLine(text=measured_line(each)) for each in report.measured)
    if report.policies:
        yield from _quiet([POLICY_TITLE])
        rows = [(policy_name(replay), *policy_cells(replay)) for replay in report.policies]
        yield from _table(("Policy", *POLICY_HEADINGS), rows)
    tasks, tables = report.by_task[:_MOST_ROWS], breakdowns(report)
    left_out = remarks(report, tasks)
    for heading, every in tables.items():
        yield from _sum_table(heading, every[-_MOST_ROWS:] if heading == "Month" else every[:_MOST_ROWS])
        if len(every) > _MOST_ROWS:
            left_out.append(f"`--by {heading.lower()}` lists all {plural(len(every), heading.lower())}.")
    yield from _sum_table("day", report.by_day[-_MOST_DAYS:])
    if "Model" not in tables or any(row.key.partition("/")[2] == "" for row in report.by_route):
        yield from _sum_table("route", report.by_route)
    yield from _sum_table("task", tasks)
    if len(report.by_day) > _MOST_DAYS:
        left_out.append(f"Of {len(report.by_day)} days, the last {_MOST_DAYS} are listed. --html shows all.")
    yield from _quiet(left_out)


def _sum_table(heading: str, rows: Sequence[ReportRow]) -> list[TextLine]:
    cells = [(row.key, *sum_cells(row), (heading != "cause" and row.detail) or "") for row in rows]
    return [_BLANK, *_table((heading, *SUM_HEADINGS, ""), cells)]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[TextLine]:
    cells = [[heading.upper() for heading in headings], *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [TextLine(text="  ".join(map(str.ljust, row, widths)).rstrip()) for row in cells]


def _quiet(sentences: Sequence[str]) -> list[TextLine]:
    return [_BLANK, *(TextLine(text=each, style="quiet") for each in sentences)] if sentences else []
