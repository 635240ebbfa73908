"""What each task's folder is known by, apart from its path."""

from .database import Database

_JOINED = "task_folders JOIN tasks ON id = task_id"


class TaskFolders:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, task_id: str, inode: str, marks: set[str]) -> None:
        self._db.put("task_folders", task_id=task_id, inode=inode, marks=" ".join(sorted(marks)))

    def other_paths(self, inode: str, workspace: str) -> list[str]:
        sql = f"SELECT DISTINCT workspace FROM {_JOINED} WHERE inode = ? AND workspace != ?"
        return [path for (path,) in self._db.query(sql, inode, workspace)]

    def marks(self, workspace: str) -> set[str]:
        rows = self._db.query(f"SELECT DISTINCT marks FROM {_JOINED} WHERE workspace = ?", workspace)
        return {mark for (marks,) in rows for mark in marks.split()}
