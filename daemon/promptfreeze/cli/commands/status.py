"""`promptfreeze status`. Shell prompts and status bars run it, so it loads neither asyncio nor pydantic."""

import sys
import time
from pathlib import Path

import click

from promptfreeze.cli.choose import find_task, task_option, workspace_option
from promptfreeze.cli.output import json_option, print_json
from promptfreeze.cli.render.task_lines import freshness_exit, print_task
from promptfreeze_protocol.blocking import BlockingClient

_PATIENCE_SECONDS = 60


@click.command("status")
@workspace_option
@task_option
@json_option
def command(workspace: Path | None, task_id: str | None, as_json: bool) -> None:
    """Say whether a task is fresh, and whether its cache works.

    Exits with 0 if the prompt is fresh, 1 if it is not, and 2 on an error.
    """
    with BlockingClient.connect(timeout=_PATIENCE_SECONDS) as client:
        task = find_task(client.request, workspace, task_id)
    if as_json:
        print_json(task)
    else:
        print_task(task, time.time())
    sys.exit(freshness_exit(task["freshness"]["status"]))
