"""Turns what a gateway saw into observed tasks, with their health, explanations and cost."""

import asyncio
from collections.abc import Callable
from functools import partial
from secrets import token_hex

from attrs import define, evolve, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.keep_warm import KeepWarm
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.clients import Client
from promptfreeze.app.config import UserConfig
from promptfreeze.app.ids import new_id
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
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord
from promptfreeze.core.request import CONTRACT_VERSION
from promptfreeze.core.routes import Route
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze.providers.compile.compiler import eligibility_of
from promptfreeze_protocol.methods import PING_REQUESTED
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.inputs import Inputs, RequestParams, Runtime
from promptfreeze_protocol.models.observed import (
    EndSessionsParams,
    Observed,
    ObservedAnswer,
    ObserveRequestParams,
    PingRequested,
    SettlePingParams,
)
from promptfreeze_protocol.models.usage import Attempt, Purpose

from .routes import observed_route
from .status import OVER_AFTER_SECONDS, ObservedStatus

# A gateway gives up on a ping sooner than this.
_PING_SECONDS = 180


@define
class ObservedHandlers:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _conversations: ConversationStore
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _workspaces: Workspaces
    _keep_warm: KeepWarm
    _publisher: Publisher
    _status: ObservedStatus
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
            conversation, purpose = self._place(root, seen)
            sent_request, attempt = self._record(conversation, seen, purpose, route)
            self._status.note(conversation.task_id, seen, is_turn=purpose == "turn")
        may_ping = self._arm_pings(call.client, sent_request)
        return Observed(task_id=conversation.task_id, attempt=attempt, may_ping=may_ping)

    async def end_sessions(self, call: Call, params: EndSessionsParams) -> Empty:
        with self._db.transaction():
            for task_id in params.task_ids:
                self._status.end(task_id)
                self._publisher.announce(task_id)
        return Empty()

    async def settle_ping(self, call: Call, params: SettlePingParams) -> Empty:
        if (waiting := self._pings.get(params.ping_id)) and not waiting.done():
            waiting.set_result(params.answer)
        return Empty()

    def _place(self, root: str, seen: ObserveRequestParams) -> tuple[Conversation, Purpose]:
        """The conversation that the request belongs to, which may be new, and its part in it."""
        identity = seen.speaker
        known = self._conversations.with_key(root, identity.conversation)
        parent: Conversation | None = None
        if identity.conversation:
            found = next(iter(known), None)
            if identity.parent and not found:
                parent = self._parent(root, seen)
        elif not (found := matching.continued(known, seen.prompt)):
            parent = matching.served(known, seen)
            if parent and not seen.prompt.tool_count:
                return parent, seen.purpose or "side"
        found = found or self._start(root, seen, parent)
        return found, matching.purpose_of(found, seen)

    def _parent(self, root: str, seen: ObserveRequestParams) -> Conversation:
        """A subagent may have its answer while the one that started it is still streaming."""
        key = seen.speaker.parent
        if known := self._conversations.with_key(root, key):
            return known[0]
        parent = self._start(root, seen, None)
        self._conversations.put(parent, key)
        self._publisher.announce(parent.task_id)
        return parent

    def _start(self, root: str, seen: ObserveRequestParams, parent: Conversation | None) -> Conversation:
        now = self._clock()
        self._close_finished(root)
        is_subagent = parent is not None
        task_id, agent = token_hex(6), seen.speaker.agent or "Agent"
        task = TaskRecord(
            id=task_id,
            workspace=root,
            root_thread_id=new_id("thr"),
            created_at=now,
            snapshot=Snapshot(
                _kernel_hash(seen), "task_start", now, CONTRACT_VERSION, {}, {}, Runtime(), RequestParams()
            ),
            inputs=Inputs(conventions=sorted(DEFAULT_CONVENTIONS)),
            kind="observed",
            title=f"{agent} {'subagent' if is_subagent else 'session'} {task_id[:4]}",
            parent_id=parent.task_id if parent else None,
        )
        self._tasks.put(task, now)
        self._threads.put(ThreadRecord(task.root_thread_id, task.id, now))
        return Conversation(task.id, seen.api, seen.base_url, seen.model, seen.answer.started_at, is_subagent)

    def _close_finished(self, root: str) -> None:
        """So that sessions that are long over leave the list. A request reopens one."""
        for task_id, used_at in self._conversations.idle_since(root, self._clock() - OVER_AFTER_SECONDS):
            if (task := self._tasks.readable(task_id)) and self._publisher.try_describe(task):
                self._publisher.published(self._tasks.put(evolve(task, closed=True), used_at))

    def _record(
        self, conversation: Conversation, seen: ObserveRequestParams, purpose: Purpose, route: Route
    ) -> tuple[SentRequest, Attempt]:
        task = evolve(self._tasks.get(conversation.task_id), closed=False)
        prompt = matching.whole_prompt(conversation, seen.prompt)
        eligibility = eligibility_of(route.facts, matching.estimated_tokens(prompt), prompt.marked)
        shape = shapes.first_shape(prompt, eligibility, route.facts)
        if conversation.last:
            shape = shapes.within(conversation, shape, prompt, purpose, route.facts)
        elif purpose == "turn":
            others = self._conversations.used_since(task.workspace, self._clock() - OVER_AFTER_SECONDS)
            shape = shapes.among(others, shape, seen, route.facts)
        sent_request = SentRequest(
            attempt_id=seen.attempt_id,
            task_id=task.id,
            started_at=seen.answer.started_at,
            route=route,
            source="gateway",
            can_ping=seen.can_ping and route.facts.can_prewarm and not conversation.is_subagent,
            can_choose_ttl=False,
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
        self._tasks.put(task, self._clock())
        self._conversations.put(conversation, seen.speaker.conversation)
        self._publisher.announce(task.id)
        return sent_request, attempt

    def _arm_pings(self, client: Client, sent_request: SentRequest) -> bool:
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

    async def _ping(self, client: Client, turn: SentRequest, ping_id: str) -> ObservedAnswer | None:
        """Only the gateway has the request and its key."""
        self._pings[ping_id] = asyncio.get_running_loop().create_future()
        client.notify(PING_REQUESTED, PingRequested(ping_id=ping_id, attempt_id=turn.attempt_id).to_wire())
        try:
            return await asyncio.wait_for(self._pings[ping_id], _PING_SECONDS)
        finally:
            del self._pings[ping_id]


def _kernel_hash(seen: ObserveRequestParams) -> str:
    return digest(seen.prompt.tools.hash + seen.prompt.system.hash)
