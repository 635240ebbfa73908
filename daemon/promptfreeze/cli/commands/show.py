"""`promptfreeze show`."""

from pathlib import Path

import click

from promptfreeze.cli.choose import choose_task, task_option, workspace_option
from promptfreeze.cli.connect import with_client
from promptfreeze.cli.output import json_option, print_json, print_table, say
from promptfreeze.core.wording import tokens
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import PromptContents, PromptEntry


@click.command("show")
@click.option("--files", is_flag=True, help="List what is in the prompt, with estimated tokens, instead.")
@workspace_option
@task_option
@json_option
@with_client
async def command(
    client: Client, files: bool, workspace: Path | None, task_id: str | None, as_json: bool
) -> None:
    """Print a task's frozen prompt: system text, tools, amendments and settings. Never rebuilds."""
    task = await choose_task(client, workspace, task_id)
    contents = await client.inspect_prompt(task_id=task.task_id)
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
