"""Reported usage, past attempts, reports and keep-warm's switch."""

from pathlib import Path

from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State, new_id
from promptfreeze.app.uris import workspace_root
from promptfreeze.core.cache.sent_request import SentRequest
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

from .reports import build_report


class SpendingCases:
    def __init__(self, state: State) -> None:
        self._state = state

    async def report_usage(self, call: Call, params: ReportUsageParams) -> Health:
        state = self._state
        usage = read_usage(params.usage) if params.usage else None
        call.session.use(state.managed_task(params.task_id))
        await state.ledger.ready()

        def change() -> Health:
            task = state.managed_task(params.task_id)
            thread = state.threads.get(params.thread_id or task.root_thread_id)
            if thread.task_id != task.id:
                raise Refusal(Reason.UNKNOWN_THREAD, f"Thread {thread.id} belongs to another task.")
            sending = SentRequest(
                attempt_id=new_id("att"),
                task_id=task.id,
                started_at=state.clock(),
                route=state.routes.resolve(params.route) if params.route else state.assessor.route(task),
                purpose=params.purpose,
                outcome="completed" if usage else "failed",
                thread_id=thread.id,
                usage=usage,
                raw_usage=params.usage,
                compact_at_tokens=state.assessor.inputs(task).compact_at_tokens,
                snapshot_hash=task.snapshot.hash,
            )
            state.ledger.record(sending)
            state.tasks.touch(task.id, state.clock())
            return state.published(task).health

        await state.assessor.load(state.managed_task(params.task_id))
        return call.commit(params.task_id, change)

    async def list_attempts(self, call: Call, params: ListAttemptsParams) -> Attempts:
        task = self._state.tasks.get(params.task_id)
        return Attempts(attempts=self._state.ledger.attempts(task.id, params.thread_id, params.limit))

    async def report(self, call: Call, params: ReportParams) -> Report:
        state = self._state
        state.config.reload()
        if params.workspace is not None:
            params = params.model_copy(update={"workspace": Path(workspace_root(params.workspace)).as_uri()})
        call.step_aside()
        return await build_report(state.db, state.ledger, params, state.clock(), self._titles)

    async def pause_keep_warm(self, call: Call, params: PauseKeepWarmParams) -> Task:
        state = self._state
        await state.assessor.check_task(state.tasks.get(params.task_id))

        def change() -> Task:
            task = state.tasks.get(params.task_id)
            state.keep_warm.set_paused(task.id, params.paused)
            return state.published(task)

        return call.commit(params.task_id, change)

    def _titles(self, task_ids: list[str]) -> dict[str, str]:
        tasks = map(self._state.tasks.readable, task_ids)
        return {task.id: task.title for task in tasks if task and task.title}
