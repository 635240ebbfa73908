"""Where one agent session's cache stands, for a status line."""

from collections.abc import Callable

from attrs import define

from promptfreeze.adapters.store.history import HistoryStore
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.observed.status import ObservedStatus
from promptfreeze.app.tasks.freshness import FreshnessChecker
from promptfreeze.core.observed.matching import short_hash
from promptfreeze_protocol.models.history import SessionCache, SessionCacheParams


@define
class SessionCacheHandler:
    _clock: Callable[[], float]
    _store: HistoryStore
    _tasks: TaskStore
    _conversations: ConversationStore
    _ledger: Ledger
    _freshness: FreshnessChecker
    _status: ObservedStatus

    async def get(self, call: Call, params: SessionCacheParams) -> SessionCache:
        following = bool(self._store.environments())
        if not (conversation := self._conversations.find(short_hash(params.session_id))):
            return SessionCache(following=following)
        await self._freshness.check_task(self._tasks.get(conversation.task_id))
        task = self._tasks.get(conversation.task_id)
        route, freshness, *_ = self._status.of(task)
        health, cold_cost = self._ledger.health(task.id, route), None
        if turn := self._ledger.store.last_turn(task.id, task.root_thread_id):
            entry = turn.entry
            rates = self._ledger.tariff(route, self._clock()).at(entry.prompt_tokens)
            cold_cost = rates.rewriting(entry.tokens, entry.long_ttl)
        return SessionCache(
            following=following,
            task_id=task.id,
            warm_until=health.warm_until,
            cold_cost=cold_cost,
            last_miss=health.last_miss,
            stale_files=[item.name for change in freshness.changes for item in change.items],
        )
