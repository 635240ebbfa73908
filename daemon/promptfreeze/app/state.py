"""What all use cases work on."""

from collections.abc import Callable
from secrets import token_hex

from promptfreeze.adapters.http import Sender
from promptfreeze.adapters.store.commands import CommandStore
from promptfreeze.adapters.store.context_file import ContextFiles
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.tasks import Task

from .background import Background
from .cache.keep_warm import KeepWarm
from .cache.ledger import Ledger
from .config import UserConfig
from .requests.runs import Runs
from .routes import RouteBook
from .tasks.freshness import FreshnessChecker
from .tasks.publisher import Publisher
from .threads.history_cache import HistoryCache
from .workspaces import Workspaces


class State:
    def __init__(self, home: Home, clock: Callable[[], float]) -> None:
        self.home = home
        self.clock = clock
        self.db = Database(home.state_dir / "promptfreeze.db")
        self.tasks = TaskStore(self.db)
        self.threads = ThreadStore(self.db)
        self.commands = CommandStore(self.db)
        self.context_files = ContextFiles(home.state_dir / "tasks")
        self.sender = Sender()
        self.background = Background()
        self.runs = Runs()
        self.config = UserConfig(home.config_path, self.db)
        self.ledger = Ledger(self.db, clock, lambda: self.config.current)
        self.routes = RouteBook(self.db, self.config, self.ledger, clock)
        self.workspaces = Workspaces(self.config, self.background, self._workspace_changed)
        self.assessor = FreshnessChecker(self.tasks, self.config, self.routes, self.workspaces)
        self.histories = HistoryCache(self.db, self.threads)
        self.keep_warm = KeepWarm(
            self.db, self.ledger, clock, lambda: self.config.current, self._task_changed
        )
        self.board = Publisher(
            self.tasks,
            self.assessor,
            self.workspaces,
            self.config,
            self.ledger,
            self.keep_warm,
            self.background,
        )

    def managed_task(self, task_id: str) -> TaskRecord:
        task = self.tasks.get(task_id)
        if task.kind != "managed":
            message = f"Task {task_id} is observed through a gateway: its agent owns its prompt and history."
            raise Refusal(Reason.TASK_OBSERVED, message)
        return task

    def open_task(self, task_id: str) -> TaskRecord:
        task = self.managed_task(task_id)
        if task.closed:
            raise Refusal(Reason.TASK_CLOSED, f"Task {task_id} is closed. Resume it with openTask.")
        return task

    def announce(self, task_id: str) -> None:
        """Tell the task's listeners what is new, if the current transaction commits."""
        self.db.after_commit(lambda: self.board.changed(task_id))

    def published(self, task: TaskRecord) -> Task:
        """The task as a call's result. Its listeners hear of it before the caller does."""
        value = self.board.describe(task)
        self.db.after_commit(lambda: self.board.publish(task, value))
        if task.parent_id:
            self.announce(task.parent_id)
        return value

    def stop_pings(self, task_id: str) -> None:
        for thread_id in self.threads.ids(task_id):
            self.keep_warm.disarm(thread_id)

    async def close(self) -> None:
        await self.runs.stop_all()
        await self.keep_warm.close()
        await self.background.close()
        await self.sender.close()
        for workspace in self.workspaces.watched.values():
            workspace.unwatch()
        self.config.close()
        self.db.close()

    def _workspace_changed(self, root: str) -> None:
        self.board.workspace_changed(root)

    def _task_changed(self, task_id: str) -> None:
        self.board.changed(task_id)


def new_id(prefix: str) -> str:
    return f"{prefix}_{token_hex(8)}"
