"""`promptfreeze report`."""

import time
from collections.abc import Sequence
from pathlib import Path

import click

from promptfreeze.cli.connect import with_client
from promptfreeze.cli.output import json_option, print_json, print_table, safe_line, say
from promptfreeze.cli.render import report_tables as tables
from promptfreeze.cli.render.report_page import render_page
from promptfreeze.core.cache.remedies import remedy_line
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.reports import Report, ReportRow

_MOST_DAYS = 14
_MOST_TASKS = 10


@click.command("report")
@click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path, resolve_path=True),
    metavar="FOLDER",
    help="Only this workspace. Default: all.",
)
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the last N days.")
@click.option("--titles", is_flag=True, help="Name tasks by their titles, which may repeat what you typed.")
@click.option(
    "--html",
    "page",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write a self-contained page with charts.",
)
@json_option
@with_client
async def command(
    client: Client, workspace: Path | None, days: int | None, titles: bool, page: Path | None, as_json: bool
) -> None:
    """Sum up cost and avoidable cost by cause, day, route and task, and say what would remove most of it."""
    report = await client.get_report(
        workspace=workspace.as_uri() if workspace else None,
        days=days,
        utc_offset_minutes=time.localtime().tm_gmtoff // 60,
        titles=titles,
    )
    if page:
        try:
            page.write_text(render_page(report), encoding="utf-8")
        except OSError as error:
            raise Refusal("write_failed", f"Cannot write {page}: {error.strerror}.") from None
    if as_json:
        print_json(report)
        return
    say(report.headline, bold=True)
    if report.advice:
        say(safe_line(report.advice.summary))
        say(f"    {safe_line(report.advice.command)}", fg="green")
    if page:
        say(safe_line(f"Wrote {page}."))
    elif report.attempts:
        _print_tables(report)
    else:
        for note in report.notes:
            say(note)


def _print_tables(report: Report) -> None:
    tasks = report.by_task[:_MOST_TASKS]
    for fix in tables.further_fixes(report):
        say(f"\n{safe_line(fix.summary)}")
        say(f"    {safe_line(remedy_line(fix.remedy))}", dim=True)
    _print_rows("Cause", report.by_cause, with_detail=False)
    if report.policies:
        say(f"\n{tables.POLICY_TITLE}", dim=True)
        rows = [(tables.policy_name(replay), *tables.policy_cells(replay)) for replay in report.policies]
        print_table([[heading.upper() for heading in ("Policy", *tables.POLICY_HEADINGS)], *rows])
    _print_rows("Day", report.by_day[-_MOST_DAYS:])
    _print_rows("Route", report.by_route)
    _print_rows("Task", tasks)
    remarks = tables.remarks(report, tasks)
    if len(report.by_day) > _MOST_DAYS:
        remarks.append(f"Of {len(report.by_day)} days, the last {_MOST_DAYS} are listed. --html shows all.")
    if remarks:
        say("\n" + "\n".join(remarks), dim=True)


def _print_rows(heading: str, rows: Sequence[ReportRow], with_detail: bool = True) -> None:
    say()
    cells = [(row.key, *tables.sum_cells(row), (with_detail and row.detail) or "") for row in rows]
    print_table([[name.upper() for name in (heading, *tables.SUM_HEADINGS, "")], *cells])
