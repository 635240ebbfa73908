"""Which workspace and which task a command is about."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

import click

from promptfreeze_protocol.errors import Reason, Refusal

if TYPE_CHECKING:
    from promptfreeze_protocol.client import Client
    from promptfreeze_protocol.models.base import JsonObject
    from promptfreeze_protocol.models.tasks import Task

T = TypeVar("T")
Request = Callable[[str, "JsonObject"], Any]
_WHOLE_ID = re.compile(r"[\w.-]{1,128}")

workspace_option = click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Default: the current folder. Earlier tasks are also looked for in the folders above it.",
)
task_option, any_task_option = (
    click.option(
        "-t",
        "--task",
        "task_id",
        metavar="ID",
        help=f"A task's id, or the start of it. Default: the workspace's most recently used {which}.",
    )
    for which in ("open task", "task, open or closed")
)


def existing_folder(given: Path | None) -> Path:
    """`given`, or else the current folder, as an absolute path without links."""
    try:
        folder = (given or Path()).expanduser().resolve(strict=True)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"Cannot use the folder {given or '.'}: {cause}.") from None
    if not folder.is_dir():
        raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"{given} is not a folder. Name the project's folder.")
    return folder


def relative_name(uri: str, workspace: str | None = None) -> str:
    """A `file:` URI for reading: its path, from the workspace if it lies inside."""
    inside = uri.removeprefix(workspace.rstrip("/") + "/") if workspace else uri
    path = unquote(inside.removeprefix("file://"))
    if sys.platform == "win32" and inside.startswith("file://"):
        return os.path.normpath(path[1:] if path.startswith("/") else f"//{path}")  # A drive, or a share.
    return path


def has_folder(workspace: str) -> bool:
    """Whether a workspace's URI still names a folder."""
    return os.path.isdir(relative_name(workspace))


def find_tasks(
    request: Request, given: Path | None, limit: int | None = None
) -> tuple[Path, list[JsonObject]]:
    """The workspace and its tasks, most recently used first."""
    start, home = existing_folder(given), os.path.realpath(os.path.expanduser("~"))
    for folder in (start, *start.parents):
        if tasks := request("listTasks", {"workspace": folder.as_uri(), "limit": limit})["tasks"]:
            return folder, tasks
        # A repository is its own project, whatever tasks the folders above it have. Home is no project.
        if given or (folder / ".git").exists() or str(folder.parent) == home:
            break
    return start, []


def find_task(
    request: Request,
    workspace: Path | None,
    task_id: str | None,
    kind: str | None = None,
    *,
    or_closed: bool = False,
) -> JsonObject:
    """The task that `task_id` names, in any workspace unless one is given; or else the latest open one."""
    if task_id and not workspace and _WHOLE_ID.fullmatch(task_id):
        # A whole id spares the daemon a look at every workspace.
        with suppress(Refusal):
            named: JsonObject = request("getTask", {"taskId": task_id})
            if has_folder(named["workspace"]):
                return named
    if task_id is not None:
        # If this is the task's folder under a new name, the daemon notices when asked about it.
        with suppress(Refusal):
            find_tasks(request, workspace, limit=1)
        uri = existing_folder(workspace).as_uri() if workspace else None
        tasks: list[JsonObject] = request("listTasks", {"workspace": uri})["tasks"]
        return by_prefix(((task["taskId"], task) for task in tasks), task_id, "task")
    folder, tasks = find_tasks(request, workspace, limit=1)
    if tasks and or_closed:
        return tasks[0]
    closed = tasks[0]["taskId"] if tasks and tasks[0]["closed"] and kind is None else None
    if tasks and (tasks[0]["closed"] or kind not in (None, tasks[0]["kind"])):
        tasks = request("listTasks", {"workspace": folder.as_uri(), "includeClosed": False})["tasks"]
    if latest := next((task for task in tasks if kind in (None, task["kind"])), None):
        return latest
    if closed:
        raise Refusal(
            Reason.UNKNOWN_TASK,
            f"{folder} has no open task. `-t {closed}` names its latest, which is closed. "
            "`promptfreeze explain` shows that one's requests.",
        )
    raise Refusal(
        Reason.UNKNOWN_TASK,
        f"{folder} has no open task. `promptfreeze watch` opens one. "
        "`promptfreeze tasks --all` lists those of other folders. If this one had another name, "
        "`promptfreeze ask -t ID -w .` continues a conversation here.",
    )


async def workspace_tasks(
    client: Client, given: Path | None, limit: int | None = None
) -> tuple[Path, list[Task]]:
    folder, tasks = await _through(client, lambda request: find_tasks(request, given, limit))
    return folder, [_typed(task) for task in tasks]


async def choose_workspace(client: Client, given: Path | None) -> Path:
    return (await workspace_tasks(client, given, limit=1))[0]


async def choose_task(
    client: Client, workspace: Path | None, task_id: str | None, kind: str | None = None
) -> Task:
    return _typed(await _through(client, lambda request: find_task(request, workspace, task_id, kind)))


async def _through(client: Client, search: Callable[[Request], T]) -> T:
    """The searches block and read plain JSON, so that `status` loads neither asyncio nor pydantic."""
    import asyncio

    loop = asyncio.get_running_loop()

    def request(name: str, params: JsonObject) -> Any:
        return asyncio.run_coroutine_threadsafe(client.request(name, params), loop).result()

    return await asyncio.to_thread(search, request)


def _typed(task: JsonObject) -> Task:
    from promptfreeze_protocol.models.tasks import Task
    from promptfreeze_protocol.validation import parse_result

    return parse_result(Task, task)


def by_prefix(candidates: Iterable[tuple[str, T]], wanted: str, noun: str) -> T:
    """The task or thread whose id is `wanted`, or the only one whose id starts with it."""
    matches = {name: item for name, item in candidates if wanted and name.startswith(wanted)}
    if wanted in matches:
        return matches[wanted]
    if len(matches) == 1:
        return next(iter(matches.values()))
    if not matches:
        raise Refusal(f"unknown_{noun}", f"There is no {noun} '{wanted}'. `promptfreeze {noun}s` lists them.")
    some = ", ".join(list(matches)[:3])
    raise Refusal("ambiguous_id", f"{len(matches)} {noun}s start with '{wanted}', such as {some}. Type more.")
