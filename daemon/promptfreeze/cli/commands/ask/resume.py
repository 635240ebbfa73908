"""Opening the task that a question continues, also after its folder has moved."""

from contextlib import suppress
from pathlib import Path

from promptfreeze.cli.choose import choose_task, choose_workspace, existing_folder, has_folder, relative_name
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs
from promptfreeze_protocol.models.tasks import Task


async def resume_task(client: Client, workspace: Path | None, task_id: str | None, inputs: Inputs) -> Task:
    if task_id:
        with suppress(Refusal):  # If this is the task's folder under a new name, the daemon now notices.
            await choose_workspace(client, workspace)
    try:
        task = await choose_task(client, workspace, task_id, kind="managed")
    except Refusal as refusal:
        if not (workspace and task_id and refusal.reason == Reason.UNKNOWN_TASK):
            raise
        task = await choose_task(client, None, task_id)
        if has_folder(task.workspace):
            raise
    uri = task.workspace
    if not has_folder(uri):
        folder = existing_folder(workspace)
        if not (workspace or await _holds_its_files(client, folder, task)):
            raise Refusal(
                Reason.WORKSPACE_NOT_FOUND,
                f"The task's folder, {relative_name(uri)}, is gone. Say where it is now with --workspace.",
            )
        uri = folder.as_uri()
    return await client.open_task(workspace=uri, task_id=task.task_id, inputs=inputs)


async def _holds_its_files(client: Client, folder: Path, task: Task) -> bool:
    entries = (await client.inspect_prompt(task_id=task.task_id)).entries
    inside = [each.uri for each in entries if each.uri and each.uri.startswith(f"{task.workspace}/")]
    return bool(inside) and all((folder / relative_name(uri, task.workspace)).exists() for uri in inside)
