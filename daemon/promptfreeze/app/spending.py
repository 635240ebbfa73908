"""Reported usage, past attempts, reports and keep-warm's switch."""

from collections.abc import Callable
from pathlib import Path

from attrs import define, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.reports import period_start
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.reports import Report, ReportParams
from promptfreeze_protocol.models.tasks import (
    Attempts,
    ListAttemptsParams,
    PauseKeepWarmParams,
    ReportUsageParams,
    Task,
)
from promptfreeze_protocol.models.usage import Health

from .cache.keep_warm import CacheWarmer
from .cache.ledger import Ledger
from .cache.replays import Replayer
from .cache.reports import build_report
from .calls import Call
from .ids import new_id
from .routes import RouteBook
from .tasks.access import managed_task
from .tasks.freshness import FreshnessChecker
from .tasks.publisher import Publisher
from .uris import workspace_root


@define
class SpendingHandlers:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _ledger: Ledger
    _routes: RouteBook
    _keep_warm: CacheWarmer
    _freshness: FreshnessChecker
    _publisher: Publisher
    _replayer: Replayer = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._replayer = Replayer(self._db, self._ledger)

    async def report_usage(self, call: Call, params: ReportUsageParams) -> Health:
        usage = read_usage(params.usage) if params.usage else None
        call.client.use(managed_task(self._tasks, params.task_id))

        def change() -> Health:
            task = managed_task(self._tasks, params.task_id)
            thread = self._threads.get(params.thread_id or task.root_thread_id)
            if thread.task_id != task.id:
                raise Refusal(Reason.UNKNOWN_THREAD, f"Thread {thread.id} belongs to another task.")
            sent_request = SentRequest(
                attempt_id=new_id("att"),
                task_id=task.id,
                started_at=params.started_at or self._clock(),
                route=self._routes.resolve(params.route) if params.route else self._freshness.route(task),
                source="reported",
                can_ping=False,
                can_choose_ttl=False,
                purpose=params.purpose,
                outcome="completed" if usage else "failed",
                thread_id=thread.id,
                usage=usage,
                raw_usage=params.usage,
                response_hash=short_hash(params.response_id) if params.response_id else None,
                compact_at_tokens=self._freshness.inputs(task).compact_at_tokens,
                snapshot_hash=task.snapshot.hash,
            )
            self._ledger.record(sent_request)
            self._tasks.touch(task.id, self._clock())
            return self._publisher.published(task).health

        await self._freshness.load(managed_task(self._tasks, params.task_id))
        return call.commit(params.task_id, change)

    async def list_attempts(self, call: Call, params: ListAttemptsParams) -> Attempts:
        task = self._tasks.get(params.task_id)
        return Attempts(
            attempts=self._ledger.attempts(task.id, params.thread_id, params.limit, params.misses_only)
        )

    async def report(self, call: Call, params: ReportParams) -> Report:
        if params.workspace is not None:
            params = params.model_copy(update={"workspace": Path(workspace_root(params.workspace)).as_uri()})
        call.step_aside()
        now = self._clock()
        replayed = await self._replayer.replayed(
            period_start(params, now), now, self._keep_warm.stays.waiting()
        )
        return await build_report(self._db, self._ledger, params, now, replayed, self._titles)

    async def pause_keep_warm(self, call: Call, params: PauseKeepWarmParams) -> Task:
        await self._freshness.check_task(self._tasks.get(params.task_id))

        def change() -> Task:
            task = self._tasks.get(params.task_id)
            self._keep_warm.set_paused(task.id, params.paused)
            return self._publisher.published(task)

        return call.commit(params.task_id, change)

    def _titles(self, task_ids: list[str]) -> dict[str, str]:
        tasks = map(self._tasks.readable, task_ids)
        return {task.id: task.title for task in tasks if task and task.title}
