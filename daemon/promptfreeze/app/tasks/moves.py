"""Tasks follow their folder when it is renamed or moved."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from itertools import islice

from attrs import define, evolve, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.task_folders import TaskFolders
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.errors import Refusal

from .publisher import Publisher

_MOST_MARKS = 24


@define
class FolderMoves:
    _db: Database
    _tasks: TaskStore
    _folders: TaskFolders
    _publisher: Publisher
    _only_path: dict[str, str] = field(init=False, factory=dict)
    """By inode, the path that all of its tasks have. Finding that out reads each of them."""

    def remember(self, task: TaskRecord) -> None:
        self._put(task.id, task.workspace, *_identity(task.workspace))

    async def remember_the_rest(self) -> None:
        """Version 1 kept only a task's path."""
        for root in self._folders.unknown_paths():
            inode, marks = await asyncio.to_thread(_identity, root)
            with suppress(Refusal), self._db.transaction():
                for task_id in self._folders.unknown_tasks(root):
                    self._put(task_id, root, inode, marks)

    def follow(self, root: str) -> None:
        """If `root` is a folder that had tasks under another path, they become its own."""
        inode = _inode(root)
        if self._only_path.get(inode) == root:
            return
        if not (other_paths := self._folders.other_paths(inode, root)):
            self._only_path[inode] = root
        for before in other_paths:
            if is_gone(before):
                task_ids = [listed.id for listed in self._tasks.listed(before, closed=True)]
            elif _inode(before) != inode:  # Another folder has taken the name, and keeps its own tasks.
                task_ids = self._folders.tasks(before, inode)
            else:
                continue
            # A deleted folder's inode is soon given to a new one.
            if self._folders.marks(before, inode) & _marks(root):
                with self._db.transaction():
                    for task in filter(None, map(self._tasks.readable, task_ids)):
                        self.move(task, root)

    def move(self, task: TaskRecord, root: str) -> TaskRecord:
        self._only_path.clear()
        moved = evolve(task, workspace=root, first_workspace=task.first_workspace or task.workspace)
        self._tasks.put(moved, self._tasks.updated_at(task.id))
        self._db.after_commit(partial(self._hand_over, task, moved))
        return moved

    def _put(self, task_id: str, root: str, inode: str, marks: set[str]) -> None:
        if self._only_path.get(inode) != root:
            self._only_path.pop(inode, None)
        self._folders.put(task_id, inode, marks)

    def _hand_over(self, task: TaskRecord, moved: TaskRecord) -> None:
        self._publisher.removed(task)
        for client in self._publisher.clients:
            if client.uses(task.id):
                client.let_go(task.id)
                client.use(moved)
        self._publisher.announce(task.id)


def is_gone(root: str) -> bool:
    """Also when only a link is left in its place."""
    return not os.path.isdir(root) or os.path.realpath(root) != root


def _identity(root: str) -> tuple[str, set[str]]:
    return _inode(root), _marks(root, _MOST_MARKS)


def _inode(root: str) -> str:
    """Without the device, whose number may change at a restart."""
    try:
        return str(os.stat(root).st_ino)
    except OSError:
        return ""


def _marks(root: str, most: int | None = None) -> set[str]:
    """A move keeps the inode and the time of the folder and of each entry. One unchanged pair is proof."""
    marks, paths = set(), [root, os.path.join(root, ".git", "description")]
    with suppress(OSError), os.scandir(root) as entries:
        paths += [entry.path for entry in islice(entries, most)]
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            marks.add(f"{status.st_ino:x}:{status.st_mtime_ns:x}")
    return marks
