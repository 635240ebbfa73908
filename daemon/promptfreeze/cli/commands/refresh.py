"""`promptfreeze refresh`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import task_option, workspace_option
from promptfreeze.cli.output import json_option, print_json, safe_line, say
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.cli.render.task_lines import freshness_exit, is_fresh
from promptfreeze.core.prompt.change_text import change_line
from promptfreeze_protocol.errors import Reason, Refusal

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import Strategy, Task

from .diff import print_preview


@click.command("refresh")
@click.option(
    "--append", is_flag=True, help="Keep the cached prompt, and append only the lines that changed."
)
@click.option(
    "--preview", "preview_id", metavar="ID", help="Only if nothing has changed since `diff` printed this ID."
)
@workspace_option
@task_option
@json_option
@with_quick_client
def command(
    client: QuickClient,
    append: bool,
    preview_id: str | None,
    workspace: Path | None,
    task_id: str | None,
    as_json: bool,
) -> int:
    """Bring a task's prompt up to date. `promptfreeze diff` shows the prices first.

    Exits with 0 if the prompt is now fresh, 1 if --append could not carry every change, and 2 on an error.
    """
    strategy: Strategy = "append" if append else "rebuild"
    before = client.choose_task(workspace, task_id)
    try:
        task = client.refresh_prompt(task_id=before.task_id, strategy=strategy, preview_id=preview_id)
    except Refusal as refusal:
        if refusal.reason == Reason.PREVIEW_OUTDATED and not as_json:
            print_preview(before.task_id, client.preview_refresh(task_id=before.task_id))
        raise
    if as_json:
        print_json(task)
    else:
        say(safe_line(outcome(before, task, strategy)))
    return 0 if task.frozen else freshness_exit(task.freshness.status)


def outcome(before: Task, after: Task, strategy: str) -> str:
    if after.frozen:
        return "The agent's next request will be frozen as it sends it."
    if not is_fresh(after):
        left = "; ".join(change_line(change, 3) for change in after.freshness.changes)
        return f"Still {after.freshness.status}, until a rebuild. {left}"
    if is_fresh(before) and before.snapshot.hash == after.snapshot.hash:
        return "The prompt was already fresh."
    return f"{'Appended the changes' if strategy == 'append' else 'Rebuilt the prompt'}. It is fresh."
