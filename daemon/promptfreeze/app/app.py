"""The daemon's use cases, wired to the method table."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import Any

from promptfreeze.core.config import Config
from promptfreeze_protocol import PROTOCOL_VERSION, VERSION
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.methods import Method, Methods
from promptfreeze_protocol.models.base import Empty, JsonObject, Params
from promptfreeze_protocol.models.daemon import DaemonStatus, WorkspaceStatus
from promptfreeze_protocol.models.tasks import Problem, Routes

from .cache.handlers import SpendingCases
from .observed.handlers import ObservedCases
from .probes.handlers import ProbeCases
from .requests.generate import Generation
from .requests.outcome import Outcomes
from .requests.prepare import Requests
from .sessions import Call, Handler, Session
from .state import State
from .tasks.handlers import TaskCases
from .tasks.prompt_handlers import PromptCases
from .tasks.snapshots import Snapshots
from .threads.forks import BranchCases
from .threads.handlers import ConversationCases
from .threads.import_messages import Imports
from .threads.rewrites import RewriteCases
from .threads.turns import Turns


class App:
    def __init__(self, home: Home, clock: Callable[[], float] = time.time) -> None:
        self.state = state = State(home, clock)
        self.stop_requested = asyncio.Event()
        self._started_at = clock()
        self._running_commands: dict[str, Call] = {}
        snapshots, settlements = Snapshots(state), Outcomes(state)
        turns, requests = Turns(state, snapshots), Requests(state, snapshots)
        tasks, prompts, spending = (
            TaskCases(state, snapshots),
            PromptCases(state, snapshots),
            SpendingCases(state),
        )
        conversations, branches = ConversationCases(state, turns), BranchCases(state, turns)
        rewrites, observed = RewriteCases(state, turns), ObservedCases(state)
        self._settlements, idle = settlements, settlements.taking_over
        self._probes, imports = ProbeCases(state), Imports(state)
        self._handlers: dict[Method[..., Any], Handler] = {
            Methods.open_task: tasks.open,
            Methods.update_task: tasks.update,
            Methods.get_task: tasks.get,
            Methods.close_task: tasks.close,
            Methods.delete_task: tasks.delete,
            Methods.list_tasks: tasks.list,
            Methods.purge_tasks: tasks.purge,
            Methods.get_prompt: prompts.get,
            Methods.inspect_prompt: prompts.inspect,
            Methods.preview_refresh: prompts.preview,
            Methods.refresh_prompt: prompts.refresh,
            Methods.check_tool_call: prompts.check_tool_call,
            Methods.add_message: idle(conversations.add_message),
            Methods.add_tool_results: idle(conversations.add_tool_results),
            Methods.import_messages: idle(imports.import_messages),
            Methods.rewind_thread: idle(rewrites.rewind),
            Methods.edit_latest_turn: idle(rewrites.edit_latest_turn),
            Methods.retry_turn: idle(rewrites.retry_turn),
            Methods.commit_compaction: idle(rewrites.commit_compaction),
            Methods.get_thread: conversations.get,
            Methods.list_threads: conversations.list,
            Methods.prepare_request: idle(requests.prepare),
            Methods.acknowledge_request: settlements.acknowledge_request,
            Methods.abandon_request: settlements.abandon_request,
            Methods.settle_request: settlements.settle_request,
            Methods.stop: settlements.stop,
            Methods.generate: idle(Generation(state, requests, settlements).generate),
            Methods.fork_thread: branches.fork,
            Methods.add_artifact: branches.add_artifact,
            Methods.get_draft: branches.get_draft,
            Methods.update_draft: branches.update_draft,
            Methods.comment_on_artifact: branches.comment_on_artifact,
            Methods.submit_draft: idle(branches.submit_draft),
            Methods.report_usage: spending.report_usage,
            Methods.list_attempts: spending.list_attempts,
            Methods.get_report: spending.report,
            Methods.pause_keep_warm: spending.pause_keep_warm,
            Methods.list_routes: self._list_routes,
            Methods.observe_request: observed.observe,
            Methods.settle_ping: observed.settle_ping,
            Methods.plan_probe: self._probes.plan,
            Methods.probe_route: self._probes.probe,
            Methods.daemon_status: self._status,
            Methods.stop_daemon: self._stop,
        }
        settlements.fail_interrupted()
        imports.take_back_interrupted()
        state.config.on_change(self._config_changed)

    @property
    def config(self) -> Config:
        return self.state.config.current

    @property
    def busy(self) -> bool:
        return bool(self.state.runs or self._probes.running or self._settlements.awaits_host)

    def on_config_change(self, listener: Callable[[], None]) -> None:
        self.state.config.on_change(listener)

    def connect(self, notify: Callable[[str, JsonObject], None]) -> Session:
        return Session(self.state, self._handlers, self._running_commands, notify)

    async def close(self) -> None:
        await self.state.close()

    def _config_changed(self) -> None:
        for root in self.state.workspaces.watched:
            self.state.background.start(self._reassess(root))

    async def _reassess(self, root: str) -> None:
        state = self.state
        await state.assessor.check_workspace(root)
        state.board.workspace_changed(root)

    async def _list_routes(self, call: Call, params: Params) -> Routes:
        self.state.config.reload()
        return self.state.routes.listed()

    async def _status(self, call: Call, params: Params) -> DaemonStatus:
        state = self.state
        state.config.reload()
        watched = state.workspaces.watched.values()
        damage = [
            Problem(uri=state.db.path.as_uri(), message=f"Task {task_id} is left out of lists. {cause}")
            for task_id, cause in state.tasks.unreadable.items()
        ]
        return DaemonStatus(
            pid=os.getpid(),
            version=VERSION,
            protocol_version=PROTOCOL_VERSION,
            started_at=self._started_at,
            clients=len(state.board.listeners),
            tasks=state.tasks.count(),
            workspaces=[
                WorkspaceStatus(workspace=w.uri, watches=w.watch_count, scans=w.scans) for w in watched
            ],
            config_path=str(state.config.path),
            state_path=str(state.home.state_dir),
            log_path=str(state.home.log_path),
            problems=[*state.config.problems, *(problem for w in watched for problem in w.problems), *damage],
        )

    async def _stop(self, call: Call, params: Params) -> Empty:
        self.stop_requested.set()
        return Empty()
