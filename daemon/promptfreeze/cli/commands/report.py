"""`promptfreeze report`."""

from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from promptfreeze.adapters.local_time import utc_offsets
from promptfreeze.cli.output import json_option, print_json, safe_line, say
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.errors import Refusal

_TABLES = ("agent", "project", "model", "month", "day", "cause", "route", "task")
_STYLES: dict[str, dict[str, Any]] = {
    "headline": {"bold": True},
    "command": {"fg": "green"},
    "quiet": {"dim": True},
}


@click.command("report")
@click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path, resolve_path=True),
    metavar="FOLDER",
    help="Only this workspace. Default: all.",
)
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the last N days.")
@click.option("--by", "table", type=click.Choice(_TABLES), help="Print only this table, in full.")
@click.option("--titles", is_flag=True, help="Name tasks by their titles, which may repeat what you typed.")
@click.option(
    "--html",
    "page",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write a self-contained page with charts.",
)
@json_option
def command(
    workspace: Path | None,
    days: int | None,
    table: str | None,
    titles: bool,
    page: Path | None,
    as_json: bool,
) -> None:
    """Sum up cost and avoidable cost, and say what would remove most of it."""
    params = {
        "workspace": workspace.as_uri() if workspace else None,
        "days": days,
        **utc_offsets(),
        "titles": titles,
        "text": None if as_json else table or "all",
    }
    with BlockingClient.connect() as client:
        report = client.request("getReport", params)
    if page:
        _write_page(page, report)
    if as_json:
        print_json(report)
        return
    for line in takewhile(lambda line: line["text"] or not page, report["text"]):
        say(safe_line(line["text"]), **_STYLES.get(line.get("style"), {}))
    if page:
        say(safe_line(f"Wrote {page}."))


def _write_page(page: Path, report: Any) -> None:
    # The models take longer to load than all the rest of the command does to run.
    from promptfreeze.cli.render.report_page import render_page
    from promptfreeze_protocol.models.reports import Report

    try:
        page.write_text(render_page(Report.model_validate(report)), encoding="utf-8")
    except OSError as error:
        raise Refusal("write_failed", f"Cannot write {page}: {error.strerror}.") from None
