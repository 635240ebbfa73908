"""`promptfreeze show`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import task_option, workspace_option
from promptfreeze.cli.output import json_option, print_json, print_table, say
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.core.wording import tokens

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import PromptContents, PromptEntry


@click.command("show")
@click.option("--files", is_flag=True, help="List what is in the prompt, with estimated tokens, instead.")
@workspace_option
@task_option
@json_option
@with_quick_client
def command(
    client: QuickClient, files: bool, workspace: Path | None, task_id: str | None, as_json: bool
) -> None:
    """Print a task's frozen prompt: system text, tools, amendments and settings. Never rebuilds."""
    task = client.choose_task(workspace, task_id)
    contents = client.inspect_prompt(task_id=task.task_id)
    if as_json:
        print_json(contents)
    elif files:
        print_entries(contents)
    else:
        say(contents.document.removesuffix("\n"))


def contents_title(contents: PromptContents) -> str:
    return f"In the prompt: about {tokens(contents.estimated_tokens)}"


def entry_kind(entry: PromptEntry) -> str:
    return f"{entry.kind}, listed" if entry.listed else entry.kind


def print_entries(contents: PromptContents) -> None:
    say(contents_title(contents), bold=True)
    print_table([(f"{e.estimated_tokens:>9,}", entry_kind(e), e.name) for e in contents.entries])
