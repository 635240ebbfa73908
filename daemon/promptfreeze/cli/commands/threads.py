"""`promptfreeze threads`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from promptfreeze.cli.choose import choose_task, task_option, workspace_option
from promptfreeze.cli.connect import with_client
from promptfreeze.cli.output import json_option, print_json, safe_line, say
from promptfreeze.cli.render.task_lines import heading
from promptfreeze.core.wording import plural
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.threads import ThreadInfo

_PASSAGE_CHARS = 50
_DEEPEST_INDENT = 20 * 3


@click.command("threads")
@workspace_option
@task_option
@json_option
@with_client
async def command(client: Client, workspace: Path | None, task_id: str | None, as_json: bool) -> None:
    """Show a task's tree of threads, and the passage that each fork started from."""
    task = await choose_task(client, workspace, task_id)
    listing = await client.list_threads(task_id=task.task_id)
    if as_json:
        print_json(listing)
        return
    say(safe_line(heading(task)), bold=True)
    for branch, thread in _tree(listing.threads):
        say(safe_line(f"{branch}{thread.thread_id}  {_summary(thread)}"))


def _tree(threads: list[ThreadInfo]) -> Iterator[tuple[str, ThreadInfo]]:
    forks: dict[str | None, list[ThreadInfo]] = defaultdict(list)
    for thread in threads:
        forks[thread.parent_thread_id].append(thread)
    pending = [("", "", root) for root in reversed(forks[None])]
    while pending:
        branch, indent, thread = pending.pop()
        yield branch, thread
        indent = indent[:_DEEPEST_INDENT]
        for from_end, fork in enumerate(reversed(forks[thread.thread_id])):
            joint, stem = ("├─ ", "│  ") if from_end else ("└─ ", "   ")
            pending.append((indent + joint, indent + stem, fork))


def _summary(thread: ThreadInfo) -> str:
    words = [
        thread.title or ("" if thread.parent_thread_id else "root"),
        plural(thread.message_count, "message"),
    ]
    if thread.fork_anchor:
        passage = " ".join(thread.fork_anchor.exact.split())
        words.append(f'from "{passage[:_PASSAGE_CHARS]}{"…" if passage[_PASSAGE_CHARS:] else ""}"')
    if thread.open_request_id:
        words.append("request open")
    return ", ".join(filter(None, words))
