"""Turns what transcripts tell into observed tasks, and hands their requests to the ledger."""

import os

from attrs import define, evolve

from promptfreeze.adapters.store.history import HistoryStore
from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.config import UserConfig
from promptfreeze.app.observed.logged_routes import logged_route, route_of
from promptfreeze.app.observed.tasks import ObservedTasks
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.core.cache.duplicates import Identity
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.hashing import digest
from promptfreeze.core.observed.matching import Conversation
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.routes import Route
from promptfreeze.core.transcripts import LoggedRequest, LoggedSession
from promptfreeze_protocol.models.usage import Attempt

_UNKNOWN_PROMPT = digest("")


@define
class Recorder:
    """Its methods need the caller's transaction."""

    _store: HistoryStore
    _tasks: TaskStore
    _conversations: ConversationStore
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _publisher: Publisher
    _observed: ObservedTasks
    _keep_warm: CacheWarmer

    def record(self, agent: str, session: LoggedSession) -> int:
        """Returns how many of its requests were new."""
        requests = self._unrecorded(session)
        conversation = self._conversations.find(session.key)
        if requests:
            conversation = conversation or self._start(agent, session, requests[0])
        if conversation is None or (task := self._tasks.readable(conversation.task_id)) is None:
            return 0
        if requests:
            conversation = self._add(agent, task, conversation, requests)
        if requests or session.has_ended:
            self._store.state_cost(task.id, session.stated_cost)
        if session.has_ended:
            self._keep_warm.disarm_task(task.id)
        followed = conversation.followed
        if requests or session.has_ended:
            followed = evolve(followed, ended=session.has_ended)
        if session.files is not None and (requests or conversation.last is None):
            followed = evolve(followed, files=tuple(session.files))
        self._conversations.put(evolve(conversation, followed=followed), session.key)
        if not self._tasks.get(task.id).closed:
            self._publisher.announce(task.id)
        return len(requests)

    def close_finished(self) -> None:
        self._observed.close_finished()

    def _unrecorded(self, session: LoggedSession) -> list[LoggedRequest]:
        deleted = self._store.deleted(
            [each for one in session.requests for each in (one.id, one.response) if each]
        )
        deleted_until = self._store.deleted_until(session.key)
        requests = [
            each
            for each in session.requests
            if each.started_at > deleted_until and each.id not in deleted and each.response not in deleted
        ]
        if not self._ledger.store.may_have_twins(list(map(_identity, requests))):
            return requests
        new: dict[object, LoggedRequest] = {}
        for request in requests:
            key = request.response or request.id, request.usage and request.usage.prompt_tokens
            if earlier := self._ledger.recorded(_identity(request)):
                self._complete(earlier, request)
                if earlier.purpose == "turn":
                    self._conversations.give_key(earlier.task_id, session.key)
            elif _output(request) > _output(new.setdefault(key, request)):
                new[key] = new[key]._replace(usage=request.usage)
        return list(new.values())

    def _complete(self, earlier: Attempt, request: LoggedRequest) -> None:
        if request.usage and earlier.outcome == "completed" and _output(request) > _output(earlier):
            route = logged_route(self._routes, self._config.current, request.provider, request.model)
            self._ledger.complete(earlier, request.usage, route)
            self._publisher.announce(earlier.task_id)

    def _start(self, agent: str, session: LoggedSession, first: LoggedRequest) -> Conversation:
        parent = None
        if session.parent and first.started_at > self._store.deleted_until(session.parent):
            # A subagent may have its answer while the one that started it is still streaming.
            parent_session = LoggedSession(session.parent, session.folder, [])
            parent = self._conversations.find(session.parent) or self._start(agent, parent_session, first)
        root = self._tasks.get(parent.task_id).workspace if parent else os.path.realpath(session.folder)
        task = self._observed.start(
            root, agent, parent.task_id if parent else None, _UNKNOWN_PROMPT, first.started_at
        )
        conversation = Conversation(
            task.id,
            "openai-chat",
            "",
            first.model,
            first.started_at,
            bool(session.parent),
            provider=first.provider,
        )
        self._conversations.put(conversation, session.key)
        return conversation

    def _add(
        self, agent: str, task: TaskRecord, conversation: Conversation, requests: list[LoggedRequest]
    ) -> Conversation:
        routes = {
            each: self._route(conversation, *each) for each in {(r.provider, r.model) for r in requests}
        }
        self._ledger.record_all(
            [
                SentRequest(
                    request.id,
                    task.id,
                    request.started_at,
                    routes[request.provider, request.model],
                    source="transcript",
                    can_ping=False,
                    can_choose_ttl=False,
                    purpose=request.purpose,
                    outcome=request.outcome,
                    thread_id=task.root_thread_id,
                    usage=request.usage,
                    diagnosis=request.diagnosis,
                    subscription=request.subscription,
                    agent=agent,
                    response_hash=request.response,
                    follows=request.previous,
                    settings=request.settings,
                    hints=request.hints,
                    logged_provider=request.provider,
                )
                for request in requests
            ]
        )
        last = next((each for each in reversed(requests) if each.purpose == "turn"), None)
        used_at, latest = self._tasks.updated_at(task.id), max(each.started_at for each in requests)
        if latest >= used_at:
            self._tasks.put(evolve(task, closed=self._observed.is_over(latest)), latest)
        if last is None or last.started_at < conversation.seen_at:
            return conversation
        base_url = conversation.base_url if last.model == conversation.model else ""
        return evolve(
            conversation, base_url=base_url, provider=last.provider, model=last.model, seen_at=last.started_at
        )

    def _route(self, conversation: Conversation, provider: str, model: str) -> Route:
        """Where a gateway has served this session, it knows the address."""
        if conversation.base_url and model == conversation.model:
            return route_of(self._routes, self._config.current, conversation)
        return logged_route(self._routes, self._config.current, provider, model)


def _identity(request: LoggedRequest) -> Identity:
    return Identity(request.id, "transcript", request.started_at, request.response, request.usage)


def _output(request: LoggedRequest | Attempt) -> int:
    return (request.usage.output_tokens or 0) if request.usage else 0
