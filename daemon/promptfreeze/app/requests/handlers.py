"""The calls of a host that sends its requests itself, and `stop`."""

from collections.abc import Callable

import orjson
from attrs import define

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.calls import Call
from promptfreeze.app.request_states import RequestStates
from promptfreeze.core.request import Reply
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze.providers.decode.decoder import Decoder, read_error, read_response
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Empty
from promptfreeze_protocol.models.requests import (
    PreparedRequest,
    PrepareRequestParams,
    RequestCommand,
    Settlement,
    SettleRequestParams,
)
from promptfreeze_protocol.models.threads import ThreadCommand

from .outcome import Outcomes, request_of
from .prepare import Requests


@define
class RequestHandlers:
    _clock: Callable[[], float]
    _db: Database
    _threads: ThreadStore
    _states: RequestStates
    _requests: Requests
    _outcomes: Outcomes

    async def prepare(self, call: Call, params: PrepareRequestParams) -> PreparedRequest:
        def admit() -> ThreadRecord:
            return self._states.require(self._requests.thread(params.thread_id), "prepare")

        request, compiled = await self._requests.open(call.client, params, admit)
        return PreparedRequest(
            request_id=request.id,
            url=compiled.url,
            headers=compiled.headers,
            body=compiled.body.decode(),
            manifest=compiled.manifest.model_copy(update={"breaks": list(request.shape.breaks)}),
        )

    async def acknowledge(self, call: Call, params: RequestCommand) -> Empty:
        thread = self._thread_of(params)
        with self._db.transaction():
            self._outcomes.acknowledge(thread.id)
        self._states.begin_receiving(thread.id, call.client)
        return Empty()

    async def abandon(self, call: Call, params: RequestCommand) -> Empty:
        thread = self._thread_of(params)
        return call.commit(thread.task_id, lambda: self._outcomes.give_up(thread.id, "failed"))

    async def stop(self, call: Call, params: ThreadCommand) -> Empty:
        task_id = self._threads.get(params.thread_id).task_id
        await self._states.stop(params.thread_id)
        return call.commit(task_id, lambda: self._outcomes.give_up(params.thread_id, "stopped"))

    async def settle(self, call: Call, params: SettleRequestParams) -> Settlement:
        thread = self._thread_of(params)
        api, began = request_of(thread).spec.route.api, False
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
            settlement, _ = self._outcomes.settle(thread.id, reply, began, params.stopped)
            # The provider's words may quote the host's key.
            call.remember(thread.task_id, settlement.model_copy(update={"detail": None}))
        return settlement

    def _thread_of(self, params: RequestCommand) -> ThreadRecord:
        thread = self._threads.find(params.request_id.partition(".")[0])
        if thread is None or thread.request is None or thread.request.id != params.request_id:
            raise Refusal(
                Reason.UNKNOWN_REQUEST,
                f"Request {params.request_id!r} was settled, abandoned or discarded, or never existed. "
                "Prepare again.",
            )
        return self._states.require(thread, "settle")
