"""Prints the daemon's labelled rows. It takes them as plain JSON, since `status` cannot wait for pydantic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from promptfreeze.cli.output import Exit, safe_line, say
from promptfreeze.core.wording import duration, listing

if TYPE_CHECKING:
    from promptfreeze_protocol.models.base import JsonObject
    from promptfreeze_protocol.models.tasks import Task

COLORS = {"ok": "green", "warning": "yellow"}
LABEL_WIDTH = 10


class Fact(NamedTuple):
    label: str
    """Empty where the line continues the one before."""
    text: str
    severity: str = "info"


def row_facts(rows: Iterable[JsonObject], now: float | None) -> Iterator[Fact]:
    """Without `now` there is no countdown."""
    for row in rows:
        text = listing(row["text"], [link["name"] for link in row["links"]])
        if until := row.get("until"):
            if now is None:
                continue
            text = f"{text} {duration(max(0, until - now))}"
        yield Fact(row["label"], text, row["severity"])


def task_facts(task: Task, now: float | None) -> Iterator[Fact]:
    """All but the problems."""
    return row_facts((row.to_wire() for row in task.view.rows if row.key != "problem"), now)


def problem_facts(task: Task) -> list[Fact]:
    return list(row_facts((row.to_wire() for row in task.view.rows if row.key == "problem"), None))


def is_fresh(task: Task) -> bool:
    return task.freshness.status == "fresh"


def freshness_exit(status: str) -> Exit:
    return Exit.OK if status == "fresh" else Exit.ATTENTION


def heading(task: Task) -> str:
    return _heading(task.view.title, task.task_id)


def print_fact(fact: Fact) -> None:
    say(fact.label.ljust(LABEL_WIDTH + 1), nl=False, dim=True)
    say(safe_line(fact.text), fg=COLORS.get(fact.severity))


def print_task(task: JsonObject, now: float) -> None:
    view = task["view"]
    say(safe_line(_heading(view["title"], task["taskId"])), bold=True, nl=False)
    say(safe_line(f"  {view['subtitle']}"), dim=True)
    for fact in row_facts(view["rows"], now):
        print_fact(fact)


def _heading(title: str, task_id: str) -> str:
    return title if task_id in title.split() else f"{title} ({task_id})"
