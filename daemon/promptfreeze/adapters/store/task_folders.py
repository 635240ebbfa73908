"""What each task's folder is known by, apart from its path."""

from .database import Database

_JOINED = "task_folders JOIN tasks ON id = task_id"
_UNKNOWN = "tasks WHERE id NOT IN (SELECT task_id FROM task_folders)"


class TaskFolders:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, task_id: str, inode: str, marks: set[str]) -> None:
        self._db.put("task_folders", task_id=task_id, inode=inode, marks=" ".join(sorted(marks)))

    def other_paths(self, inode: str, workspace: str) -> list[str]:
        sql = f"SELECT DISTINCT workspace FROM {_JOINED} WHERE inode = ? AND workspace != ?"
        return self._column(sql, inode, workspace)

    def tasks(self, workspace: str, inode: str) -> list[str]:
        return self._column(f"SELECT id FROM {_JOINED} WHERE workspace = ? AND inode = ?", workspace, inode)

    def marks(self, workspace: str, inode: str) -> set[str]:
        sql = f"SELECT DISTINCT marks FROM {_JOINED} WHERE workspace = ? AND inode = ?"
        return {mark for marks in self._column(sql, workspace, inode) for mark in marks.split()}

    def unknown_paths(self) -> list[str]:
        rows = self._db.query(f"SELECT DISTINCT CAST(workspace AS BLOB) FROM {_UNKNOWN}")
        return [path.decode(errors="replace") for (path,) in rows]

    def unknown_tasks(self, workspace: str) -> list[str]:
        return self._column(f"SELECT id FROM {_UNKNOWN} AND workspace = ?", workspace)

    def _column(self, sql: str, *values: str) -> list[str]:
        return [value for (value,) in self._db.query(sql, *values)]
