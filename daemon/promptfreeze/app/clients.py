"""A connected client: which tasks it hears about, and which workspaces it keeps watched."""

from collections.abc import Callable

from promptfreeze.adapters.network import Network
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.models.base import JsonObject

from .uris import is_inside
from .workspaces import Workspaces


class ConnectedClient:
    def __init__(self, workspaces: Workspaces, notify: Callable[[str, JsonObject], None]) -> None:
        self.notify = notify
        self.is_connected = True
        self.network = Network()
        self.opened: set[str] = set()
        self.follows_folders = False
        self.follows_subfolders = False
        self._workspaces = workspaces
        self._folders: set[str] = set()
        self._subfolders: set[str] = set()
        self._used: dict[str, str] = {}

    def hears(self, task: TaskRecord) -> bool:
        return self._shows(task.workspace) or task.id in self.opened

    def wants_updates(self, task: TaskRecord) -> bool:
        return self.follows_folders and self._shows(task.workspace)

    def watch_subfolder(self, root: str) -> bool:
        """For a workspace that has an open task. Says whether this client has only now taken it on."""
        if not self.follows_subfolders or self._shows(root) or not self._contains(root):
            return False
        self._subfolders.add(root)
        self._workspaces.hold(root)
        return True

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
        left = {root for root in self._subfolders if not self._contains(root)}
        self._subfolders -= left
        for root in (*removed, *left):
            self._workspaces.release(root)
        return added

    def disconnect(self) -> None:
        self.is_connected = False
        self.set_folders(set())
        for task_id in list(self._used):
            self.let_go(task_id)

    def _shows(self, root: str) -> bool:
        return root in self._folders or root in self._subfolders

    def _contains(self, root: str) -> bool:
        return any(is_inside(root, folder) for folder in self._folders)
