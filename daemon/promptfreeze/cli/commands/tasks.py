"""`promptfreeze tasks`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import relative_name, workspace_option
from promptfreeze.cli.output import (
    confirm,
    json_option,
    print_json,
    print_table,
    safe_line,
    say,
    yes_option,
)
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.core.wording import dollars, duration
from promptfreeze_protocol.errors import Reason, Refusal

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import Task

# An imported history has thousands.
_LISTED = 40


@click.group("tasks", invoke_without_command=True)
@click.option("-a", "--all", "everywhere", is_flag=True, help="List the tasks of every workspace.")
@click.option(
    "-n", "--limit", type=click.IntRange(1), metavar="N", help=f"Default: {_LISTED}, or all with --json."
)
@workspace_option
@json_option
@click.pass_context
def command(
    ctx: click.Context, everywhere: bool, limit: int | None, workspace: Path | None, as_json: bool
) -> None:
    """List tasks, most recently used first; or close or delete one."""
    if not ctx.invoked_subcommand:
        _list(everywhere, limit, workspace, as_json)
    elif everywhere or limit or workspace or as_json:
        raise click.UsageError(f"Put options after `{ctx.invoked_subcommand}`.")


@with_quick_client
def _list(
    client: QuickClient, everywhere: bool, limit: int | None, workspace: Path | None, as_json: bool
) -> None:
    limit = limit or (None if as_json else _LISTED)
    folder, tasks = (
        (None, client.list_tasks(limit=limit).tasks)
        if everywhere
        else client.workspace_tasks(workspace, limit)
    )
    if as_json:
        print_json({"tasks": tasks})
    elif tasks:
        print_tasks(tasks, with_workspace=everywhere)
        if len(tasks) == limit:
            say(f"These are the {limit:,} most recently used. -n lists more.", dim=True)
    else:
        say(
            safe_line(
                f"No tasks{f' in {folder}' if folder else ''}. `promptfreeze import` or `watch` adds some."
            )
        )


def print_tasks(tasks: list[Task], *, with_workspace: bool, err: bool = False) -> None:
    rows = [
        (
            task.task_id,
            "closed" if task.closed else task.freshness.status,
            task.health.status,
            short_cost(task) or "-",
            f"{duration(max(0, time.time() - task.updated_at))} ago",
            task.view.title,
            relative_name(task.workspace),
        )
        for task in tasks
    ]
    heading = ("TASK", "PROMPT", "CACHE", "COST", "USED", "TITLE", "WORKSPACE")
    print_table([row if with_workspace else row[:-1] for row in (heading, *rows)], err=err)


def short_cost(task: Task) -> str:
    """Empty before the first request. A plus says that some requests have no known price."""
    cost = task.cost
    if not cost.attempts:
        return ""
    return dollars(cost.total) + ("+" if cost.unpriced_attempts and cost.total is not None else "")


@command.command()
@click.argument("task_id", metavar="ID")
@json_option
@with_quick_client
def close(client: QuickClient, task_id: str, as_json: bool) -> None:
    """Stop watching a task, and keep its data."""
    task = client.close_task(task_id=(client.choose_task(None, task_id)).task_id)
    print_json(task) if as_json else say(f"Closed {task.task_id}.")


@command.command()
@click.argument("task_id", metavar="ID")
@yes_option
@json_option
@with_quick_client
def delete(client: QuickClient, task_id: str, yes: bool, as_json: bool) -> None:
    """Delete a task with its conversations, after asking."""
    title = "damaged"
    if not _is_damaged(client, task_id):
        task = client.choose_task(None, task_id)
        task_id, title = task.task_id, task.view.title
    if not yes:
        confirm(safe_line(f"Delete {task_id} ({title}) and its conversations for good?"))
    task = client.delete_task(task_id=task_id)
    print_json(task) if as_json else say(f"Deleted {task.task_id}.")


def _is_damaged(client: QuickClient, task_id: str) -> bool:
    try:
        client.get_task(task_id=task_id)
    except Refusal as refusal:
        return refusal.reason == Reason.STORAGE_FAILED
    return False
