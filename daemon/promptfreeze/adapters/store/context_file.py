"""Each task's readable `context.json`. It is a copy: the database has the truth."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

import orjson

from promptfreeze.core.prompt.rendering import Rendered
from promptfreeze.core.prompt.snapshot import TaskRecord

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class ContextFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def restore(self, task: TaskRecord, rendered: Rendered) -> None:
        """Replace the file, atomically, unless it is already right."""
        path, content = self._folder / task.id / "context.json", _content(task, rendered)
        with suppress(OSError):
            if path.is_file() and path.read_bytes() == content:
                return
        draft = path.with_suffix(".tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            logger.warning("context.json was not written: %s", error.strerror)

    def remove(self, task_id: str) -> None:
        shutil.rmtree(self._folder / task_id, ignore_errors=True)


def _content(task: TaskRecord, rendered: Rendered) -> bytes:
    snapshot = task.snapshot
    content = {
        "version": FORMAT_VERSION,
        "taskId": task.id,
        "workspace": task.workspace,
        "hash": snapshot.hash,
        "reason": snapshot.reason,
        "builtAt": snapshot.built_at,
        "contractVersion": snapshot.contract_version,
        "system": rendered.kernel.system,
        "tools": [tool.to_wire() for tool in rendered.tool_profile],
        "runtime": snapshot.runtime.to_wire(),
        "params": snapshot.params.to_wire(),
        "amendments": [amendment.to_wire() for amendment in snapshot.amendments],
        "baseline": snapshot.told,
    }
    return orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
