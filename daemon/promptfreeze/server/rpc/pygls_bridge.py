"""One connection's pygls server. Every use of pygls's private API is in this module."""

import asyncio
import functools
import logging
import os
from concurrent.futures import Future
from typing import Any, cast

from attrs import frozen
from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, default_converter

from promptfreeze_protocol import PROTOCOL_VERSION, VERSION
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import METHODS, Method, Methods
from promptfreeze_protocol.models.base import JsonObject, Model, Params

from .peer import Peer

log = logging.getLogger(__name__)
_CANCEL_SECONDS = 5
# pygls logs whole messages, and pydantic's errors with their input.
logging.getLogger("pygls").setLevel(logging.CRITICAL + 1)


@functools.cache
def _shared_converter() -> Converter:
    """A converter generates code for each type that it meets, which is slow the first time."""
    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    converter.register_unstructure_hook(Model, Model.to_wire)
    return converter


@frozen(eq=False)
class _Call:
    """Also its key in pygls's table of running requests, since a client may use one id for two."""

    request_id: int | str
    name: str
    params: Params


class _Protocol(LanguageServerProtocol):
    peer: Peer

    def _send_data(self, data: Any) -> None:
        self.peer.send(self._converter.unstructure(data))

    def _send_handler_result(self, future: Future[Any], *, msg_id: int | str) -> None:
        self._request_futures.pop(msg_id, None)
        msg_id = _request_id(msg_id)
        if future.cancelled():
            self.peer.fail(msg_id, asyncio.CancelledError())
            return
        try:
            result = future.result()
            wire = self._converter.unstructure(result)
        except JsonRpcException as error:
            self.peer.fail(msg_id, _as_refusal(error))
        except Exception as error:
            self.peer.fail(msg_id, error)
        else:
            self.peer.answer(
                msg_id, _with_versions(wire) if isinstance(result, types.InitializeResult) else wire
            )

    def _check_handler_result(self, future: Future[Any]) -> None:
        if not future.cancelled() and (error := future.exception()):
            log.warning("A notification's handler failed", exc_info=error)


class Lsp(LanguageServer):
    def __init__(self, peer: Peer, session: Methods) -> None:
        # Only saved files reach a prompt, so editors need not send what is typed.
        sync = types.TextDocumentSyncKind.None_
        super().__init__(
            "promptfreeze", VERSION, sync, protocol_cls=_Protocol, converter_factory=_shared_converter
        )
        cast(_Protocol, self.protocol).peer = peer

        async def run(call: _Call) -> Model:
            result: Model = await session.call(METHODS[call.name], call.params)
            return result

        # `feature` inspects each handler, which would add milliseconds to every connection.
        self.protocol.fm.features.update(dict.fromkeys(METHODS, run))

    def handles(self, method: str) -> bool:
        return method in self.protocol.fm.features or method in self.protocol.fm.builtin_features

    def receive(self, message: JsonObject) -> None:
        """Raises a refusal if the message does not have the shape that LSP gives it."""
        try:
            typed = self.protocol.structure_message(message)
        except JsonRpcException:
            method = message.get("method", "its request")
            raise Refusal(
                Reason.INVALID_PARAMS, f"The params are not what LSP specifies for {method}."
            ) from None
        self.protocol.handle_message(typed)
        # pygls keeps the future of every notification that it has handled.
        futures = self.protocol._request_futures
        for key in [key for key, future in futures.items() if future.done()]:
            del futures[key]

    def call(self, request_id: int | str, method: Method[..., Any], params: Params) -> None:
        """Start one of our methods. pygls would turn its params into named tuples, so they come parsed."""
        call: Any = _Call(request_id, method.name, params)
        self.protocol._handle_request(call, method.name, call)

    def cancel(self, request_id: int | str) -> None:
        """Unlike pygls's own, it keeps a call in the table until that has cleaned up."""
        for key, future in list(self.protocol._request_futures.items()):
            if _request_id(key) == request_id:
                _cancel_once(future)

    async def cancel_all(self) -> None:
        """A `stopDaemon` takes effect even if its client leaves at once."""
        futures: dict[Any, Any] = self.protocol._request_futures.copy()
        for key, future in futures.items():
            if not (isinstance(key, _Call) and key.name == Methods.stop_daemon.name):
                _cancel_once(future)
        if calls := [future for future in futures.values() if isinstance(future, asyncio.Task)]:
            await asyncio.wait(calls, timeout=_CANCEL_SECONDS)

    def report_server_error(self, error: Exception, source: object) -> None:
        """pygls would show the user a popup."""
        log.warning("An LSP message failed", exc_info=error)


def _request_id(key: _Call | int | str) -> int | str:
    return key.request_id if isinstance(key, _Call) else key


def _cancel_once(future: Future[Any] | asyncio.Future[Any]) -> None:
    """A second cancellation would interrupt the clean-up after the first."""
    if not (isinstance(future, asyncio.Task) and future.cancelling()):
        future.cancel()


def _as_refusal(error: JsonRpcException) -> Exception:
    if isinstance(error.data, dict) and "reason" in error.data:
        return Refusal(message=error.message, **error.data)
    if isinstance(error, JsonRpcInvalidParams):
        return Refusal(Reason.INVALID_PARAMS, "The command or its arguments are not known.")
    return error


def _with_versions(result: JsonObject) -> JsonObject:
    version = {"protocolVersion": PROTOCOL_VERSION}
    result["capabilities"]["experimental"] = {"promptfreeze": version | {"pid": os.getpid()}}
    return result | version
