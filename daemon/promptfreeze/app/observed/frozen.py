"""Showing and refreshing the prompt that a gateway has frozen. Other tasks' calls are passed on."""

import asyncio

from attrs import define, evolve

from promptfreeze.adapters.frozen_files import FrozenFiles, RouteHint
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.prompt_handlers import PromptHandlers
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.core import task_view
from promptfreeze.core.freezing.record import FrozenPrompt, document
from promptfreeze.core.freezing.view import why_untouched
from promptfreeze.core.hashing import digest, estimate_tokens
from promptfreeze.core.prompt import freshness
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.observed import Freezing
from promptfreeze_protocol.models.tasks import (
    FrozenInfo,
    PreviewRefreshParams,
    PromptContents,
    PromptEntry,
    RefreshParams,
    RefreshPreview,
    StrategyPreview,
    Task,
    TaskParams,
)

from .logged_routes import route_of


@define
class FrozenPrompts:
    _db: Database
    _tasks: TaskStore
    _conversations: ConversationStore
    _files: FrozenFiles
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _keep_warm: CacheWarmer
    _publisher: Publisher
    _others: PromptHandlers

    def after_turn(self, task: TaskRecord, freezing: Freezing | None, route: Route) -> TaskRecord:
        if freezing is None:
            return evolve(task, frozen=None)
        hint = RouteHint(
            rollout=route.rollout,
            dropped_fields=route.dropped_fields,
            long_ttl=self._prefers_long_ttl(route),
        )
        self._db.after_commit(lambda: self._files.put_hint(route.endpoint, hint))
        info = FrozenInfo(
            frozen_at=freezing.frozen_at or None,
            amendments=freezing.amendments,
            appended_tools=freezing.appended_tools,
            appended_tokens=freezing.appended_tokens,
            is_rebuild_due=freezing.id is not None and self._files.is_rebuild_due(freezing.id),
            is_held_back=freezing.is_held_back,
            not_frozen=why_untouched(freezing.untouched) if freezing.untouched else freezing.stopped,
        )
        is_known = freezing.id or freezing.untouched
        return evolve(task, frozen=info if is_known else task.frozen)

    def owning(self, task: TaskRecord, freezing: Freezing | None) -> TaskRecord:
        """So that the text is erased with the task."""
        if not (freezing and freezing.id) or task.frozen_ids[-1:] == (freezing.id,):
            return task
        earlier = [each for each in task.frozen_ids if each != freezing.id and self._files.exists(each)]
        return evolve(task, frozen_ids=(*earlier, freezing.id))

    async def inspect(self, call: Call, params: TaskParams) -> PromptContents:
        if (prompt := self._prompt(self._tasks.get(params.task_id))) is None:
            return await self._others.inspect(call, params)
        texts = [addition.text for addition in prompt.additions if addition.text]
        tools = [*prompt.opening.tools, *(tool for each in prompt.additions for tool in each.tools)]
        pieces = [
            ("system", "system prompt", prompt.opening.system),
            *(("amendment", f"amendment {number}", text) for number, text in enumerate(texts, 1)),
            *(("tools", tool.name, tool.definition) for tool in tools),
        ]
        entries = [PromptEntry(kind=k, name=n, estimated_tokens=estimate_tokens(t)) for k, n, t in pieces]
        return PromptContents(
            document=document(prompt.opening.system, tools, texts),
            entries=entries,
            estimated_tokens=sum(entry.estimated_tokens for entry in entries),
        )

    async def preview(self, call: Call, params: PreviewRefreshParams) -> RefreshPreview:
        on_disk = await self._others.preview(call, params)
        if (prompt := self._prompt(task := self._tasks.get(params.task_id))) is None:
            return on_disk
        route = route_of(self._routes, self._config.current, self._conversations.get(task.id))
        has_tools = any(addition.tools for addition in prompt.additions)
        prices = self._ledger.price_refresh(
            task,
            route,
            kept_tokens=0 if has_tools else prompt.opening.tool_tokens,
            kernel_growth_tokens=0,
            amendment_tokens=0,
        )
        misses = prompt.appended_tokens > 0
        rewritten, cost = (prices.rebuild_tokens, prices.rebuild_cost) if misses else (0, 0.0)
        rebuild = StrategyPreview(
            strategy="rebuild",
            label="Rebuild",
            detail="The agent's next request is frozen as it sends it. "
            + task_view.rebuild_detail(misses, not prices.cache_expired, rewritten, cost),
            estimated_tokens=rewritten,
            estimated_cost=cost,
        )
        update = {
            "preview_id": _preview_id(prompt),
            "strategies": [rebuild] if params.strategy != "append" else [],
            "cache_expired": prices.cache_expired,
        }
        if misses:
            frozen = document(prompt.opening.system, prompt.opening.tools)
            current = document(prompt.told_system(), [*prompt.told_tools().values()])
            diff = await asyncio.to_thread(freshness.diff, frozen, current)
            summaries = ["The agent changed its prompt, and the changes were appended", *on_disk.summaries]
            update |= {
                "frozen": frozen,
                "current": current,
                "diff": diff + on_disk.diff,
                "summaries": summaries,
            }
        return on_disk.model_copy(update=update)

    async def refresh(self, call: Call, params: RefreshParams) -> Task:
        if (prompt := self._prompt(task := self._tasks.get(params.task_id))) is None:
            return await self._others.refresh(call, params)

        def change() -> Task:
            if params.strategy == "append":
                message = "The gateway appends each change by itself, when the agent sends it."
                raise Refusal(Reason.TASK_OBSERVED, message)
            if params.preview_id not in (None, _preview_id(prompt)):
                message = "The agent's prompt changed after the preview, so nothing was refreshed."
                raise Refusal(Reason.PREVIEW_OUTDATED, message)
            try:
                self._files.ask_for_rebuild(prompt.id)
            except OSError as error:
                raise Refusal(Reason.STORAGE_FAILED, f"Nothing was refreshed: {error.strerror}.") from None
            assert task.frozen
            asked = evolve(task, frozen=task.frozen.model_copy(update={"is_rebuild_due": True}))
            return self._publisher.published(self._tasks.put(asked, self._tasks.updated_at(task.id)))

        return call.commit(params.task_id, change)

    def _prefers_long_ttl(self, route: Route) -> bool | None:
        """For a task with no cache to lose. The gateway knows whether the agent's own markers allow it."""
        if not self._config.current.keep_warm.long_ttl:
            return None
        return self._keep_warm.long_ttl("", evolve(route, rollout="enabled"))

    def _prompt(self, task: TaskRecord) -> FrozenPrompt | None:
        return self._files.get(task.frozen_ids[-1]) if task.frozen and task.frozen_ids else None


def _preview_id(prompt: FrozenPrompt) -> str:
    return digest(f"{prompt.id} {prompt.frozen_at} {prompt.additions}")[:12]
