"""What becomes of an open request: acknowledged, answered, retried, recovered or given up."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import random

from attrs import define, evolve

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.request_states import LONGEST_ANSWER_SECONDS, RequestStates
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.app.threads.writer import ThreadWriter, Writers
from promptfreeze.core.cache.sent_request import SentRequest, Source
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.request import Failure, Reply, RequestSpec
from promptfreeze.core.retry import retry_delay
from promptfreeze.core.routes import LATE_UPDATES
from promptfreeze.core.threads.records import Note, OpenRequest, Recovery, SentPrefix, ThreadRecord
from promptfreeze.core.threads.request_state import Action
from promptfreeze.providers.settings import shown_params
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.requests import Settlement
from promptfreeze_protocol.models.threads import Message, MessageStatus, Origin, ThreadCommand
from promptfreeze_protocol.models.usage import Attempt

_GIVEN_UP = Failure("permanent", Reason.CONNECTION_FAILED, "The answer was given up.")


@define
class Outcomes:
    """The synchronous methods need the caller's transaction."""

    _clock: Callable[[], float]
    _db: Database
    _threads: ThreadStore
    _ledger: Ledger
    _routes: RouteBook
    _states: RequestStates
    _publisher: Publisher
    _writers: Writers

    def making_way_for(self, action: Action) -> Callable[[ThreadCommand], Awaitable[None]]:
        """For the handler table: fail the thread's answer first, where its state says so."""

        async def make_way(params: ThreadCommand) -> None:
            if self._must_fail(params.thread_id, action):
                await self._ledger.ready()
                if self._must_fail(params.thread_id, action):
                    with self._db.transaction():
                        self.give_up(params.thread_id, "failed")

        return make_way

    def fail_interrupted(self) -> None:
        """At start-up: an answer that a crash cut short has failed. An unanswered request stays open."""
        for thread in self._threads.with_requests():
            if request_of(thread).acknowledged:
                with suppress(Refusal), self._db.transaction():
                    self.give_up(thread.id, "failed")

    def acknowledge(self, thread_id: str) -> None:
        writer = self._writers.of(self._threads.get(thread_id))
        request = request_of(writer.thread)
        if request.acknowledged:
            return
        if request.purpose == "turn":
            writer.append(_answer(request, Reply(), "generating", None))
        request = evolve(request, acknowledged_at=self._clock())
        self._threads.put(evolve(writer.thread, request=request))

    def give_up(self, thread_id: str, status: MessageStatus) -> Empty:
        writer = self._writers.of(self._threads.get(thread_id))
        if (request := writer.thread.request) is None:
            return Empty()
        if request.acknowledged:
            # The model saw it, so it counts as an attempt, although its usage is unknown.
            self.settle(thread_id, Reply(failure=_GIVEN_UP), began=True, stopped=status == "stopped")
        else:
            self._close(writer)
        return Empty()

    def stop_unsent(self, thread_id: str) -> Message:
        """Between two tries there is no attempt to record."""
        writer = self._writers.of(self._threads.get(thread_id))
        message = _answer(request_of(writer.thread), Reply(), "stopped", None)
        self._conclude(writer, message, None)
        return message

    def settle(
        self,
        thread_id: str,
        reply: Reply,
        began: bool,
        stopped: bool,
        first_content_at: float | None = None,
        source: Source = "host",
        can_ping: bool = False,
    ) -> tuple[Settlement, SentRequest]:
        """`began`: content has arrived, so the request must not be sent again."""
        writer = self._writers.of(self._threads.get(thread_id))
        request, failure = request_of(writer.thread), None if stopped else reply.failure
        began = began or request.acknowledged or bool(reply.parts)
        status: MessageStatus = "stopped" if stopped else "failed" if failure else "completed"
        sent_request = _sent_request(
            writer.thread, reply, status, first_content_at or request.acknowledged_at, source, can_ping
        )
        attempt = self._ledger.record(sent_request)
        self._publisher.announce(writer.thread.task_id)
        sent = evolve(
            request.sent, attempt_id=attempt.id, response_id=None if reply.failure else reply.response_id
        )
        if request.purpose == "turn" and (began or reply.usage or status == "completed"):
            writer.thread = evolve(writer.thread, last_sent=sent, breaks=())
        if failure and not began and (recovery := self._recovery(writer, failure)):
            return recovery, sent_request
        message = _answer(request, reply, status, attempt)
        self._conclude(writer, message, None if status == "failed" else sent)
        if failure:
            return Settlement(
                action="fail", message=message, reason=failure.reason, detail=failure.detail
            ), sent_request
        return Settlement(action="done", message=message), sent_request

    def _recovery(self, writer: ThreadWriter, failure: Failure) -> Settlement | None:
        request, told = (
            request_of(writer.thread),
            partial(Settlement, reason=failure.reason, detail=failure.detail),
        )
        if _refuses_late_betas(request.spec, failure):
            failure = evolve(failure, kind="cache_field", field=LATE_UPDATES)
        delay = retry_delay(failure, request.tries + 1, random())
        if delay is not None:
            again = evolve(request, tries=request.tries + 1, started_at=self._clock() + delay)
            self._threads.put(evolve(writer.thread, request=again))
            return told(action="retry", retry_after_ms=round(delay * 1000))
        if failure.kind == "overflow":
            if request.purpose == "compaction":
                return None
            self._close(writer)
            return told(action="compact")
        if failure.kind == "cache_field" and failure.field:
            self._routes.drop_field(request.spec.route, failure.field)
        # An endpoint that refuses several fields names them one at a time.
        recovery = failure.field or failure.kind
        if failure.kind in ("transient", "permanent") or recovery in writer.thread.recoveries:
            return None
        if failure.kind != "cache_field":
            repair: Recovery = "history_repair" if failure.kind == "tool_pairing" else "reasoning_dropped"
            writer.note(Note(repair))
            writer.name_break(repair)
        writer.thread = evolve(writer.thread, request=None, recoveries=(*writer.thread.recoveries, recovery))
        writer.save()
        return told(action="reprepare")

    def _conclude(self, writer: ThreadWriter, message: Message, sent: SentPrefix | None) -> None:
        request = request_of(writer.thread)
        if request.purpose == "turn":
            if request.acknowledged:
                writer.take_back_head()
            writer.append(message, sent=sent)
        self._close(writer)

    def _close(self, writer: ThreadWriter) -> None:
        writer.thread = evolve(writer.thread, request=None, recoveries=())
        writer.save()
        self._db.after_commit(partial(self._states.end_receiving, writer.thread.id))

    def _must_fail(self, thread_id: str, action: Action) -> bool:
        thread = self._threads.find(thread_id)
        return thread is not None and self._states.verdict(thread, action) == "fail_first"


def _refuses_late_betas(spec: RequestSpec, failure: Failure) -> bool:
    """Nobody asked for them, so they must fail no request, in whatever words a proxy refuses them."""
    said = failure.detail.lower()
    names_the_hosts = any(beta.lower() in said for beta in spec.params.betas or ())
    return bool(spec.late_betas) and failure.kind == "permanent" and "beta" in said and not names_the_hosts


def _sent_request(
    thread: ThreadRecord,
    reply: Reply,
    status: MessageStatus,
    began_at: float | None,
    source: Source,
    can_ping: bool,
) -> SentRequest:
    request = request_of(thread)
    assert status != "generating"
    return SentRequest(
        attempt_id=f"{request.id}.{request.tries}",
        task_id=thread.task_id,
        started_at=request.started_at,
        route=request.spec.route,
        source=source,
        can_ping=can_ping,
        can_choose_ttl=True,
        purpose=request.purpose,
        outcome=status,
        thread_id=thread.id,
        request_id=request.id,
        shape=request.shape,
        usage=reply.usage,
        raw_usage=reply.raw_usage,
        diagnosis=reply.diagnosis,
        first_token_ms=_waited_ms(request.started_at, began_at),
        compact_at_tokens=request.compact_at_tokens,
        snapshot_hash=request.snapshot.hash,
        settings=shown_params(request.spec.params),
        response_hash=short_hash(reply.response_id) if reply.response_id else None,
        rejected=bool(reply.failure and reply.failure.rejected),
    )


def _waited_ms(started_at: float, began_at: float | None) -> float | None:
    if began_at is None or abs(began_at - started_at) > LONGEST_ANSWER_SECONDS:
        return None
    return max(0.0, began_at - started_at) * 1000


def _answer(request: OpenRequest, reply: Reply, status: MessageStatus, attempt: Attempt | None) -> Message:
    route, is_whole = request.spec.route, status == "completed"
    assert route.api is not None
    return Message(
        id=request.message_id,
        role="assistant",
        # A host must not run the calls of an answer that was cut short.
        parts=[part for part in reply.parts if is_whole or part.type == "text"],
        status=status,
        stop_reason=reply.stop_reason if is_whole else None,
        usage=attempt.usage if attempt else None,
        cost=attempt.cost if attempt else None,
        origin=Origin(api=route.api, model=route.model),
        created_at=request.started_at,
    )


def request_of(thread: ThreadRecord) -> OpenRequest:
    assert thread.request is not None
    return thread.request
