"""`generate`: prepare, send and settle, until there is an answer or a reason why not."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from attrs import define, evolve, field

from promptfreeze.adapters.http import Sender, key_failure
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.keep_warm import KeepWarm
from promptfreeze.app.calls import Call
from promptfreeze.app.config import UserConfig
from promptfreeze.app.ids import new_id
from promptfreeze.app.runs import Runs
from promptfreeze.app.tasks.access import open_task
from promptfreeze.app.threads.writer import busy
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.request import Reply
from promptfreeze.core.routes import Route
from promptfreeze.core.threads.prefix_check import repeat_of
from promptfreeze.providers.catalog.routes import origin
from promptfreeze.providers.decode.decoder import Decoder
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import PROGRESS
from promptfreeze_protocol.models.requests import GenerateEvent, GenerateParams, Settlement
from promptfreeze_protocol.models.threads import Message

from .outcome import Outcomes
from .prepare import Frozen, Requests


@define
class Generation:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _sender: Sender
    _config: UserConfig
    _keep_warm: KeepWarm
    _runs: Runs
    _requests: Requests
    _outcomes: Outcomes
    _unsettled: set[str] = field(init=False, factory=set)
    """Requests whose answer came, but could not be stored."""

    async def generate(self, call: Call, params: GenerateParams) -> Message:
        self._clear_the_way(params)
        await self._requests.load(call, params)
        # Another client may have used the thread meanwhile.
        task_id = self._clear_the_way(params)
        run = _Run(
            self._clock,
            self._db,
            self._tasks,
            self._sender,
            self._config,
            self._keep_warm,
            self._requests,
            self._outcomes,
            call,
            params,
            task_id,
            self._requests.freeze(params),
        )
        call.step_aside()
        try:
            async with self._runs.running(task_id, params.thread_id):
                return await run.until_settled()
        except TimeoutError:
            return run.stopped()
        except Refusal as refusal:
            if refusal.reason != Reason.STORAGE_FAILED:
                raise
            message = (
                f"The request was sent, but its outcome could not be kept. {refusal.message} "
                "Then call generate again, or stop."
            )
            raise Refusal(refusal.reason, message, sent=True) from refusal
        except asyncio.CancelledError:
            with suppress(Refusal):
                run.stopped()
            raise
        finally:
            thread = self._threads.find(params.thread_id)
            if thread and thread.request and thread.request.acknowledged:
                self._unsettled.add(thread.request.id)

    def _clear_the_way(self, params: GenerateParams) -> str:
        thread = self._threads.get(params.thread_id)
        task, request = open_task(self._tasks, thread.task_id), thread.request
        if thread.id in self._runs:
            raise busy(thread)
        route = self._requests.route(task)
        if failure := key_failure(route, params.api_key):
            raise Refusal(failure.reason, failure.detail)
        # The key is for the task's route of today, and must not follow an older request elsewhere.
        is_misdirected = (
            request and not request.acknowledged and _origin(request.spec.route) != _origin(route)
        )
        if request and (is_misdirected or request.id in self._unsettled):
            with self._db.transaction():
                self._outcomes.give_up(thread.id, "failed")
            self._unsettled.discard(request.id)
        return task.id


@define
class _Run:
    """One call of `generate`."""

    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _sender: Sender
    _config: UserConfig
    _keep_warm: KeepWarm
    _requests: Requests
    _outcomes: Outcomes
    _call: Call
    _params: GenerateParams
    _task_id: str
    _frozen: Frozen
    _decoder: Decoder | None = None
    _first_content_at: float | None = None
    _last_events: list[GenerateEvent] = field(factory=list)

    async def until_settled(self) -> Message:
        request = self._frozen.request
        self._emit(GenerateEvent(type="started", request_id=request.id, message_id=request.message_id))
        while True:
            settlement = self._settle(await self._send(), stopped=False)
            if settlement.action == "done" and settlement.message:
                return settlement.message
            if settlement.action in ("fail", "compact"):
                failed = {"messageId": settlement.message.id} if settlement.message else {}
                raise Refusal(settlement.reason or Reason.PROVIDER_ERROR, settlement.detail or "", **failed)
            if settlement.action == "reprepare":
                self._freeze_again()
            request, wait_ms = self._frozen.request, settlement.retry_after_ms or 0
            self._emit(
                GenerateEvent(
                    type="retrying",
                    request_id=request.id,
                    message_id=request.message_id,
                    reason=settlement.reason,
                    retry_after_ms=wait_ms,
                )
            )
            await asyncio.sleep(wait_ms / 1000)

    def stopped(self) -> Message:
        if self._decoder is None:
            thread_id = self._params.thread_id
            return self._call.commit(self._task_id, lambda: self._outcomes.stop_unsent(thread_id))
        # These would announce calls, which a stopped answer does not keep.
        self._last_events = [event for event in self._last_events if event.type != "toolCall"]
        message = self._settle(self._decoder.reply(), stopped=True).message
        assert message is not None
        return message

    async def _send(self) -> Reply:
        compiled, route = self._frozen.compiled, self._frozen.request.spec.route
        self._decoder = Decoder(route.api)
        return await self._sender.send(
            route,
            compiled.url,
            compiled.headers,
            compiled.body,
            key=self._params.api_key,
            stall_seconds=self._config.current.stall_seconds,
            on_events=self._on_events,
            decoder=self._decoder,
        )

    def _on_events(self, events: list[GenerateEvent], finished: bool) -> None:
        is_first = self._first_content_at is None and bool(
            events or (self._decoder and self._decoder.has_content)
        )
        if is_first:
            self._first_content_at = self._clock()
        # Content is shown only once the store says that it came. The settlement says so for the last piece.
        if finished:
            self._last_events = events
            return
        if is_first:
            with self._db.transaction():
                self._outcomes.acknowledge(self._params.thread_id)
        self._emit(*events)

    def _settle(self, reply: Reply, stopped: bool) -> Settlement:
        thread_id = self._params.thread_id
        with self._db.transaction():
            began_at = self._first_content_at
            settlement, sent_request = self._outcomes.settle(
                thread_id, reply, began_at is not None, stopped, began_at, by_host=False
            )
            if settlement.action == "done" and settlement.message:
                self._call.remember(self._task_id, settlement.message)
        self._emit(*self._last_events)
        self._decoder, self._last_events = None, []
        if sent_request.outcome == "completed" and sent_request.purpose == "turn":
            self._call.client.pinged_threads.add(thread_id)
            self._keep_warm.arm(sent_request, partial(self._ping, self._frozen, sent_request))
        return settlement

    def _freeze_again(self) -> None:
        """A recovery's new request takes the task's route of now, which the key may not be for."""
        if _origin(self._requests.route(self._tasks.get(self._task_id))) != _origin(
            self._frozen.request.spec.route
        ):
            message = (
                "The task's route changed during the request. Call generate again, with that route's key."
            )
            raise Refusal(Reason.MISSING_KEY, message)
        self._frozen = self._requests.freeze(self._params)

    def _emit(self, *events: GenerateEvent) -> None:
        token = self._params.partial_result_token
        for event in events if token is not None else ():
            self._call.client.notify(PROGRESS, {"token": token, "value": event.to_wire()})

    async def _ping(self, frozen: Frozen, turn: SentRequest) -> SentRequest | None:
        compiled, request = frozen.compiled, frozen.request
        if (body := compiled.ping_body()) is None:
            return None
        started_at, stall_seconds = self._clock(), self._config.current.stall_seconds
        reply = await self._sender.send(
            request.spec.route,
            compiled.url,
            compiled.headers,
            body,
            key=self._params.api_key,
            stall_seconds=stall_seconds,
        )
        return evolve(
            turn,
            attempt_id=new_id("att"),
            request_id=None,
            started_at=started_at,
            purpose="ping",
            outcome="failed" if reply.failure and not reply.usage else "completed",
            shape=repeat_of(request.shape, turn.attempt_id),
            usage=reply.usage,
            raw_usage=reply.raw_usage,
            diagnosis=None,
            first_token_ms=None,
        )


def _origin(route: Route) -> object:
    return route.base_url and origin(route.base_url)
