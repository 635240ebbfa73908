"""`watch` on a terminal: what each key does, and when to draw. It sleeps until something happens."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from promptfreeze.cli.commands.diff import colored_lines
from promptfreeze.cli.commands.refresh import outcome
from promptfreeze.cli.commands.show import contents_title
from promptfreeze.cli.output import console
from promptfreeze.cli.render.task_lines import Fact, is_fresh, problem_facts
from promptfreeze.core.wording import plural
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.tasks import Task

from .feed import Feed
from .keyboard import keyboard
from .overview import entry_rows, fact_rows, overview, state_rows
from .pages import Pager, RefreshChoice, moved, wrapped
from .widgets import ACCENT, key_hints, line, spread

_MESSAGE_SECONDS = 6
_TASKS_PER_PAGE = 10
_IMPORT_OFFER = "Press i to import sessions of Claude Code, Codex, OpenCode and Cline."


class LiveView:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._console = console()
        self._events: asyncio.Queue[str] = asyncio.Queue()
        self._page: Pager | RefreshChoice | None = None
        self._message = line()
        self._message_until = 0.0
        self._importing: asyncio.Task[None] | None = None

    async def run(self) -> None:
        following = asyncio.create_task(self._feed.follow(lambda: self._events.put_nowait("changed")))
        following.add_done_callback(lambda _: self._events.put_nowait("quit"))
        try:
            await self._events.get()
            while not following.done() and await self._show() == "suspend":
                if sys.platform != "win32":
                    os.kill(os.getpid(), signal.SIGTSTP)
        finally:
            following.cancel()
            with suppress(asyncio.CancelledError):
                await following

    async def _show(self) -> str:
        """Own the terminal until the user quits or suspends."""
        with (
            keyboard(self._events.put_nowait),
            Live(console=self._console, screen=True, auto_refresh=False) as live,
        ):
            while True:
                if self._events.empty() or self._page:
                    live.update(self._draw(), refresh=True)
                try:
                    key = await asyncio.wait_for(self._events.get(), self._seconds_until_text_changes())
                except TimeoutError:
                    continue
                if key in ("quit", "suspend") or (key == "q" and not self._page):
                    return key
                try:
                    await self._press(key)
                except Refusal as refusal:
                    self._page = None
                    self._tell(refusal.message, "red")

    async def _press(self, key: str) -> None:
        feed, page, task = self._feed, self._page, self._feed.selected
        if page and (key in ("q", "escape") or not task or task.task_id != page.task_id):
            self._page = None
        elif key == "n" and not page:
            await feed.open_task()
        elif key == "i" and not page and feed.offers_import:
            self._tell("Reading your agents' sessions.", "green")
            self._importing = asyncio.create_task(self._import())
        elif task is None:
            return
        elif key == "enter" and isinstance(page, RefreshChoice):
            await self._refresh(task, page)
        elif key == "enter" and not page:
            self._page = Pager(task, task.view.title, lambda width: self._details(task, width))
        elif key in (keys := self._task_keys(task)):
            await self._act(keys[key], task)
        elif page:
            page.move(key)
        else:
            feed.select(feed.tasks[moved(feed.tasks.index(task), key, _TASKS_PER_PAGE, len(feed.tasks) - 1)])

    async def _import(self) -> None:
        try:
            count = plural((await self._feed.import_history()).new_requests, "request")
            self._tell(f"Imported {count}. `promptfreeze report` sums them up.", "green")
        except Refusal as refusal:
            self._tell(refusal.message, "red")
        self._events.put_nowait("changed")

    async def _refresh(self, task: Task, page: RefreshChoice) -> None:
        self._page, strategy = None, page.chosen.strategy
        try:
            after = await self._feed.client.refresh_prompt(
                task_id=task.task_id, strategy=strategy, preview_id=page.preview_id
            )
        except Refusal as refusal:
            if refusal.reason != Reason.PREVIEW_OUTDATED:
                raise
            self._tell(refusal.message, "yellow")
            await self._act("refresh", task)
        else:
            self._tell(outcome(task, after, strategy), "green" if is_fresh(after) else "yellow")

    def _task_keys(self, task: Task) -> dict[str, str]:
        offered = {
            "diff": ("d", "diff"),
            "refresh": ("r", "refresh"),
            "show": ("s", "show"),
            "pauseKeepWarm": ("p", "pause"),
            "resumeKeepWarm": ("p", "resume"),
        }
        return dict(key for action, key in offered.items() if action in task.actions)

    async def _act(self, action: str, task: Task) -> None:
        client = self._feed.client
        if action in ("pause", "resume"):
            await client.pause_keep_warm(task_id=task.task_id, paused=action == "pause")
            self._tell(f"Keep-warm is {action}d.", "green")
        elif action == "show":
            document = (await client.inspect_prompt(task_id=task.task_id)).document
            self._read(task, "The frozen prompt", [(text, None) for text in document.split("\n")])
        elif is_fresh(await client.get_task(task_id=task.task_id)):
            self._tell("The prompt is fresh. Edit a rule file to see it go stale.", "green")
        else:
            preview = await client.preview_refresh(task_id=task.task_id)
            if action == "refresh":
                self._page = RefreshChoice(self._console, task, preview)
            else:
                changes = [(text, "yellow") for text in preview.summaries]
                self._read(
                    task, "What a refresh would change", [*changes, ("", None), *colored_lines(preview.diff)]
                )

    def _read(self, task: Task, title: str, lines: list[tuple[str, str | None]]) -> None:
        self._page = Pager(task, title, lambda width: wrapped(self._console, lines, width))

    def _details(self, task: Task, width: int) -> list[Text]:
        rows = fact_rows(self._console, [Fact("Task", f"{task.task_id}  {task.view.subtitle}")], width)
        rows += state_rows(self._console, task, width) + fact_rows(self._console, problem_facts(task), width)
        if contents := self._feed.contents:
            rows += [line(), line((contents_title(contents), "bold")), *entry_rows(task, contents, width)]
        return rows

    def _tell(self, message: str, color: str) -> None:
        self._message = line((message, color))
        self._message_until = time.time() + _MESSAGE_SECONDS

    def _seconds_until_text_changes(self) -> float | None:
        now, task = time.time(), self._feed.selected
        waits = [self._message_until - now]
        if task and not self._page and (left := (task.health.warm_until or 0) - now) > 0:
            # The countdown is in minutes until the last two.
            waits.append(min((left - 30) % 60, left - 120) + 0.01 if left > 120 else min(left, 1))
        return min((wait for wait in waits if wait > 0), default=None)

    def _draw(self) -> RenderableType:
        width, height = self._console.size
        feed = self._feed
        message = self._message if time.time() < self._message_until else None
        if feed.outage and not message:
            message = line((feed.outage, "bold red"))
        if feed.offers_import and not (
            message or self._page or any(task.cost.attempts for task in feed.tasks)
        ):
            message = line((_IMPORT_OFFER, "dim"))
        notes = (
            list(message.wrap(self._console, width - 2, overflow="fold", no_wrap=False))[:3]
            if message
            else []
        )
        room = max(3, height - 2 - len(notes))
        body = self._page.draw(width, room) if self._page else overview(self._console, feed, width, room)
        return Group(
            self._header(width), body, *(line(" ").append_text(note) for note in notes), self._hints()
        )

    def _header(self, width: int) -> Text:
        workspace, tasks = self._feed.workspace, self._feed.tasks
        if workspace.is_relative_to(Path.home()):
            workspace = "~" / workspace.relative_to(Path.home())
        stale = sum(not is_fresh(task) for task in tasks)
        counts = line(
            (plural(len(tasks), "task"), "dim"), (f"  {stale:,} stale " if stale else " ", "yellow")
        )
        return spread(line((" promptfreeze  ", f"bold {ACCENT}"), str(workspace)), counts, width)

    def _hints(self) -> Text:
        feed, task = self._feed, self._feed.selected
        keys = self._task_keys(task) if task else {}
        if isinstance(self._page, Pager):
            return key_hints(
                [
                    *self._page.hints,
                    *([("r", "refresh")] if task and "r" in keys and not is_fresh(task) else []),
                ]
            )
        if self._page:
            return key_hints(self._page.hints)
        select = [("↑↓", "task")] if len(feed.tasks) > 1 else []
        details = [("enter", "details")] if task else []
        return key_hints([*select, *keys.items(), *details, ("n", "new"), ("q", "quit")])
