"""What an editor shows on input files, worked out from a list of tasks."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from attrs import Factory, define
from lsprotocol import types as lsp

from promptfreeze.app.uris import path_of
from promptfreeze.core.wording import plural
from promptfreeze_protocol.models.tasks import Task

REFRESH_COMMAND = "promptfreeze.server.refresh"
TOP_OF_FILE = lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0))
_FIRST_LINE = lsp.Range(lsp.Position(0, 0), lsp.Position(1, 0))
_MAX_TITLE = 60
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Editors render links, HTML, emphasis or icons in messages and lenses, and share no way to escape them.
_DEFUSED = {"](": "] (", "$(": "$ (", "<": "‹", "*": "∗"}


@define
class Mark:
    """All that there is to say about one file."""

    stale_tasks: dict[str, Task] = Factory(dict)
    change: str = "changed"
    problems: list[str] = Factory(list)

    def diagnostic(self) -> lsp.Diagnostic:
        sentences = list(self.problems)
        if tasks := list(self.stale_tasks.values()):
            whose = task_name(tasks[0]) if len(tasks) == 1 else plural(len(tasks), "task")
            verb = "changed" if self.change == "changed" else f"was {self.change}"
            sentences.append(f"This file {verb} after the prompt of {whose} was made.")
        return lsp.Diagnostic(
            range=_FIRST_LINE,
            message="\n".join(sentences),
            severity=lsp.DiagnosticSeverity.Warning,
            code="skipped" if self.problems else "stale",
            source="promptfreeze",
        )

    def refresh_commands(self) -> list[lsp.Command]:
        return [
            lsp.Command(
                plain(f"Refresh the prompt of {task_name(task)}"), REFRESH_COMMAND, arguments=[task.task_id]
            )
            for task in self.stale_tasks.values()
            if "refresh" in task.actions
        ]


def marks_by_file(tasks: Iterable[Task]) -> dict[Path, Mark]:
    by_uri: dict[str, Path | None] = {}
    marks: defaultdict[Path, Mark] = defaultdict(Mark)

    def mark_at(uri: str) -> Mark:
        if uri not in by_uri:
            path = _local_path(uri)
            by_uri[uri] = None if path is None or _is_special(path) else path
        path = by_uri[uri]
        return marks[path] if path else Mark()

    for task in tasks:
        for problem in task.problems:
            mark, message = mark_at(problem.uri), _one_line(problem.message)
            if message not in mark.problems:
                mark.problems.append(message)
        for item in (item for change in task.freshness.changes for item in change.items):
            if item.uri:
                mark = mark_at(item.uri)
                mark.change = item.change if not mark.stale_tasks or mark.change == item.change else "changed"
                mark.stale_tasks[task.task_id] = task
    return dict(marks)


def real_path(uri: str) -> Path | None:
    path = _local_path(uri)
    return Path(os.path.realpath(path)) if path else None


def marked_path(marks: dict[Path, Mark], uri: str) -> Path | None:
    """The marked file that a client's URI names, through any links. A link may be marked itself."""
    if not marks or not (path := _local_path(uri)):
        return None
    candidates = Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))
    return next((candidate for candidate in candidates if candidate in marks), None)


def uri_under(folders: dict[Path, str], path: Path) -> str:
    """The URI of a real path, by way of the client's own spelling of the folder that holds it."""
    for parent in path.parents:
        if parent in folders:
            relative = quote(os.fsencode(path.relative_to(parent).as_posix()))
            return f"{folders[parent].removesuffix('/')}/{relative}"
    return path.as_uri()


def task_name(task: Task) -> str:
    title = _one_line(task.view.title)
    return f'"{title if len(title) <= _MAX_TITLE else title[: _MAX_TITLE - 1] + "…"}"'


def plain(*sentences: str | None) -> str:
    """One line in which no editor finds markup."""
    text = _one_line(" ".join(filter(None, sentences)))
    for markup, harmless in _DEFUSED.items():
        text = text.replace(markup, harmless)
    return text


def _one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).strip()


def _local_path(uri: str) -> Path | None:
    return Path(path) if uri.startswith("file:") and (path := path_of(uri)) else None


def _is_special(path: Path) -> bool:
    """Neovim reads the file of each diagnostic that it gets, and would hang on a pipe or a device."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
