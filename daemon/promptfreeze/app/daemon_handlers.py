"""Calls about the daemon itself."""

import asyncio
import os
from collections.abc import Set

from attrs import define

from promptfreeze.adapters.store.damage import find_damage
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze_protocol import PROTOCOL_VERSION, VERSION
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.base import Empty, Params
from promptfreeze_protocol.models.daemon import DaemonStatus, DaemonStatusParams, WorkspaceStatus
from promptfreeze_protocol.models.tasks import Problem, Routes

from .calls import Call
from .clients import ConnectedClient
from .config import UserConfig
from .routes import RouteBook
from .workspaces import Workspaces


@define
class DaemonHandlers:
    _home: Home
    _started_at: float
    _stop_requested: asyncio.Event
    _db: Database
    _tasks: TaskStore
    _config: UserConfig
    _routes: RouteBook
    _workspaces: Workspaces
    _clients: Set[ConnectedClient]

    async def list_routes(self, call: Call, params: Params) -> Routes:
        return self._routes.listed()

    async def status(self, call: Call, params: DaemonStatusParams) -> DaemonStatus:
        found = [
            f"Task {task} is left out of lists. {cause}" for task, cause in self._tasks.unreadable.items()
        ]
        if params.check_store:
            call.step_aside()
            found = await asyncio.to_thread(find_damage, self._db) or found
        damage = [Problem(kind="store", uri=self._db.path.as_uri(), message=message) for message in found]
        watched = self._workspaces.watched.values()
        return DaemonStatus(
            pid=os.getpid(),
            version=VERSION,
            protocol_version=PROTOCOL_VERSION,
            started_at=self._started_at,
            clients=len(self._clients),
            tasks=self._tasks.count(),
            workspaces=[
                WorkspaceStatus(workspace=w.uri, watches=w.watch_count, scans=w.scans) for w in watched
            ],
            config_path=str(self._config.path),
            state_path=str(self._home.state_dir),
            log_path=str(self._home.log_path),
            problems=[*self._config.problems, *(problem for w in watched for problem in w.problems), *damage],
        )

    async def stop(self, call: Call, params: Params) -> Empty:
        self._stop_requested.set()
        return Empty()
