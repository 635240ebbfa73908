"""Tasks and the sections of their snapshots, in the database."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from attrs import evolve

from promptfreeze.core.hashing import digest_json
from promptfreeze.core.prompt.sections import Section, Sections
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RequestParams, Runtime, Tool

from . import records
from .database import Database
from .task_cache import TaskCache


class Listed(NamedTuple):
    id: str
    workspace: str


class TaskStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.watched: set[str] = set()
        """The tasks whose changes clients hear of."""
        self._tasks: TaskCache[TaskRecord] = TaskCache(self.watched)
        self._sections: WeakValueDictionary[str, Section] = WeakValueDictionary()
        self._tools: WeakValueDictionary[str, Tool] = WeakValueDictionary()
        self.unreadable: dict[str, str] = {}
        """The tasks that were passed over, with the cause."""
        db.on_rollback(self._tasks.clear)

    @contextmanager
    def sparing_others(self, task_id: str) -> Iterator[None]:
        """For reading one task among many, so that its damaged record does not stop the rest."""
        try:
            yield
        except Refusal as refusal:
            self.unreadable[task_id] = refusal.message

    def readable(self, task_id: str) -> TaskRecord | None:
        with self.sparing_others(task_id):
            return self.find(task_id)
        return None

    def find(self, task_id: str) -> TaskRecord | None:
        if task := self._tasks.get(task_id):
            return task
        rows = self._db.query("SELECT record FROM tasks WHERE id = ?", task_id)
        return self._remember(records.load(rows[0][0], TaskRecord)) if rows else None

    def get(self, task_id: str) -> TaskRecord:
        if task := self.find(task_id):
            return task
        raise Refusal(Reason.UNKNOWN_TASK, f"There is no task {task_id!r}. List the tasks, or open one.")

    def remains(self, task_id: str) -> TaskRecord:
        """For deleting: the task, or if its record is damaged, as much as the columns tell of it."""
        if task := self.readable(task_id):
            return task
        rows = self._db.query(
            "SELECT workspace, parent_id, closed, CAST(updated_at AS REAL) FROM tasks WHERE id = ?", task_id
        )
        if not rows:
            return self.get(task_id)
        [(workspace, parent_id, closed, at)] = rows
        blank = Snapshot("", "task_start", at, 0, {}, {}, Runtime(), RequestParams())
        return TaskRecord(task_id, workspace, "", at, blank, parent_id=parent_id, closed=bool(closed))

    def listed(
        self, workspace: str | None = None, *, closed: bool = False, subfolders: bool = False, limit: int = -1
    ) -> list[Listed]:
        """The open tasks, and the `closed` ones too if asked. Most recently used first."""
        where, values = ("", []) if workspace is None else ("AND workspace = ?", [workspace])
        if workspace and subfolders:
            start = os.path.join(workspace, "")
            where, values = "AND (workspace = ? OR instr(workspace, ?) = 1)", [workspace, start]
        sql = (
            f"SELECT id, CAST(workspace AS BLOB) FROM tasks WHERE (? OR NOT closed) {where} "
            "ORDER BY updated_at DESC, rowid DESC LIMIT ?"
        )
        rows = self._db.query(sql, closed, *values, limit)
        return [Listed(task_id, root) for task_id, stored in rows if (root := self._root(task_id, stored))]

    def workspaces_in_use(self) -> list[str]:
        """Those that have an open task."""
        sql = "SELECT min(id), CAST(workspace AS BLOB) FROM tasks WHERE NOT closed GROUP BY workspace"
        return [root for task_id, stored in self._db.query(sql) if (root := self._root(task_id, stored))]

    def exists(self, task_id: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM tasks WHERE id = ?", task_id))

    def count(self) -> int:
        return int(self._db.query("SELECT count(*) FROM tasks")[0][0])

    def updated_at(self, task_id: str) -> float:
        """A damaged time reads as long ago."""
        return float(self._db.query("SELECT CAST(updated_at AS REAL) FROM tasks WHERE id = ?", task_id)[0][0])

    def orphan_children(self, task_id: str) -> list[str]:
        children = [child for (child,) in self._db.query("SELECT id FROM tasks WHERE parent_id = ?", task_id)]
        for child in filter(None, map(self.readable, children)):
            self.put(evolve(child, parent_id=None), self.updated_at(child.id))
        self._db.write("UPDATE tasks SET parent_id = NULL WHERE parent_id = ?", task_id)
        return children

    def put(self, task: TaskRecord, now: float) -> TaskRecord:
        self._db.put(
            "tasks",
            id=task.id,
            workspace=task.workspace,
            parent_id=task.parent_id,
            closed=task.closed,
            updated_at=now,
            record=records.dump(task),
        )
        return self._remember(task)

    def touch(self, task_id: str, now: float) -> None:
        self._db.write("UPDATE tasks SET updated_at = ? WHERE id = ?", now, task_id)

    def delete(self, task_id: str) -> None:
        self.keep_sections(task_id, (), set())
        self._db.write("DELETE FROM tasks WHERE id = ?", task_id)
        self._tasks.forget(task_id)
        self.unreadable.pop(task_id, None)

    def sections(self, digests: Mapping[str, str]) -> Sections:
        return {kind: self._section(digest) for kind, digest in digests.items()}

    def keep_sections(self, task_id: str, new: Iterable[Section], needed: set[str]) -> None:
        """Store the `new` sections, and let go of the task's others that are no longer `needed`."""
        used = {d for (d,) in self._db.query("SELECT digest FROM section_uses WHERE task_id = ?", task_id)}
        for section in new:
            if section.digest not in needed or section.digest in used:
                continue
            stored = self._db.query("SELECT 1 FROM sections WHERE digest = ?", section.digest)
            # A stored copy that has not been read may be damaged, and a new task must not inherit that.
            if not stored or section.digest not in self._sections:
                self._db.put("sections", digest=section.digest, record=records.dump(section))
            self._db.insert("section_uses", task_id=task_id, digest=section.digest)
            self._sections.setdefault(section.digest, section)
            used.add(section.digest)
        for digest in used - needed:
            self._db.write("DELETE FROM section_uses WHERE task_id = ? AND digest = ?", task_id, digest)
            self._db.write(
                "DELETE FROM sections WHERE digest = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM section_uses WHERE digest = ?1)",
                digest,
            )

    def _root(self, task_id: str, stored: bytes) -> str | None:
        """Where the column is damaged, the record still knows."""
        root = stored.decode(errors="replace")
        if os.path.isabs(root) and "\ufffd" not in root:
            return root
        task = self.readable(task_id)
        return task.workspace if task else None

    def _remember(self, task: TaskRecord) -> TaskRecord:
        """A host gives all its tasks the same tools. A copy each would make garbage collections long."""
        known = self._tasks.get(task.id)
        if known is None or known.inputs is not task.inputs:
            for tools in (task.inputs.tools or [], *(task.inputs.mcp_servers or {}).values()):
                tools[:] = [self._tools.setdefault(digest_json(vars(tool)), tool) for tool in tools]
        return self._tasks.put(task.id, task)

    def _section(self, digest: str) -> Section:
        section = self._sections.get(digest)
        if section is None:
            [(record,)] = self._db.query("SELECT record FROM sections WHERE digest = ?", digest)
            section = self._sections[digest] = records.load(record, Section)
        return section
