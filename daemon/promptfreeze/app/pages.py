"""The pages that editors draw."""

import os
from collections.abc import Awaitable, Callable
from functools import cache

from attrs import define

from promptfreeze.adapters.local_time import utc_offsets
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.core.report_view import report_page
from promptfreeze.core.timeline_view import Timeline
from promptfreeze_protocol.models.pages import Page, TimelineParams
from promptfreeze_protocol.models.reports import Report, ReportParams
from promptfreeze_protocol.models.view import RowLink

from .cache.ledger import Ledger
from .calls import Call
from .tasks.freshness import FreshnessChecker
from .tasks.publisher import Publisher
from .uris import path_of
from .workspaces import Workspaces


@define
class PageHandlers:
    _tasks: TaskStore
    _ledger: Ledger
    _workspaces: Workspaces
    _freshness: FreshnessChecker
    _publisher: Publisher
    _get_report: Callable[[Call, ReportParams], Awaitable[Report]]

    async def report(self, call: Call, params: ReportParams) -> Page:
        offsets = {} if "utc_offset_minutes" in params.model_fields_set else utc_offsets()
        asked = ReportParams.model_validate(params.to_wire() | offsets | {"titles": True})
        return report_page(await self._get_report(call, asked))

    async def timeline(self, call: Call, params: TimelineParams) -> Page:
        await self._freshness.check_task(self._tasks.get(params.task_id))
        task = self._tasks.get(params.task_id)

        @cache
        def link(name: str) -> RowLink:
            uri = self._workspaces.get(task.workspace).uri_of(name)
            return RowLink(name=name, uri=uri if os.path.isfile(path_of(uri)) else None)

        attempts = self._ledger.attempts(task.id, None, params.limit)
        return Timeline(attempts, link).page(self._publisher.describe(task).view)
