"""What becomes of an open request: acknowledged, answered, retried, recovered or given up."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import random

import orjson
from attrs import define, evolve, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.clients import Client
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.runs import Runs
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.app.threads.writer import ThreadWriter, Writers, busy
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.request import Failure, Reply
from promptfreeze.core.retry import retry_delay
from promptfreeze.core.threads.records import Note, OpenRequest, Recovery, Sent, ThreadRecord
from promptfreeze.providers.decode.decoder import Decoder, read_error, read_response
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.requests import RequestCommand, Settlement, SettleRequestParams
from promptfreeze_protocol.models.threads import Message, MessageStatus, Origin, ThreadCommand
from promptfreeze_protocol.models.usage import Attempt

# A longer wait means that the host is gone, or that the clock jumped.
_LONGEST_ANSWER_SECONDS = 3_600
_GIVEN_UP = Failure("permanent", Reason.CONNECTION_FAILED, "The answer was given up.")


@define
class Outcomes:
    """The synchronous methods need the caller's transaction."""

    _clock: Callable[[], float]
    _db: Database
    _threads: ThreadStore
    _ledger: Ledger
    _routes: RouteBook
    _runs: Runs
    _publisher: Publisher
    _writers: Writers
    _hosts: dict[str, tuple[Client, float]] = field(init=False, factory=dict)
    """By thread: the host that is receiving its answer, and since when."""

    @property
    def awaits_host(self) -> bool:
        now = self._clock()
        return any(
            abs(now - since) < _LONGEST_ANSWER_SECONDS and self._threads.find(thread_id)
            for thread_id, (_, since) in self._hosts.items()
        )

    async def take_over(self, params: ThreadCommand) -> None:
        """A call that needs its thread idle first fails an answer whose host has gone.

        Until then, a host that only lost its connection can still settle it.
        """
        if self._is_orphaned(params.thread_id):
            await self._ledger.ready()
        if self._is_orphaned(params.thread_id):
            with self._db.transaction():
                self.give_up(params.thread_id, "failed")

    async def acknowledge_request(self, call: Call, params: RequestCommand) -> Empty:
        thread = self._thread_of(params)
        with self._db.transaction():
            self.acknowledge(thread.id)
        self._hosts = {key: host for key, host in self._hosts.items() if self._threads.find(key)}
        self._hosts[thread.id] = call.client, self._clock()
        return Empty()

    async def abandon_request(self, call: Call, params: RequestCommand) -> Empty:
        thread = self._thread_of(params)
        return call.commit(thread.task_id, lambda: self.give_up(thread.id, "failed"))

    async def stop(self, call: Call, params: ThreadCommand) -> Empty:
        task_id = self._threads.get(params.thread_id).task_id
        while params.thread_id in self._runs:
            await self._runs.stop(params.thread_id)
        return call.commit(task_id, lambda: self.give_up(params.thread_id, "stopped"))

    async def settle_request(self, call: Call, params: SettleRequestParams) -> Settlement:
        thread = self._thread_of(params)
        api, began = _request(thread).spec.route.api, False
        if params.sse is not None:
            decoder = Decoder(api)
            decoder.feed(params.sse.encode())
            reply, began = decoder.reply(), decoder.has_content
        elif params.response is not None:
            reply = read_response(api, params.response)
        elif error := params.error:
            headers = {k: ", ".join(v) if isinstance(v, list) else str(v) for k, v in error.headers.items()}
            body = orjson.dumps(error.body) if isinstance(error.body, list) else error.body
            reply = Reply(failure=read_error(api, error.status, headers, body, self._clock()))
        else:
            reply = Reply()
        with self._db.transaction():
            settlement, _ = self.settle(thread.id, reply, began, params.stopped)
            # The provider's words may quote the host's key.
            call.remember(thread.task_id, settlement.model_copy(update={"detail": None}))
        return settlement

    def fail_interrupted(self) -> None:
        """At start-up: an answer that a crash cut short has failed. An unanswered request stays open."""
        for thread in self._threads.with_requests():
            if _request(thread).acknowledged:
                with suppress(Refusal), self._db.transaction():
                    self.give_up(thread.id, "failed")

    def acknowledge(self, thread_id: str) -> None:
        writer = self._writers.of(self._threads.get(thread_id))
        request = _request(writer.thread)
        if request.acknowledged:
            return
        if request.purpose == "turn":
            writer.append(Message(id=request.message_id, role="assistant", parts=[], status="generating"))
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
        message = _answer(_request(writer.thread), Reply(), "stopped", None)
        self._conclude(writer, message, None)
        return message

    def settle(
        self,
        thread_id: str,
        reply: Reply,
        began: bool,
        stopped: bool,
        first_content_at: float | None = None,
        by_host: bool = True,
    ) -> tuple[Settlement, SentRequest]:
        """`began`: content has arrived, so the request must not be sent again."""
        writer = self._writers.of(self._threads.get(thread_id))
        request, failure = _request(writer.thread), None if stopped else reply.failure
        began = began or request.acknowledged or bool(reply.parts)
        status: MessageStatus = "stopped" if stopped else "failed" if failure else "completed"
        sent_request = _sent_request(
            writer.thread, reply, status, first_content_at or request.acknowledged_at
        )
        attempt = self._ledger.record(evolve(sent_request, sent_by_host=by_host))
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
            _request(writer.thread),
            partial(Settlement, reason=failure.reason, detail=failure.detail),
        )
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
        if failure.kind in ("transient", "permanent") or failure.kind in writer.thread.recoveries:
            return None
        if failure.kind != "cache_field":
            repair: Recovery = "history_repair" if failure.kind == "tool_pairing" else "reasoning_dropped"
            writer.note(Note(repair))
            writer.name_break(repair)
        writer.thread = evolve(
            writer.thread, request=None, recoveries=(*writer.thread.recoveries, failure.kind)
        )
        writer.save()
        return told(action="reprepare")

    def _conclude(self, writer: ThreadWriter, message: Message, sent: Sent | None) -> None:
        request = _request(writer.thread)
        if request.purpose == "turn":
            if request.acknowledged:
                writer.take_back_head()
            writer.append(message, sent=sent)
        self._close(writer)

    def _close(self, writer: ThreadWriter) -> None:
        writer.thread = evolve(writer.thread, request=None, recoveries=())
        writer.save()
        self._db.after_commit(partial(self._forget_host, writer.thread.id))

    def _forget_host(self, thread_id: str) -> None:
        self._hosts.pop(thread_id, None)

    def _is_orphaned(self, thread_id: str) -> bool:
        return thread_id in self._hosts and not self._hosts[thread_id][0].is_connected

    def _thread_of(self, params: RequestCommand) -> ThreadRecord:
        thread = self._threads.find(params.request_id.partition(".")[0])
        if thread is None or thread.request is None or thread.request.id != params.request_id:
            raise Refusal(
                Reason.UNKNOWN_REQUEST,
                f"Request {params.request_id!r} was settled, abandoned or discarded, or never existed. "
                "Prepare again.",
            )
        if thread.id in self._runs:
            raise busy(thread)
        return thread


def _sent_request(
    thread: ThreadRecord, reply: Reply, status: MessageStatus, began_at: float | None
) -> SentRequest:
    request = _request(thread)
    assert status != "generating"
    return SentRequest(
        attempt_id=f"{request.id}.{request.tries}",
        task_id=thread.task_id,
        started_at=request.started_at,
        route=request.spec.route,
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
    )


def _waited_ms(started_at: float, began_at: float | None) -> float | None:
    if began_at is None or abs(began_at - started_at) > _LONGEST_ANSWER_SECONDS:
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
        usage=reply.usage,
        cost=attempt.cost if attempt else None,
        origin=Origin(api=route.api, model=route.model),
    )


def _request(thread: ThreadRecord) -> OpenRequest:
    assert thread.request is not None
    return thread.request
