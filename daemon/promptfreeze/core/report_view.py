"""A report as the page that editors draw."""

from collections.abc import Sequence
from datetime import date, timedelta

from promptfreeze_protocol.models.pages import (
    Bar,
    BarPart,
    Chart,
    LegendKey,
    Page,
    PageEntry,
    PageSection,
    Shade,
    Table,
    TableRow,
)
from promptfreeze_protocol.models.reports import Fix, Measured, Report, ReportRow

from .cache import report_text
from .cache.attempt_text import remedy_line
from .wording import dollars

_TITLE = "Cost report"
_CHARTED_DAYS = 92
_MOST_FIXES = 5
_MOST_TASKS = 10
_LEGEND = [LegendKey(shade="plain", label="Needed"), LegendKey(shade="lost", label="Avoidable")]


def report_page(report: Report) -> Page:
    """The report must name its tasks by their titles."""
    if not report.attempts:
        return Page(title=_TITLE, headline=report.headline, notes=report.notes)
    tasks = report.by_task[:_MOST_TASKS]
    task_rows = [
        TableRow(cells=[row.detail or row.key, *report_text.sum_cells(row)], task_id=row.key) for row in tasks
    ]
    folded = {"Cause": report.by_cause, **report_text.breakdowns(report), "Day": report.by_day[::-1]}
    sections = [
        PageSection(title="Cost by day", chart=_chart(report.by_day)),
        PageSection(title=report_text.MEASURED_TITLE, entries=list(map(_measured, report.measured))),
        PageSection(title="Causes and remedies", entries=list(map(_entry, report.fixes[:_MOST_FIXES]))),
        PageSection(
            title="By task", table=Table(headings=["Task", *report_text.SUM_HEADINGS], rows=task_rows)
        ),
        *(_sums(heading, rows) for heading, rows in folded.items()),
        _policies(report),
    ]
    return Page(
        title=_TITLE,
        headline=report.headline,
        sections=[
            each for each in sections if each.chart or each.entries or (each.table and each.table.rows)
        ],
        notes=report_text.remarks(report, tasks),
    )


def _entry(fix: Fix) -> PageEntry:
    price = f"{dollars(fix.cost)} {'by choice' if fix.deliberate else 'avoidable'}"
    return PageEntry(
        label=fix.cause.kind.replace("_", " ").capitalize(),
        figure="price unknown" if fix.cost is None else price,
        text=fix.summary,
        severity="info" if fix.deliberate or fix.mended else "warning",
        remedy=remedy_line(fix.remedy),
        task_id=fix.task_id,
    )


def _measured(measured: Measured) -> PageEntry:
    return PageEntry(
        label=measured.label,
        text=report_text.measured_line(measured),
        severity="warning" if measured.saved < 0 else "ok",
    )


def _sums(heading: str, rows: Sequence[ReportRow]) -> PageSection:
    table = Table(
        headings=[heading, *report_text.SUM_HEADINGS],
        rows=[TableRow(cells=[row.key, *report_text.sum_cells(row)]) for row in rows],
    )
    return PageSection(title=f"By {heading.lower()}", table=table, folded=True)


def _policies(report: Report) -> PageSection:
    rows = [
        TableRow(cells=[report_text.policy_name(each), *report_text.policy_cells(each)])
        for each in report.policies
    ]
    table = Table(headings=["Policy", *report_text.POLICY_HEADINGS], rows=rows)
    return PageSection(title=report_text.POLICY_TITLE, table=table, folded=True)


def _charted_days(by_day: Sequence[ReportRow]) -> list[ReportRow]:
    """The latest days, with those between them on which nothing was sent."""
    known = {date.fromisoformat(row.key): row for row in by_day}
    count = min(_CHARTED_DAYS, (max(known) - min(known)).days + 1)
    days = [max(known) - timedelta(days=back) for back in reversed(range(count))]
    return [known.get(day) or ReportRow(key=day.isoformat(), cost=0, avoidable=0) for day in days]


def cost_parts(row: ReportRow) -> list[tuple[Shade, float]]:
    cost = row.cost or 0
    lost = min(cost, row.avoidable or 0)
    return [("plain", cost - lost), ("lost", lost)]


def _chart(by_day: Sequence[ReportRow]) -> Chart | None:
    days = _charted_days(by_day)
    if not (top := max(day.cost or 0 for day in days)):
        return None
    bars = [
        Bar(
            label=f"{day.key}: {dollars(day.cost)}, of which {dollars(day.avoidable)} avoidable",
            parts=[
                BarPart(shade=shade, share=round(size / top, 4)) for shade, size in cost_parts(day) if size
            ],
        )
        for day in days
    ]
    return Chart(legend=_LEGEND, bars=bars, start=days[0].key, end=days[-1].key, top=dollars(top))
