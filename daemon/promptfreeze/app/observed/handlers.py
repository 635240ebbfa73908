"""Turns what a gateway saw into observed tasks, with their health, explanations and cost."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

from attrs import define, evolve, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.clients import ConnectedClient
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.app.uris import workspace_root
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.cache.duplicates import Identity
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.hashing import digest
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.observed import matching, shapes
from promptfreeze.core.observed.matching import Conversation
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze.core.transcripts import OVER_AFTER_SECONDS
from promptfreeze.providers.compile.compiler import eligibility_of
from promptfreeze_protocol.methods import PING_REQUESTED
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.observed import (
    EndedSessions,
    EndSessionsParams,
    Observed,
    ObservedAnswer,
    ObserveRequestParams,
    PingRequested,
    SettlePingParams,
)
from promptfreeze_protocol.models.usage import Attempt, Purpose

from .frozen import FrozenPrompts
from .routes import observed_route
from .status import ObservedStatus
from .tasks import ObservedTasks

# A gateway gives up on a ping sooner than this.
_PING_SECONDS = 180


@define
class ObservedHandlers:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _conversations: ConversationStore
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _workspaces: Workspaces
    _keep_warm: CacheWarmer
    _publisher: Publisher
    _status: ObservedStatus
    _observed: ObservedTasks
    _frozen: FrozenPrompts
    _pings: dict[str, asyncio.Future[ObservedAnswer | None]] = field(init=False, factory=dict)

    async def observe(self, call: Call, seen: ObserveRequestParams) -> Observed:
        root = workspace_root(seen.workspace)
        route = observed_route(self._routes, self._config.current, seen.api, seen.base_url, seen.model)
        # The agent may have read an edit that no watcher has reported.
        await self._workspaces.get(root).check(DEFAULT_CONVENTIONS)
        answer = seen.answer
        identity = Identity(seen.attempt_id, "gateway", answer.started_at, answer.response, answer.usage)
        if earlier := self._ledger.recorded(identity):
            return Observed(task_id=earlier.task_id, attempt=earlier)
        with self._db.transaction():
            conversation, purpose = self._place(root, seen, identity)
            sent_request, attempt = self._record(conversation, seen, purpose, route)
            self._status.note(conversation.task_id, seen, is_turn=purpose == "turn")
        may_ping = self._arm_pings(call.client, sent_request)
        return Observed(task_id=conversation.task_id, attempt=attempt, may_ping=may_ping)

    async def end_sessions(self, call: Call, params: EndSessionsParams) -> EndedSessions:
        with self._db.transaction():
            for task_id in params.task_ids:
                self._status.end(task_id)
                self._keep_warm.disarm_task(task_id)
                self._publisher.announce(task_id)
        tasks = filter(None, map(self._tasks.readable, params.task_ids))
        empty = (
            each.id for each in tasks if each.kind == "observed" and not self._ledger.cost(each.id).attempts
        )
        return EndedSessions(empty_task_ids=list(empty))

    async def settle_ping(self, call: Call, params: SettlePingParams) -> Empty:
        if (waiting := self._pings.get(params.ping_id)) and not waiting.done():
            waiting.set_result(params.answer)
        return Empty()

    def _place(
        self, root: str, seen: ObserveRequestParams, request: Identity
    ) -> tuple[Conversation, Purpose]:
        """The conversation that the request belongs to, which may be new, and its part in it."""
        identity = seen.speaker
        parent: Conversation | None = None
        if identity.conversation:
            found = self._conversations.find(identity.conversation)
            if identity.parent and not found:
                parent = self._parent(root, seen, identity.parent)
        elif not (found := matching.continued(known := self._conversations.without_key(root), seen.prompt)):
            twin = self._ledger.store.twin(request)
            found = self._conversations.sharing(twin.attempt_id) if twin else None
            parent = None if found else matching.served(known, seen)
            if parent and not seen.prompt.tool_count:
                return parent, seen.purpose or "side"
        found = found or self._start(root, seen, parent)
        purpose, task = matching.purpose_of(found, seen), self._tasks.get(found.task_id)
        is_elsewhere = purpose == "turn" and task.workspace != root
        if is_elsewhere and not self._ledger.store.last_turn(task.id, task.root_thread_id):
            # A request for a title came first, and named no project.
            self._observed.move(task, root)
        return found, purpose

    def _parent(self, root: str, seen: ObserveRequestParams, key: str) -> Conversation:
        """A subagent may have its answer while the one that started it is still streaming."""
        if known := self._conversations.find(key):
            return known
        parent = self._start(root, seen, None)
        self._conversations.put(parent, key)
        self._publisher.announce(parent.task_id)
        return parent

    def _start(self, root: str, seen: ObserveRequestParams, parent: Conversation | None) -> Conversation:
        parent_id, answer = parent.task_id if parent else None, seen.answer
        task = self._observed.start(root, seen.speaker.agent, parent_id, _kernel_hash(seen), self._clock())
        return Conversation(task.id, seen.api, seen.base_url, seen.model, answer.started_at, bool(parent))

    def _record(
        self, conversation: Conversation, seen: ObserveRequestParams, purpose: Purpose, route: Route
    ) -> tuple[SentRequest, Attempt]:
        task = evolve(self._tasks.get(conversation.task_id), closed=False)
        prompt = matching.whole_prompt(conversation, seen.prompt)
        eligibility = eligibility_of(route.facts, matching.estimated_tokens(prompt), prompt.marked)
        shape = shapes.first_shape(prompt, eligibility, route.facts)
        if conversation.last:
            shape = shapes.within(conversation, shape, prompt, purpose, route.facts)
        elif purpose == "turn" and (logged := self._turn_in_transcript(task, seen)):
            shape = evolve(shape, previous_attempt_id=logged, history_is_known=False)
        else:
            others = self._conversations.used_since(task.workspace, self._clock() - OVER_AFTER_SECONDS)
            shape = shapes.among(others, shape, seen, purpose, route.facts)
        is_frozen = bool(seen.freezing and seen.freezing.id and not seen.freezing.stopped)
        if seen.freezing and seen.freezing.rebuilt and shape.changes:
            shape = evolve(shape, changes=(Cause(kind="rebuilt"),))
        sent_request = SentRequest(
            attempt_id=seen.attempt_id,
            task_id=task.id,
            started_at=seen.answer.started_at,
            route=route,
            source="gateway",
            can_ping=seen.can_ping and route.facts.can_prewarm and not conversation.is_subagent,
            can_choose_ttl=is_frozen and not (seen.speaker.subscription or conversation.is_subagent),
            freezing=seen.freezing,
            has_cache_fields=prompt.marked or bool(prompt.detail and prompt.detail.explicit_only),
            continues=seen.prompt.continues is not None,
            purpose=purpose,
            outcome=seen.answer.outcome,
            thread_id=task.root_thread_id,
            shape=shape,
            usage=seen.answer.usage,
            raw_usage=seen.answer.raw_usage,
            diagnosis=seen.answer.diagnosis,
            first_token_ms=seen.answer.first_token_ms,
            subscription=seen.speaker.subscription,
            agent=seen.speaker.agent,
            response_hash=seen.answer.response,
        )
        if purpose == "turn" and "compaction" in shape.breaks and not conversation.compacted:
            self._ledger.reset_health(task.id)
        attempt = self._ledger.record(sent_request)
        if purpose == "compaction" and sent_request.outcome == "completed":
            self._ledger.reset_health(task.id)
            conversation = evolve(conversation, compacted=True)
        elif purpose == "turn" and self._ledger.store.turn(attempt.id):
            conversation = matching.after_turn(conversation, seen, prompt)
            if task.snapshot.hash != (sent := _kernel_hash(seen)):
                task = evolve(
                    task, snapshot=evolve(task.snapshot, hash=sent, built_at=sent_request.started_at)
                )
        if purpose == "turn":
            task = self._frozen.after_turn(task, seen.freezing, route)
        self._tasks.put(self._frozen.owning(task, seen.freezing), self._clock())
        self._conversations.put(conversation, seen.speaker.conversation)
        self._publisher.announce(task.id)
        return sent_request, attempt

    def _turn_in_transcript(self, task: TaskRecord, seen: ObserveRequestParams) -> str | None:
        """A session may have run without a gateway so far. Its transcript may also have this very request."""
        last_until = partial(self._ledger.store.last_turn, task.id, task.root_thread_id)
        turn, usage = last_until(seen.answer.started_at), seen.answer.usage
        if turn and usage and turn.entry.prompt_tokens == usage.prompt_tokens:
            turn = last_until(math.nextafter(turn.entry.started_at, 0))
        return turn.attempt_id if turn else None

    def _arm_pings(self, client: ConnectedClient, sent_request: SentRequest) -> bool:
        keep_warm, thread_id = self._keep_warm, sent_request.thread_id or sent_request.task_id
        if sent_request.purpose == "side":
            return False
        keep_warm.disarm(thread_id)
        if not (
            sent_request.can_ping and sent_request.purpose == "turn" and sent_request.outcome == "completed"
        ):
            return False
        keep_warm.arm(sent_request, client, partial(self._ping, client, sent_request))
        return self._config.current.keep_warm.pings

    async def _ping(self, client: ConnectedClient, turn: SentRequest, ping_id: str) -> ObservedAnswer | None:
        """Only the gateway has the request and its key."""
        self._pings[ping_id] = asyncio.get_running_loop().create_future()
        client.notify(PING_REQUESTED, PingRequested(ping_id=ping_id, attempt_id=turn.attempt_id).to_wire())
        try:
            return await asyncio.wait_for(self._pings[ping_id], _PING_SECONDS)
        finally:
            del self._pings[ping_id]


def _kernel_hash(seen: ObserveRequestParams) -> str:
    return digest(seen.prompt.tools.hash + seen.prompt.system.hash)
