"""Getting, inspecting and refreshing a task's prompt."""

import asyncio
from collections.abc import Awaitable, Callable

from attrs import define, evolve

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core import task_view
from promptfreeze.core.hashing import digest, estimate_tokens
from promptfreeze.core.prompt import freshness
from promptfreeze.core.prompt.change_text import change_line
from promptfreeze.core.prompt.input_table import INPUTS
from promptfreeze.core.prompt.rendering import document
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord, digests_of
from promptfreeze.core.prompt.tool_profile import verdict
from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Route
from promptfreeze.providers.compile.native_prompt import native_prompt, route_speaking
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Toggles
from promptfreeze_protocol.models.tasks import (
    CheckToolCallParams,
    GetPromptParams,
    NativePrompt,
    PreviewRefreshParams,
    Prompt,
    PromptContents,
    PromptEntry,
    RefreshParams,
    RefreshPreview,
    ScopedRule,
    StrategyPreview,
    Task,
    TaskParams,
    ToolVerdict,
)

from .access import managed_task, open_task
from .freshness import Assessment, FreshnessChecker
from .late import Appends
from .publisher import Publisher
from .scoped_rules import ScopedRules
from .snapshots import Snapshots


@define
class PromptHandlers:
    _tasks: TaskStore
    _ledger: Ledger
    _workspaces: Workspaces
    _freshness: FreshnessChecker
    _publisher: Publisher
    _snapshots: Snapshots
    _rules: ScopedRules
    _appends: Appends
    _preview_observed: Callable[[TaskRecord], Awaitable[RefreshPreview]]

    async def get(self, call: Call, params: GetPromptParams) -> Prompt:
        call.client.use(task := open_task(self._tasks, params.task_id))
        rules = await self._rules.touched_by(task, params.touched_paths)
        route = (await self._assess(params.task_id)).current.route
        task = self._snapshots.rebuild_if_due(open_task(self._tasks, params.task_id))
        self._snapshots.restore_file(task)
        snapshot, kernel = task.snapshot, self._kernel(task.snapshot)
        return Prompt(
            system=kernel.system,
            tools=list(kernel.tools),
            runtime=snapshot.runtime,
            hash=snapshot.hash,
            reason=snapshot.reason,
            cache_key=self._snapshots.cache_key(task, route) if route else None,
            amendments=list(snapshot.amendments),
            rules=[ScopedRule(id=digest(text)[:16], text=text) for _, text in rules],
            native=self._native(task, route_speaking(params.api, route)) if params.api else None,
        )

    async def inspect(self, call: Call, params: TaskParams) -> PromptContents:
        task = managed_task(self._tasks, params.task_id)
        sections, uri_of = (
            self._tasks.sections(task.snapshot.built | _appended(task.snapshot)),
            self._workspaces.get(task.workspace).uri_of,
        )
        amendments = [amendment.text for amendment in task.snapshot.amendments]
        entries = [
            PromptEntry(
                kind=row.kind,
                name=item.name,
                uri=uri_of(item.path) if item.path else None,
                listed=item.listed,
                estimated_tokens=estimate_tokens(item.text),
            )
            for row in INPUTS
            if row.place != "setting" and row.kind in sections
            for item in sections[row.kind].items
        ]
        amended = [
            PromptEntry(kind="amendment", name=f"amendment {number}", estimated_tokens=estimate_tokens(text))
            for number, text in enumerate(amendments, start=1)
        ]
        tokens = self._snapshots.rendered(task.snapshot).tokens + sum(e.estimated_tokens for e in amended)
        return PromptContents(
            document=document(sections, amendments), entries=entries + amended, estimated_tokens=tokens
        )

    async def preview(self, call: Call, params: PreviewRefreshParams) -> RefreshPreview:
        if (task := self._tasks.get(params.task_id)).kind == "observed":
            return await self._preview_observed(task)
        assessment = await self._assess(params.task_id)
        frozen, current = document(assessment.told), document(assessment.sections)
        diff = await asyncio.to_thread(freshness.diff, frozen, current)
        strategies, cache_expired = self._strategies(assessment, await _amendment(assessment))
        return RefreshPreview(
            preview_id=_preview_id(assessment),
            summaries=[change_line(change) for change in assessment.freshness.changes],
            diff=diff,
            frozen=frozen,
            current=current,
            changes=assessment.freshness.changes,
            strategies=[each for each in strategies if params.strategy in (None, each.strategy)],
            cache_expired=cache_expired,
        )

    async def refresh(self, call: Call, params: RefreshParams) -> Task:
        call.client.use(open_task(self._tasks, params.task_id))
        assessment, amendment = await self._assess(params.task_id), None
        while params.strategy == "append" and assessment.freshness.status != "unknown" and amendment is None:
            amendment = await _amendment(assessment)
            # Another client may have changed the task meanwhile.
            if (latest := self._freshness.assess(self._tasks.get(params.task_id))) is not assessment:
                assessment, amendment = latest, None

        def change() -> Task:
            open_task(self._tasks, params.task_id)
            if params.preview_id not in (None, _preview_id(assessment)):
                message = "The prompt or its inputs changed after the preview, so nothing was refreshed."
                raise Refusal(Reason.PREVIEW_OUTDATED, message)
            if amendment is not None:
                return self._publisher.published(self._appends.amend(assessment, amendment))
            reason = assessment.due if assessment.due == "capability_change" else "manual"
            return self._publisher.published(self._snapshots.rebuild(assessment, reason))

        return call.commit(params.task_id, change)

    async def check_tool_call(self, call: Call, params: CheckToolCallParams) -> ToolVerdict:
        task = managed_task(self._tasks, params.task_id)
        toggles = self._freshness.inputs(task).toggles or Toggles()
        return ToolVerdict(verdict=verdict(params.name, self._snapshots.told_tools(task.snapshot), toggles))

    def _native(self, task: TaskRecord, route: Route) -> NativePrompt:
        params = self._snapshots.params(task)
        params = params.model_copy(update={"effort": task.snapshot.late_effort or params.effort})
        spec = RequestSpec(route, params, cache_key=self._snapshots.cache_key(task, route))
        return native_prompt(self._kernel(task.snapshot), spec)

    def _kernel(self, snapshot: Snapshot) -> Kernel:
        """A host's own history holds no late update, so it gets the appended tools among the others."""
        kernel = self._snapshots.rendered(snapshot).kernel
        return (
            evolve(kernel, tools=self._snapshots.told_tools(snapshot)) if snapshot.has_late_tools else kernel
        )

    async def _assess(self, task_id: str) -> Assessment:
        await self._freshness.check_task(managed_task(self._tasks, task_id))
        return self._freshness.assess(self._tasks.get(task_id))

    def _strategies(self, assessment: Assessment, amendment: str) -> tuple[list[StrategyPreview], bool]:
        task, current = assessment.task, assessment.current
        old, new = (self._snapshots.rendered(task.snapshot), self._snapshots.rendered_anew(assessment))
        late = self._appends.appendable(assessment)
        prices = self._ledger.price_refresh(
            task,
            current.route,
            kept_tokens=old.tool_tokens if old.kernel.tools == new.kernel.tools else 0,
            kernel_growth_tokens=new.tokens - old.tokens,
            amendment_tokens=estimate_tokens(amendment) + late.tokens,
        )
        misses = self._snapshots.rebuild_misses(assessment)
        rewritten, rebuild_cost = (prices.rebuild_tokens, prices.rebuild_cost) if misses else (0, 0.0)
        stays_stale = [
            kind for kind in freshness.not_appendable(assessment.freshness) if kind not in late.kinds
        ]
        carries = len(stays_stale) < len(assessment.freshness.changes)
        rebuild = StrategyPreview(
            strategy="rebuild",
            label="Rebuild",
            detail=task_view.rebuild_detail(misses, not prices.cache_expired, rewritten, rebuild_cost),
            estimated_tokens=rewritten,
            estimated_cost=rebuild_cost,
        )
        append = StrategyPreview(
            strategy="append",
            label="Append",
            detail=task_view.append_detail(
                carries, bool(stays_stale), not prices.cache_expired, prices.append_tokens, prices.append_cost
            ),
            available=carries,
            estimated_tokens=prices.append_tokens,
            estimated_cost=prices.append_cost,
            stays_stale=stays_stale,
        )
        return [rebuild, append], prices.cache_expired


def _appended(snapshot: Snapshot) -> dict[str, str]:
    """The sections that an append brings up to date with no text of its own."""
    return {
        row.kind: snapshot.told[row.kind]
        for row in INPUTS
        if row.place != "system" and row.kind in snapshot.told
    }


def _preview_id(assessment: Assessment) -> str:
    """Of both sides of the diff, and of the prompt that a rebuild would give up."""
    task = assessment.task
    sides = (task.snapshot.built, task.snapshot.told, digests_of(assessment.sections))
    return digest(f"{task.id} {[sorted(side.items()) for side in sides]}")[:12]


async def _amendment(assessment: Assessment) -> str:
    return await asyncio.to_thread(freshness.amendment_text, assessment.told, assessment.sections)
