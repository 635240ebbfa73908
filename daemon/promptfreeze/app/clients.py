"""A connected client: which tasks it hears about, and which workspaces it keeps watched."""

from collections.abc import Callable

from promptfreeze.adapters.network import Network
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.models.base import JsonObject

from .workspaces import Workspaces


class Client:
    def __init__(self, workspaces: Workspaces, notify: Callable[[str, JsonObject], None]) -> None:
        self.notify = notify
        self.is_connected = True
        self.network = Network()
        self.opened: set[str] = set()
        self.follows_folders = False
        self._workspaces = workspaces
        self._folders: set[str] = set()
        self._used: dict[str, str] = {}

    def hears(self, task: TaskRecord) -> bool:
        return task.workspace in self._folders or task.id in self.opened

    def wants_updates(self, task: TaskRecord) -> bool:
        return self.follows_folders and task.workspace in self._folders

    def follow(self, task: TaskRecord) -> None:
        self.opened.add(task.id)
        self.use(task)

    def use(self, task: TaskRecord) -> None:
        """Keep the task's workspace watched while this client stays."""
        if self.is_connected and not task.closed and task.id not in self._used:
            self._used[task.id] = task.workspace
            self._workspaces.hold(task.workspace)

    def uses(self, task_id: str) -> bool:
        return task_id in self._used

    def let_go(self, task_id: str) -> None:
        if root := self._used.pop(task_id, None):
            self._workspaces.release(root)

    def set_folders(self, folders: set[str]) -> set[str]:
        """Returns the new ones."""
        added, removed, self._folders = folders - self._folders, self._folders - folders, folders
        for root in added:
            self._workspaces.hold(root)
        for root in removed:
            self._workspaces.release(root)
        return added

    def disconnect(self) -> None:
        self.is_connected = False
        self.set_folders(set())
        for task_id in list(self._used):
            self.let_go(task_id)
