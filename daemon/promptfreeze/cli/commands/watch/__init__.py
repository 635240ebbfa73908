"""`promptfreeze watch`."""

import asyncio
import os
import sys
from pathlib import Path

import click

from promptfreeze.cli.output import json_option

from .feed import Feed


@click.command("watch")
@click.argument("workspace", required=False, type=click.Path(path_type=Path))
@click.option("--plain", is_flag=True, help="Print lines even on a terminal.")
@json_option
def command(workspace: Path | None, plain: bool, as_json: bool) -> None:
    """See a workspace's tasks live, and refresh them. Opens a task if none is open.

    WORKSPACE defaults to the current folder, or the nearest parent that has tasks. Without a terminal it
    prints the state once, then a line for each change.
    """
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"

    async def watch() -> None:
        feed = await Feed.open(workspace)
        if on_terminal and not (plain or as_json):
            from .live import LiveView

            await LiveView(feed).run()
        else:
            from .lines import LinePrinter

            await feed.follow(LinePrinter(feed, as_json).update)

    asyncio.run(watch())
