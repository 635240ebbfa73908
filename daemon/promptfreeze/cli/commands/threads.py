"""`promptfreeze threads`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import any_task_option, workspace_option
from promptfreeze.cli.output import json_option, print_json, safe_line, say
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.cli.render.task_lines import heading
from promptfreeze.core.wording import plural

if TYPE_CHECKING:
    from promptfreeze_protocol.models.threads import ThreadInfo

_PASSAGE_CHARS = 50
_DEEPEST_INDENT = 20 * 3


@click.command("threads")
@workspace_option
@any_task_option
@json_option
@with_quick_client
def command(client: QuickClient, workspace: Path | None, task_id: str | None, as_json: bool) -> None:
    """Show a task's tree of threads, and the passage that each fork started from."""
    task = client.choose_task(workspace, task_id, or_closed=True)
    listing = client.list_threads(task_id=task.task_id)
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
