"""`generate`: prepare, send and settle, until there is an answer or a reason why not."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from attrs import evolve

from promptfreeze.adapters.http import key_failure
from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State, new_id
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


class Generation:
    def __init__(self, state: State, requests: Requests, settlements: Outcomes) -> None:
        self._state = state
        self._requests = requests
        self._settlements = settlements
        self._unsettled: set[str] = set()
        """Requests whose answer came, but could not be stored."""

    async def generate(self, call: Call, params: GenerateParams) -> Message:
        state = self._state
        await state.ledger.ready()
        self._clear_the_way(params)
        await self._requests.load(call, params)
        # Another client may have used the thread meanwhile.
        task_id = self._clear_the_way(params)
        run = _Run(state, self._requests, self._settlements, call, params, task_id)
        call.step_aside()
        try:
            async with state.runs.running(task_id, params.thread_id):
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
            thread = state.threads.find(params.thread_id)
            if thread and thread.request and thread.request.acknowledged:
                self._unsettled.add(thread.request.id)

    def _clear_the_way(self, params: GenerateParams) -> str:
        state = self._state
        thread = state.threads.get(params.thread_id)
        task, request = state.open_task(thread.task_id), thread.request
        if thread.id in state.runs:
            raise busy(thread)
        route = self._requests.route(task)
        if failure := key_failure(route, params.api_key):
            raise Refusal(failure.reason, failure.detail)
        # The key is for the task's route of today, and must not follow an older request elsewhere.
        is_misdirected = (
            request and not request.acknowledged and _origin(request.spec.route) != _origin(route)
        )
        if request and (is_misdirected or request.id in self._unsettled):
            with state.db.transaction():
                self._settlements.give_up(thread.id, "failed")
            self._unsettled.discard(request.id)
        return task.id


class _Run:
    """One call of `generate`."""

    def __init__(
        self,
        state: State,
        requests: Requests,
        settlements: Outcomes,
        call: Call,
        params: GenerateParams,
        task_id: str,
    ) -> None:
        self._state = state
        self._requests = requests
        self._settlements = settlements
        self._call = call
        self._params = params
        self._task_id = task_id
        self._frozen = requests.freeze(params)
        self._decoder: Decoder | None = None
        self._first_content_at: float | None = None
        self._last_events: list[GenerateEvent] = []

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
            return self._call.commit(self._task_id, lambda: self._settlements.stop_unsent(thread_id))
        # These would announce calls, which a stopped answer does not keep.
        self._last_events = [event for event in self._last_events if event.type != "toolCall"]
        message = self._settle(self._decoder.reply(), stopped=True).message
        assert message is not None
        return message

    async def _send(self) -> Reply:
        compiled, route = self._frozen.compiled, self._frozen.request.spec.route
        self._decoder = Decoder(route.api)
        return await self._state.sender.send(
            route,
            compiled.url,
            compiled.headers,
            compiled.body,
            key=self._params.api_key,
            stall_seconds=self._state.config.current.stall_seconds,
            on_events=self._on_events,
            decoder=self._decoder,
        )

    def _on_events(self, events: list[GenerateEvent], finished: bool) -> None:
        is_first = self._first_content_at is None and bool(
            events or (self._decoder and self._decoder.has_content)
        )
        if is_first:
            self._first_content_at = self._state.clock()
        # Content is shown only once the store says that it came. The settlement says so for the last piece.
        if finished:
            self._last_events = events
            return
        if is_first:
            with self._state.db.transaction():
                self._settlements.acknowledge(self._params.thread_id)
        self._emit(*events)

    def _settle(self, reply: Reply, stopped: bool) -> Settlement:
        state, thread_id = self._state, self._params.thread_id
        with state.db.transaction():
            began_at = self._first_content_at
            settlement, sending = self._settlements.settle(
                thread_id, reply, began_at is not None, stopped, began_at, by_host=False
            )
            if settlement.action == "done" and settlement.message:
                self._call.remember(self._task_id, settlement.message)
        self._emit(*self._last_events)
        self._decoder, self._last_events = None, []
        if sending.outcome == "completed" and sending.purpose == "turn":
            self._call.session.pinged_threads.add(thread_id)
            state.keep_warm.arm(sending, _pinger(state, self._frozen, sending, self._params.api_key))
        return settlement

    def _freeze_again(self) -> None:
        """A recovery's new request takes the task's route of now, which the key may not be for."""
        state = self._state
        if _origin(self._requests.route(state.tasks.get(self._task_id))) != _origin(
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
            self._call.session.notify(PROGRESS, {"token": token, "value": event.to_wire()})


def _pinger(
    state: State, frozen: Frozen, turn: SentRequest, key: str | None
) -> Callable[[], Awaitable[SentRequest | None]]:
    async def ping() -> SentRequest | None:
        compiled, request = frozen.compiled, frozen.request
        if (body := compiled.ping_body()) is None:
            return None
        started_at, stall_seconds = state.clock(), state.config.current.stall_seconds
        reply = await state.sender.send(
            request.spec.route, compiled.url, compiled.headers, body, key=key, stall_seconds=stall_seconds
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

    return ping


def _origin(route: Route) -> object:
    return route.base_url and origin(route.base_url)
