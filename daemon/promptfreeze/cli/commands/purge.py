"""`promptfreeze purge`."""

from functools import partial
from pathlib import Path

import click

from promptfreeze.cli.output import confirm, json_option, print_json, say, yes_option
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.core.wording import plural

from .tasks import print_tasks


@click.command("purge")
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(min=0),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="How long a task must have been unused.",
)
@click.option("--include-open", is_flag=True, help="Also tasks that were never closed, unless in use now.")
@click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path, resolve_path=True),
    metavar="FOLDER",
    help="Only this workspace, which need not exist any more. Default: all.",
)
@click.option("-n", "--dry-run", is_flag=True, help="List the tasks, and delete nothing.")
@yes_option
@json_option
@with_quick_client
def command(
    client: QuickClient,
    days: int,
    include_open: bool,
    workspace: Path | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete closed tasks that have not been used for some days, with their conversations. Asks first."""
    uri = workspace.as_uri() if workspace else None
    purge = partial(client.purge_tasks, older_than_days=days, workspace=uri, include_open=include_open)
    task_ids = purge(dry_run=True).task_ids
    if task_ids and not (as_json and (dry_run or yes)):
        old = set(task_ids)
        tasks = [task for task in client.list_tasks(workspace=uri).tasks if task.task_id in old]
        print_tasks(tasks, with_workspace=True, err=as_json)
    if task_ids and not dry_run:
        if not yes:
            confirm(f"Delete {plural(len(task_ids), 'task')}, with all conversations, for good?")
        task_ids = purge(task_ids=task_ids).task_ids
    if as_json:
        print_json({"taskIds": task_ids, "dryRun": dry_run})
    elif task_ids:
        say(f"{'Would delete' if dry_run else 'Deleted'} {plural(len(task_ids), 'task')}.")
    elif include_open:
        say(f"No task has been unused for {plural(days, 'day')}.")
    else:
        say(f"No closed task has been unused for {plural(days, 'day')}. --include-open takes open ones too.")
