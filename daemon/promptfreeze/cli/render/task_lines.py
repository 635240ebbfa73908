"""A task as labelled lines, for `status` and both forms of `watch`. The sentences are the daemon's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from promptfreeze.cli.choose import relative_name
from promptfreeze.cli.output import Exit, safe_line, say
from promptfreeze.core.wording import duration
from promptfreeze_protocol.home import Home

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import Change, Problem, Task

COLORS = {"ok": "green", "warning": "yellow"}
LABEL_WIDTH = 10


class Fact(NamedTuple):
    label: str
    """Empty where the line continues the one before."""
    text: str
    severity: str = "info"


def task_facts(task: Task, now: float | None, most_names: int | None = None) -> Iterator[Fact]:
    """All but the skipped files. Without `now` there is no countdown."""
    view, status = task.view, task.freshness.status
    yield Fact(
        "Prompt", "closed, " + status if task.closed else status, "ok" if is_fresh(task) else "warning"
    )
    for change in task.freshness.changes:
        yield Fact("", change_text(change, most_names))
    yield Fact("Cache", view.banner.title, view.banner.severity)
    yield from (Fact("", text) for text in (view.banner.detail, view.banner.remedy) if text)
    if now is not None and task.health.warm_until:
        left = task.health.warm_until - now
        yield Fact("Expires", f"in about {duration(left)}" if left > 0 else "probably expired")
    for label, text in (("Cost", view.cost), ("Last miss", view.last_miss), ("Pings", view.keep_warm)):
        if text:
            yield Fact(label, text)
    yield from (Fact("Notice", text, "warning") for text in view.notices)


def problem_facts(task: Task) -> list[Fact]:
    facts = []
    for problem in task.problems:
        name = relative_name(problem.uri, task.workspace)
        if problem.uri == task.workspace or is_about_config(problem):
            facts.append(Fact("Problem", problem.message, "warning"))
        else:
            facts.append(Fact("Skipped", f"{name}: {problem.message}", "warning"))
    return facts


def is_about_config(problem: Problem) -> bool:
    return problem.uri == Home.from_environment().config_path.as_uri()


def change_text(change: Change, most_names: int | None = None) -> str:
    names = [item.name + ("" if item.change == "changed" else f" ({item.change})") for item in change.items]
    if most_names is not None and len(names) > most_names:
        names[most_names:] = [f"and {len(names) - most_names:,} more"]
    return f"{change.summary}: {', '.join(names)}" if names else change.summary


def is_fresh(task: Task) -> bool:
    return task.freshness.status == "fresh"


def freshness_exit(task: Task) -> Exit:
    return Exit.OK if is_fresh(task) else Exit.ATTENTION


def heading(task: Task) -> str:
    return (
        task.view.title if task.task_id in task.view.title.split() else f"{task.view.title} ({task.task_id})"
    )


def print_fact(fact: Fact) -> None:
    say(fact.label.ljust(LABEL_WIDTH + 1), nl=False, dim=True)
    say(safe_line(fact.text), fg=COLORS.get(fact.severity))


def print_task(task: Task, now: float) -> None:
    say(safe_line(heading(task)), bold=True, nl=False)
    say(safe_line(f"  {task.view.subtitle}"), dim=True)
    for fact in (*task_facts(task, now), *problem_facts(task)):
        print_fact(fact)
