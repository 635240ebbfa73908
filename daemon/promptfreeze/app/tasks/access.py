"""Getting a task that a call may work on."""

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.errors import Reason, Refusal


def managed_task(tasks: TaskStore, task_id: str) -> TaskRecord:
    task = tasks.get(task_id)
    if task.kind != "managed":
        message = f"Task {task_id} is observed through a gateway: its agent owns its prompt and history."
        raise Refusal(Reason.TASK_OBSERVED, message)
    return task


def open_task(tasks: TaskStore, task_id: str) -> TaskRecord:
    task = managed_task(tasks, task_id)
    if task.closed:
        raise Refusal(Reason.TASK_CLOSED, f"Task {task_id} is closed. Resume it with openTask.")
    return task
