"""Builds the daemon's parts, lowest first, and gives each method its handler."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from promptfreeze.adapters.frozen_files import FrozenFiles
from promptfreeze.adapters.http import Sender
from promptfreeze.adapters.store.commands import CommandStore
from promptfreeze.adapters.store.context_file import ContextFiles
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.history import HistoryStore
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.task_folders import TaskFolders
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.core.config import Config
from promptfreeze_protocol import git_settings
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.methods import Method, Methods
from promptfreeze_protocol.models.base import JsonObject

from .background import Background
from .cache.keep_warm import CacheWarmer
from .cache.ledger import Ledger
from .calls import Commands
from .clients import ConnectedClient
from .config import UserConfig
from .daemon_handlers import DaemonHandlers
from .history.following import Following
from .history.handlers import HistoryHandlers
from .history.recorder import Recorder
from .history.session_cache import SessionCacheHandler
from .history_cache import HistoryCache
from .needs import Needs
from .observed.frozen import FrozenPrompts
from .observed.handlers import ObservedHandlers
from .observed.status import ObservedStatus
from .observed.tasks import ObservedTasks
from .pages import PageHandlers
from .probes.handlers import ProbeHandlers
from .request_states import RequestStates
from .requests.generate import Generation
from .requests.handlers import RequestHandlers
from .requests.outcome import Outcomes
from .requests.prepare import Requests
from .routes import RouteBook
from .sessions import Session, Steps
from .spending import SpendingHandlers
from .tasks.freshness import FreshnessChecker
from .tasks.handlers import TaskHandlers
from .tasks.late import Appends
from .tasks.moves import FolderMoves
from .tasks.prompt_handlers import PromptHandlers
from .tasks.publisher import Publisher
from .tasks.scoped_rules import ScopedRules
from .tasks.snapshots import Snapshots
from .threads.deletion import ThreadDeletion
from .threads.forks import ForkHandlers
from .threads.handlers import ThreadHandlers
from .threads.import_messages import Imports
from .threads.rewrites import RewriteHandlers
from .threads.turns import Turns
from .threads.writer import Writers
from .workspaces import Workspaces


class App:
    def __init__(self, home: Home, clock: Callable[[], float] = time.time) -> None:
        self.stop_requested = asyncio.Event()
        self.db = db = Database(home.state_dir / "promptfreeze.db")
        tasks, threads, conversations = TaskStore(db), ThreadStore(db), ConversationStore(db)
        context_files = ContextFiles(home.state_dir / "tasks")
        frozen_files = FrozenFiles(home)
        self._commands = Commands(db, CommandStore(db), clock)
        self._sender = sender = Sender()
        self._background = background = Background()
        self._states = states = RequestStates(clock, threads)
        self._clients: set[ConnectedClient] = set()

        self._config = config = UserConfig(home.config_path, db)
        self.ledger = ledger = Ledger(db, clock, lambda: config.current)
        self.keep_warm = keep_warm = CacheWarmer(db, ledger, clock, lambda: config.current)
        self.routes = routes = RouteBook(db, config, ledger, clock)
        self._workspaces = workspaces = Workspaces(config, background, git_settings.file_of(home))
        self.histories = histories = HistoryCache(db, threads)
        freshness = FreshnessChecker(tasks, config, routes, workspaces)
        observed_status = ObservedStatus(clock, tasks, conversations, config, routes, workspaces)
        status_by_kind = {"managed": freshness.status, "observed": observed_status.of}
        self._publisher = publisher = Publisher(
            clock,
            db,
            tasks,
            config,
            ledger,
            workspaces,
            keep_warm,
            freshness,
            background,
            status_by_kind,
            self._clients,
        )
        snapshots = Snapshots(
            clock,
            db,
            tasks,
            threads,
            context_files,
            ledger,
            workspaces,
            keep_warm,
            states,
            freshness,
            publisher,
        )
        moves = FolderMoves(db, tasks, TaskFolders(db), publisher)
        writers = Writers(clock, tasks, threads, histories, freshness, states)
        scoped_rules = ScopedRules(workspaces, freshness)
        turns = Turns(tasks, threads, scoped_rules, histories, snapshots)

        task = TaskHandlers(
            clock,
            db,
            tasks,
            threads,
            context_files,
            frozen_files,
            config,
            ledger,
            routes,
            workspaces,
            keep_warm,
            states,
            histories,
            freshness,
            publisher,
            snapshots,
            moves,
        )
        prompt = PromptHandlers(
            tasks,
            ledger,
            workspaces,
            freshness,
            publisher,
            snapshots,
            scoped_rules,
            Appends(ledger, snapshots),
            observed_status.preview,
        )
        thread = ThreadHandlers(tasks, threads, histories, writers, turns)
        fork = ForkHandlers(clock, tasks, threads, writers, turns)
        deletion = ThreadDeletion(db, tasks, threads, histories, keep_warm, states)
        imports = Imports(db, threads, writers)
        rewrite = RewriteHandlers(
            clock, tasks, threads, ledger, keep_warm, histories, freshness, publisher, writers, turns
        )
        requests = Requests(
            clock, db, tasks, threads, config, keep_warm, histories, freshness, snapshots, writers
        )
        outcomes = Outcomes(clock, db, threads, ledger, routes, states, publisher, writers)
        request = RequestHandlers(clock, db, threads, states, requests, outcomes)
        generation = Generation(
            clock, db, tasks, sender, config, keep_warm, states, snapshots, requests, outcomes
        )
        spending = SpendingHandlers(
            clock, db, tasks, threads, ledger, routes, keep_warm, freshness, publisher
        )
        pages = PageHandlers(tasks, ledger, workspaces, freshness, publisher, spending.report)
        observed_tasks = ObservedTasks(clock, tasks, threads, conversations, publisher, moves)
        frozen = FrozenPrompts(
            db, tasks, conversations, frozen_files, config, ledger, routes, keep_warm, publisher, prompt
        )
        observed = ObservedHandlers(
            clock,
            db,
            tasks,
            conversations,
            config,
            ledger,
            routes,
            workspaces,
            keep_warm,
            publisher,
            observed_status,
            observed_tasks,
            frozen,
        )
        transcripts = HistoryStore(db)
        recorder = Recorder(
            transcripts, tasks, conversations, config, ledger, routes, publisher, observed_tasks, keep_warm
        )
        self._following = following = Following(db, transcripts, ledger, recorder)
        history = HistoryHandlers(db, transcripts, following)
        session_cache = SessionCacheHandler(
            clock, transcripts, tasks, conversations, ledger, freshness, observed_status
        )
        self._probes = probe = ProbeHandlers(clock, db, sender, config, ledger, routes, publisher)
        daemon = DaemonHandlers(
            home, clock(), self.stop_requested, db, tasks, config, routes, workspaces, self._clients
        )

        needs, way_for = Needs(config, ledger), outcomes.making_way_for
        self._table: dict[Method[..., Any], Steps] = {
            Methods.open_task: Steps(task.open, needs.config),
            Methods.update_task: Steps(task.update, needs.config),
            Methods.get_task: Steps(task.get),
            Methods.close_task: Steps(task.close),
            Methods.reopen_task: Steps(task.reopen),
            Methods.delete_task: Steps(task.delete),
            Methods.list_tasks: Steps(task.list, following.wait_after_start),
            Methods.purge_tasks: Steps(task.purge),
            Methods.get_prompt: Steps(prompt.get),
            Methods.inspect_prompt: Steps(frozen.inspect),
            Methods.preview_refresh: Steps(frozen.preview, needs.prices),
            Methods.refresh_prompt: Steps(frozen.refresh),
            Methods.check_tool_call: Steps(prompt.check_tool_call, needs.config),
            Methods.add_message: Steps(thread.add_message, way_for("edit")),
            Methods.add_tool_results: Steps(thread.add_tool_results, way_for("edit")),
            Methods.import_messages: Steps(imports.import_messages, way_for("edit")),
            Methods.rewind_thread: Steps(rewrite.rewind, way_for("edit")),
            Methods.edit_latest_turn: Steps(rewrite.edit_latest_turn, way_for("edit")),
            Methods.retry_turn: Steps(rewrite.retry_turn, way_for("edit")),
            Methods.commit_compaction: Steps(rewrite.commit_compaction, way_for("discard")),
            Methods.get_thread: Steps(thread.get),
            Methods.list_threads: Steps(thread.list),
            Methods.delete_thread: Steps(deletion.delete, way_for("discard")),
            Methods.prepare_request: Steps(request.prepare, needs.prices_to_choose_ttl, way_for("prepare")),
            Methods.acknowledge_request: Steps(request.acknowledge),
            Methods.abandon_request: Steps(request.abandon, needs.prices),
            Methods.settle_request: Steps(request.settle, needs.prices),
            Methods.stop: Steps(request.stop, needs.prices),
            Methods.generate: Steps(generation.generate, needs.prices, way_for("generate")),
            Methods.fork_thread: Steps(fork.fork),
            Methods.add_artifact: Steps(fork.add_artifact),
            Methods.get_draft: Steps(fork.get_draft),
            Methods.update_draft: Steps(fork.update_draft),
            Methods.comment_on_artifact: Steps(fork.comment_on_artifact),
            Methods.submit_draft: Steps(fork.submit_draft, way_for("edit")),
            Methods.report_usage: Steps(spending.report_usage, needs.prices),
            Methods.list_attempts: Steps(spending.list_attempts),
            Methods.get_timeline: Steps(pages.timeline),
            Methods.get_report: Steps(
                spending.report, following.wait_after_start, needs.prices, needs.config
            ),
            Methods.get_report_page: Steps(
                pages.report, following.wait_after_start, needs.prices, needs.config
            ),
            Methods.pause_keep_warm: Steps(spending.pause_keep_warm),
            Methods.observe_request: Steps(observed.observe, needs.prices, needs.config),
            Methods.end_sessions: Steps(observed.end_sessions),
            Methods.settle_ping: Steps(observed.settle_ping),
            Methods.import_history: Steps(history.start, needs.config),
            Methods.stop_import: Steps(history.stop),
            Methods.get_history: Steps(history.get, following.wait_after_start),
            Methods.get_session_cache: Steps(session_cache.get, needs.prices),
            Methods.plan_probe: Steps(probe.plan, needs.prices, needs.config),
            Methods.probe_route: Steps(probe.probe, needs.prices, needs.config),
            Methods.list_routes: Steps(daemon.list_routes, needs.config),
            Methods.daemon_status: Steps(daemon.status, needs.config),
            Methods.stop_daemon: Steps(daemon.stop),
        }
        outcomes.fail_interrupted()
        imports.take_back_interrupted()
        following.resume()
        background.start(moves.remember_the_rest())

    @property
    def config(self) -> Config:
        return self._config.current

    @property
    def busy(self) -> bool:
        return bool(self._states.awaits_answer or self._probes.running or self._following.is_behind)

    def on_config_change(self, listener: Callable[[], None]) -> None:
        self._config.changed.connect(listener)

    def connect(self, notify: Callable[[str, JsonObject], None]) -> Session:
        self._clients.add(client := ConnectedClient(self._workspaces, notify))
        return Session(client, self._table, self._commands, self._publisher, self.keep_warm)

    async def close(self) -> None:
        await self._following.stop()
        await self._states.stop_all()
        await self.keep_warm.close()
        await self._background.close()
        await self._sender.close()
        self._workspaces.close()
        self._config.close()
        self.db.close()
