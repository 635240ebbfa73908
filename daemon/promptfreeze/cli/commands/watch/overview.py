"""The first page of `watch`: the tasks, the selected one's state, and what is in its prompt."""

import time
from collections.abc import Iterable

from rich.console import Console, Group, RenderableType
from rich.text import Text

from promptfreeze.cli.commands.show import contents_title, entry_kind
from promptfreeze.cli.commands.tasks import short_cost
from promptfreeze.cli.render.task_lines import COLORS, LABEL_WIDTH, Fact, is_fresh, problem_facts, task_facts
from promptfreeze_protocol.models.tasks import PromptContents, Task

from .feed import Feed
from .widgets import ACCENT, FRAME_COLUMNS, FRAME_ROWS, frame, line, side_by_side, spread

_TWO_COLUMNS_FROM = 130
_FEWEST_ROWS = 3 + FRAME_ROWS
_MARKS = {"ok": "●", "warning": "▲"}
_LEVELS = "▁▂▃▄▅▆▇█"


def overview(console: Console, feed: Feed, width: int, height: int) -> RenderableType:
    task = feed.selected
    if task is None:
        return frame(line("Tasks"), [line("No task is open. Press n to open one.")], height)
    wide = width >= _TWO_COLUMNS_FROM
    left = width * 11 // 20 if wide else width
    state = state_rows(console, task, left - FRAME_COLUMNS)
    has_files = bool(feed.contents or task.problems)

    # The state comes first. The task list and the files share what is left.
    list_wants = len(feed.tasks) + FRAME_ROWS if len(feed.tasks) > 1 else 0
    files_below = _FEWEST_ROWS if has_files and not wide and height >= 3 * _FEWEST_ROWS else 0
    list_height = min(list_wants, _FEWEST_ROWS) if height >= 2 * _FEWEST_ROWS else 0
    state_height = min(len(state) + FRAME_ROWS, height - list_height - files_below)
    spare = height - state_height - list_height - files_below
    if list_height:
        list_height = min(list_wants, list_height + (spare // 2 if files_below else spare))
    if not files_below:
        state_height = height - list_height

    note = "enter shows the rest" if len(state) > state_height - FRAME_ROWS else _next_step(task)
    color = "yellow" if task.view.severity == "warning" else ACCENT
    column: list[RenderableType] = [frame(task_title(task), state, state_height, note, color)]
    if list_height:
        column.insert(0, _task_list(feed, task, left, list_height))
    if files_below:
        column.append(_files(task, feed.contents, width, height - list_height - state_height))
    if wide and has_files:
        return side_by_side(Group(*column), left, _files(task, feed.contents, width - left, height), width)
    return Group(*column)


def _next_step(task: Task) -> str:
    if "refresh" not in task.actions:
        return ""
    if not is_fresh(task):
        return "d shows the change, r refreshes"
    return "" if task.cost.attempts else "edit a rule file to see it go stale"


def task_title(task: Task) -> Text:
    return line((task.view.title, "bold"), (f"  {task.view.subtitle}", "dim"))


def state_rows(console: Console, task: Task, width: int) -> list[Text]:
    top = len(_LEVELS) - 1
    trend = "".join(_LEVELS[min(round(rate * top), top)] for rate in task.health.recent_hit_rates)
    facts = (
        fact._replace(text=f"{fact.text}  {trend}") if fact.label == "Cache" else fact
        for fact in task_facts(task, time.time())
    )
    return fact_rows(console, facts, width)


def fact_rows(console: Console, facts: Iterable[Fact], width: int) -> list[Text]:
    rows = []
    for label, words, severity in facts:
        mark = _MARKS.get(severity)
        text = line((f"{mark} {words}" if mark else words, COLORS.get(severity)))
        for number, row in enumerate(
            text.wrap(console, max(10, width - LABEL_WIDTH - 1), overflow="fold", no_wrap=False)
        ):
            rows.append(line((("" if number else label).ljust(LABEL_WIDTH + 1), "dim")).append_text(row))
    return rows


def entry_rows(task: Task, contents: PromptContents, width: int, most: int | None = None) -> list[Text]:
    """Those that have changed since they were frozen come first, and then the largest."""
    changed = {
        item.uri: item.change for change in task.freshness.changes for item in change.items if item.uri
    }
    entries = sorted(contents.entries, key=lambda e: (e.uri not in changed, -e.estimated_tokens))[:most]
    if not entries:
        return [line(("No rules or skills yet. An AGENTS.md in the workspace would appear here.", "dim"))]
    largest = max(1, *(entry.estimated_tokens for entry in entries))
    kind_width, count_width = max(len(entry_kind(entry)) for entry in entries), len(f"{largest:,}")
    bar_width = min(20, width // 7)
    rows = []
    for entry in entries:
        bar = "━" * max(1, round(bar_width * entry.estimated_tokens / largest))
        size = line(
            (f" {entry_kind(entry):<{kind_width}}  ", "dim"),
            f"{entry.estimated_tokens:>{count_width},} ",
            (bar.ljust(bar_width), ACCENT),
        )
        change = changed.get(entry.uri or "")
        name = line((f"{entry.name} ({change})", "yellow") if change else entry.name)
        rows.append(spread(name, size, width))
    return rows


def _files(task: Task, contents: PromptContents | None, width: int, height: int) -> RenderableType:
    room, entries = height - FRAME_ROWS, len(contents.entries) if contents else 0
    skipped = problem_facts(task)[: max(room // 2, room - entries, 1)]
    rows = [line((f"▲ {fact.label} {fact.text}", "yellow")) for fact in skipped]
    if contents:
        rows += entry_rows(task, contents, width - FRAME_COLUMNS, max(1, room - len(rows)))
    hidden = entries + len(task.problems) - room
    note = f"{hidden:,} more, enter shows all" if hidden > 0 else ""
    return frame(line(contents_title(contents) if contents else "Files"), rows, height, note)


def _task_list(feed: Feed, selected: Task, width: int, height: int) -> RenderableType:
    room, position = height - FRAME_ROWS, feed.tasks.index(selected)
    first = max(0, min(position - room // 2, len(feed.tasks) - room))
    shown = feed.tasks[first : first + room]
    cost_width = max(len(short_cost(task)) for task in shown)
    rows = []
    for task in shown:
        color = COLORS.get(task.view.severity)
        name = line(
            ("▸ " if task is selected else "  ", ACCENT),
            (_MARKS.get(task.view.severity, "○") + " ", color),
            (task.view.title, "bold" if task is selected else None),
        )
        cost = f"  {short_cost(task):>{cost_width}}" if cost_width else ""
        rows.append(spread(name, line((task.view.status, color or "dim"), cost), width - FRAME_COLUMNS))
    return frame(line("Tasks"), rows, height, f"{position + 1} of {len(feed.tasks)}")
