"""`promptfreeze explain`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import any_task_option, by_prefix, workspace_option
from promptfreeze.cli.output import json_option, print_json, print_table, safe_line, say
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.cli.render.task_lines import heading
from promptfreeze.core.cache.attempt_text import HEADINGS, attempt_cells, is_waste, remedy_line, with_evidence

if TYPE_CHECKING:
    from promptfreeze_protocol.models.usage import Attempt


@click.command("explain")
@workspace_option
@any_task_option
@click.option("--thread", metavar="ID", help="Only this thread: its id, or the start of it.")
@click.option(
    "-n",
    "--last",
    type=click.IntRange(1, 10_000),
    default=50,
    show_default=True,
    metavar="N",
    help="How many of the latest requests.",
)
@click.option("--misses", is_flag=True, help="Only the requests that lost something.")
@json_option
@with_quick_client
def command(
    client: QuickClient,
    workspace: Path | None,
    task_id: str | None,
    thread: str | None,
    last: int,
    misses: bool,
    as_json: bool,
) -> None:
    """Say why each of a task's requests hit or missed the cache, and what each miss cost."""
    task = client.choose_task(workspace, task_id, or_closed=True)
    if thread is not None:
        threads = client.list_threads(task_id=task.task_id).threads
        thread = by_prefix(((found.thread_id, found.thread_id) for found in threads), thread, "thread")
    found = client.list_attempts(task_id=task.task_id, thread_id=thread, limit=last, misses_only=misses)
    attempts = found.attempts
    if as_json:
        print_json({"taskId": task.task_id, "cost": task.cost, "attempts": attempts})
        return
    say(safe_line(heading(task)), bold=True)
    if not attempts:
        say("No request lost anything." if misses and task.cost.attempts else "No requests are recorded yet.")
        return
    print_table([[heading.upper() for heading in HEADINGS], *map(attempt_cells, attempts)])
    say()
    _print_causes(attempts)
    if len(attempts) == last and attempts[0].number != 1:
        say(f"These are the latest {last:,}. --last shows more.", dim=True)
    if task.view.cost:
        say(f"The task: {task.view.cost}", bold=True)


def _print_causes(attempts: list[Attempt]) -> None:
    """One sentence for each request that was no hit, unless it repeats the one before. Each remedy once."""
    said, remedies = None, set()
    for attempt in attempts:
        why = attempt.explanation
        if why.reason != "hit" and why.summary != said:
            say(safe_line(f"#{attempt.number} {with_evidence(why)}"), fg="yellow" if is_waste(why) else None)
        if why.remedy and (remedy := remedy_line(why.remedy)) not in remedies:
            say(f"    {safe_line(remedy)}", fg="green")
            remedies.add(remedy)
        said = why.summary
