"""`watch` without a terminal: the state once, then a line for each change."""

import time

from promptfreeze.cli.commands.show import print_entries
from promptfreeze.cli.output import print_json, safe_line, say
from promptfreeze.cli.render.task_lines import print_task, problem_facts, task_facts
from promptfreeze_protocol.models.tasks import Task

from .feed import Feed


class LinePrinter:
    def __init__(self, feed: Feed, as_json: bool) -> None:
        self._feed = feed
        self._as_json = as_json
        self._seen: dict[str, Task] | None = None
        self._outage: str | None = None

    def update(self) -> None:
        feed = self._feed
        tasks = {task.task_id: task for task in feed.tasks}
        if feed.outage != self._outage:
            self._outage = feed.outage
            self._event("disconnected" if feed.outage else "connected", feed.outage or "Connected again.")
        if self._seen is None:
            if feed.outage:
                return
            self._start()
        else:
            for task_id in self._seen.keys() - tasks.keys():
                self._event("closed", f"{task_id}  Closed.", taskId=task_id)
            for task_id, task in tasks.items():
                self._compare(self._seen.get(task_id), task)
        self._seen = tasks

    def _start(self) -> None:
        feed = self._feed
        if self._as_json:
            self._event(
                "start", "", workspace=feed.workspace.as_uri(), tasks=feed.tasks, prompt=self._prompt()
            )
            return
        say(safe_line(f"Watching {feed.workspace}"))
        for task in feed.tasks:
            say()
            print_task(task.to_wire(), time.time())
            if task is feed.selected and feed.contents:
                print_entries(feed.contents)
        if feed.offers_import:
            say("`promptfreeze import` adds your sessions of Claude Code, Codex, OpenCode and Cline.")
        say()

    def _prompt(self) -> dict[str, object] | None:
        task, contents = self._feed.selected, self._feed.contents
        if not (task and contents):
            return None
        return {
            "taskId": task.task_id,
            "entries": contents.entries,
            "estimatedTokens": contents.estimated_tokens,
        }

    def _compare(self, old: Task | None, task: Task) -> None:
        if old == task:
            return
        before, after = _topics(old) if old else {}, _topics(task)
        changed = [label for label in before | after if before.get(label) != after.get(label)]
        if changed:
            news = " | ".join(f"{label}: {after.get(label, 'none')}" for label in changed)
            self._event("changed" if old else "opened", f"{task.task_id}  {news}", task=task)

    def _event(self, name: str, text: str, **fields: object) -> None:
        if self._as_json:
            print_json({"event": name, "at": time.time(), "message": text or None, **fields})
        else:
            say(safe_line(f"{time.strftime('%H:%M:%S')}  {text}"))


def _topics(task: Task) -> dict[str, str]:
    """What is said under each label."""
    topics = {"Title": [task.view.title]}
    label = ""
    for fact in (*task_facts(task, None), *problem_facts(task)):
        label = fact.label or label
        topics.setdefault(label, []).append(fact.text)
    topics.pop("Next", None)  # a hint, whose going is no news
    topics["Snapshot"] = [f"{task.snapshot.hash[:12]} ({task.snapshot.reason.replace('_', ' ')})"]
    return {label: "; ".join(texts) for label, texts in topics.items()}
