"""`generate`: prepare, send and settle, until there is an answer or a reason why not."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from attrs import define, field

from promptfreeze.adapters.http import Sender, key_failure
from promptfreeze.adapters.network import Network
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.calls import Call
from promptfreeze.app.config import UserConfig
from promptfreeze.app.request_states import RequestStates, Stopped
from promptfreeze.app.tasks.snapshots import Snapshots
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.request import Reply
from promptfreeze.core.routes import Route
from promptfreeze.core.threads.records import OpenRequest, ThreadRecord
from promptfreeze.providers.catalog.routes import origin
from promptfreeze.providers.compile.compiler import Compiled
from promptfreeze.providers.decode.decoder import Decoder
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import PROGRESS
from promptfreeze_protocol.models.observed import ObservedAnswer
from promptfreeze_protocol.models.requests import GenerateEvent, GenerateParams, Settlement
from promptfreeze_protocol.models.threads import Message

from .outcome import Outcomes
from .prepare import Requests


@define
class _Run:
    """One call of `generate`, and its current try."""

    call: Call
    params: GenerateParams
    task_id: str
    request: OpenRequest
    compiled: Compiled
    decoder: Decoder | None = None
    """None between two tries."""
    first_content_at: float | None = None
    last_events: list[GenerateEvent] = field(factory=list)
    """Those of the answer's last piece, held until the answer is stored."""
    text: list[str] = field(factory=list)

    def emit(self, *events: GenerateEvent) -> None:
        self.text += [event.text for event in events if event.type == "text" and event.text]
        token = self.params.partial_result_token
        for event in events if token is not None else ():
            self.call.client.notify(PROGRESS, {"token": token, "value": event.to_wire()})


@define
class Generation:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _sender: Sender
    _config: UserConfig
    _keep_warm: CacheWarmer
    _states: RequestStates
    _snapshots: Snapshots
    _requests: Requests
    _outcomes: Outcomes

    async def generate(self, call: Call, params: GenerateParams) -> Message:
        task_id = self._requests.thread(params.thread_id).task_id
        request, compiled = await self._requests.open(call.client, params, partial(self._admit, params))
        run = _Run(call, params, task_id, request, compiled)
        call.step_aside()
        try:
            async with self._states.sending(task_id, params.thread_id, run.text):
                run.emit(GenerateEvent(type="started", request_id=request.id, message_id=request.message_id))
                while True:
                    settlement = self._settle(run, await self._send(run))
                    if settlement.action == "done" and settlement.message:
                        return settlement.message
                    if settlement.action in ("fail", "compact"):
                        raise _failure(settlement)
                    if settlement.action == "reprepare":
                        self._open_again(run)
                    await _wait_to_retry(run, settlement)
        except Stopped:
            return self._settle_as_stopped(run)
        except asyncio.CancelledError:
            with suppress(Refusal):
                self._settle_as_stopped(run)
            raise
        except Refusal as refusal:
            if refusal.reason != Reason.STORAGE_FAILED:
                raise
            message = (
                f"The request was sent, but its outcome could not be kept. {refusal.message} "
                "Then call generate again, or stop."
            )
            raise Refusal(refusal.reason, message, sent=True) from refusal

    def _admit(self, params: GenerateParams) -> ThreadRecord:
        thread = self._states.require(self._requests.thread(params.thread_id), "generate")
        route = self._requests.route(self._tasks.get(thread.task_id))
        if failure := key_failure(route, params.api_key):
            raise Refusal(failure.reason, failure.detail)
        # The key is for the task's route of today, and must not follow an older request elsewhere.
        if thread.request and _origin(thread.request.spec.route) != _origin(route):
            with self._db.transaction():
                self._outcomes.give_up(thread.id, "failed")
        return self._requests.thread(thread.id)

    async def _send(self, run: _Run) -> Reply:
        route = run.request.spec.route
        run.decoder = decoder = Decoder(route.api)

        def on_events(events: list[GenerateEvent], finished: bool) -> None:
            is_first = run.first_content_at is None and (bool(events) or decoder.has_content)
            if is_first:
                run.first_content_at = self._clock()
            # Content is shown only once the store says that it came.
            if finished:
                run.last_events = events
                return
            if is_first:
                with self._db.transaction():
                    self._outcomes.acknowledge(run.params.thread_id)
            run.emit(*events)

        return await self._sender.send(
            route,
            run.compiled.url,
            run.compiled.headers,
            run.compiled.body,
            key=run.params.api_key,
            network=run.call.client.network,
            stall_seconds=self._config.current.stall_seconds,
            on_events=on_events,
            decoder=decoder,
        )

    def _settle(self, run: _Run, reply: Reply, stopped: bool = False) -> Settlement:
        began_at, can_ping = run.first_content_at, run.compiled.ping_fields() is not None
        with self._db.transaction():
            settlement, sent = self._outcomes.settle(
                run.params.thread_id, reply, began_at is not None, stopped, began_at, "generate", can_ping
            )
            if settlement.action == "done" and settlement.message:
                run.call.remember(run.task_id, settlement.message)
        run.emit(*run.last_events)
        run.decoder, run.last_events = None, []
        if sent.outcome == "completed" and sent.purpose == "turn":
            ping = partial(
                self._ping, run.request.spec.route, run.compiled, run.params.api_key, run.call.client.network
            )
            self._keep_warm.arm(sent, run.call.client, ping, self._snapshots.still_reads)
        return settlement

    def _open_again(self, run: _Run) -> None:
        """A recovery's new request takes the task's route of now, which the key may not be for."""
        if _origin(self._requests.route(self._tasks.get(run.task_id))) != _origin(run.request.spec.route):
            message = (
                "The task's route changed during the request. Call generate again, with that route's key."
            )
            raise Refusal(Reason.MISSING_KEY, message)
        run.request, run.compiled = self._requests.open_again(run.params)

    def _settle_as_stopped(self, run: _Run) -> Message:
        if run.decoder is None:
            return run.call.commit(run.task_id, lambda: self._outcomes.stop_unsent(run.params.thread_id))
        # These would announce calls, which a stopped answer does not keep.
        run.last_events = [event for event in run.last_events if event.type != "toolCall"]
        message = self._settle(run, run.decoder.reply(), stopped=True).message
        assert message is not None
        return message

    async def _ping(
        self, route: Route, compiled: Compiled, key: str | None, network: Network, ping_id: str
    ) -> ObservedAnswer | None:
        if (body := compiled.ping_body()) is None:
            return None
        started_at, stall_seconds = self._clock(), self._config.current.stall_seconds
        reply = await self._sender.send(
            route, compiled.url, compiled.headers, body, key=key, network=network, stall_seconds=stall_seconds
        )
        return ObservedAnswer(
            started_at=started_at,
            outcome="failed" if reply.failure and not reply.usage else "completed",
            usage=reply.usage,
            raw_usage=reply.raw_usage,
            response=short_hash(reply.response_id) if reply.response_id else None,
            rejected=bool(reply.failure and reply.failure.rejected),
        )


async def _wait_to_retry(run: _Run, settlement: Settlement) -> None:
    wait_ms = settlement.retry_after_ms or 0
    run.emit(
        GenerateEvent(
            type="retrying",
            request_id=run.request.id,
            message_id=run.request.message_id,
            reason=settlement.reason,
            retry_after_ms=wait_ms,
        )
    )
    await asyncio.sleep(wait_ms / 1000)


def _failure(settlement: Settlement) -> Refusal:
    failed = {"messageId": settlement.message.id} if settlement.message else {}
    return Refusal(settlement.reason or Reason.PROVIDER_ERROR, settlement.detail or "", **failed)


def _origin(route: Route) -> object:
    return route.base_url and origin(route.base_url)
