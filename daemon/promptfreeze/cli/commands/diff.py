"""`promptfreeze diff`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import task_option, workspace_option
from promptfreeze.cli.output import json_option, print_json, safe_line, say
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.cli.render.task_lines import freshness_exit, is_fresh
from promptfreeze.core.prompt.change_text import change_line

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import RefreshPreview

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff")
@workspace_option
@task_option
@json_option
@with_quick_client
def command(client: QuickClient, workspace: Path | None, task_id: str | None, as_json: bool) -> int:
    """Show what a refresh would change, and its price. Changes nothing.

    For an observed task, show how the files differ from what the agent sent.
    The diff goes to stdout and the prices to stderr. Exits with 0 if the prompt is fresh, 1 if it is not,
    and 2 on an error.
    """
    task = client.choose_task(workspace, task_id)
    preview = client.preview_refresh(task_id=task.task_id)
    if as_json:
        print_json(preview)
    elif is_fresh(task):
        say("The session has ended." if task.freshness.ended else "The prompt is fresh.", err=True)
    else:
        print_preview(task.task_id, preview)
    return freshness_exit(task.freshness.status)


def print_preview(task_id: str, preview: RefreshPreview) -> None:
    for line, color in colored_lines(preview.diff):
        say(line, fg=color)
    for change in preview.changes:
        say(safe_line(change_line(change, None)), err=True, fg="yellow")
    for choice in preview.strategies:
        say(safe_line(f"{choice.label}: {choice.detail}"), err=True)
    if preview.strategies:
        say(
            f"To apply exactly this: promptfreeze refresh -t {task_id} --preview {preview.preview_id}",
            err=True,
        )


def colored_lines(diff: str) -> Iterator[tuple[str, str | None]]:
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        yield line, _COLORS.get(line[:1])
