"""One client: its frames, its lifecycle and its workspace folders. pygls runs its calls."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsprotocol import types

from promptfreeze.app.app import App
from promptfreeze.app.background import Pacer
from promptfreeze.server.editor.features import EditorFeatures
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.framing import READ_BYTES, FrameReader
from promptfreeze_protocol.methods import METHODS
from promptfreeze_protocol.models.base import JsonObject, Model
from promptfreeze_protocol.models.daemon import UseNetworkParams
from promptfreeze_protocol.network import USE_NETWORK
from promptfreeze_protocol.validation import parse_params

from .json_frames import decode, find_id
from .peer import Peer, RequestId
from .pygls_bridge import Lsp

log = logging.getLogger(__name__)


class _Folder(Model):
    uri: str
    name: str = ""


class _Initialize(Model):
    """The part of LSP's params that the daemon needs. A client need send no more."""

    workspace_folders: list[_Folder] | None = None
    root_uri: str | None = None
    root_path: str | None = None
    capabilities: JsonObject | None = None
    client_info: JsonObject | None = None
    initialization_options: Any = None

    def folders(self) -> list[_Folder]:
        root = self.root_uri
        if not root and self.root_path and Path(self.root_path).is_absolute():
            root = Path(self.root_path).as_uri()
        return self.workspace_folders or ([_Folder(uri=root)] if root else [])


class Connection:
    def __init__(self, app: App, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._peer = Peer(writer)
        self._session = app.connect(self._notify)
        self._lsp = Lsp(self._peer, self._session)
        self._editor = EditorFeatures(self._lsp, self._session)
        self._initialized = False
        self._shut_down = False
        self._reading = asyncio.create_task(self._read())

    async def serve(self) -> None:
        """Return once the client has left and nothing of it remains."""
        try:
            await asyncio.wait([self._reading])
            await self._lsp.cancel_all()
        finally:
            self._editor.close()
            self._session.close()
            await self._peer.close()

    def hang_up(self) -> None:
        self._reading.cancel()

    async def _read(self) -> None:
        frames = FrameReader()
        try:
            while data := await self._reader.read(READ_BYTES):
                for body in frames.feed(data):
                    await self._receive(body)
                    del body  # It may be huge, and the next frame far off.
                    # Starts the call before the next message is looked at, and gives other clients a turn.
                    await asyncio.sleep(0)
        except Refusal as refusal:
            self._peer.fail(None, refusal)
        except OSError:
            log.debug("A client's connection broke")

    async def _receive(self, body: bytearray) -> None:
        pacer = Pacer()
        try:
            message = decode(body)
        except Refusal as refusal:
            request_id = find_id(body)
            if request_id is not None or refusal.reason == Reason.PARSE_ERROR:
                self._peer.fail(request_id, refusal)
            return
        await pacer.let_others_run()
        request_id = message.get("id") if isinstance(message, dict) else None
        if type(request_id) not in (int, str):
            request_id = None
        try:
            _check_envelope(message, request_id)
            if "method" not in message:
                with suppress(Refusal):
                    self._lsp.receive(message)
            elif request_id is None:
                await self._on_notification(message)
            else:
                await self._on_request(request_id, message)
        except Exception as error:
            self._peer.fail(request_id, error)

    async def _on_request(self, request_id: int | str, message: JsonObject) -> None:
        name = message["method"]
        if self._shut_down:
            raise Refusal(Reason.INVALID_REQUEST, "Only `exit` may follow `shutdown`.")
        if name == types.INITIALIZE:
            await self._initialize(message)
        elif not self._initialized:
            raise Refusal(Reason.NOT_INITIALIZED, "Send `initialize` first.")
        elif method := METHODS.get(name):
            self._lsp.call(request_id, method, parse_params(method.params, message.get("params")))
        elif name == types.SHUTDOWN:
            self._shut_down = True
            await self._lsp.cancel_all()
            self._peer.answer(request_id, None)
        elif self._lsp.handles(name) and name not in (types.EXIT, types.INITIALIZED):
            self._lsp.receive(message)
        else:
            raise Refusal(Reason.UNKNOWN_METHOD, f"There is no method {name[:100]!r}.")

    async def _on_notification(self, message: JsonObject) -> None:
        name, params = message["method"], message.get("params")
        if name == types.EXIT:
            self.hang_up()
        elif name == USE_NETWORK:  # The relay sends it ahead of its host's `initialize`.
            with suppress(Refusal):
                self._session.use_network(parse_params(UseNetworkParams, params).variables)
        elif not self._initialized or self._shut_down or name in (types.INITIALIZE, types.SHUTDOWN):
            return
        elif name == types.CANCEL_REQUEST:
            if isinstance(params, dict) and isinstance(params.get("id"), int | str):
                self._lsp.cancel(params["id"])
        elif self._lsp.handles(name) and name not in METHODS:
            with suppress(Refusal):  # A notification gets no answer.
                self._lsp.receive(message | {"params": params or {}})
            if name == types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS:
                await self._apply_folders()

    async def _initialize(self, message: JsonObject) -> None:
        if self._initialized:
            raise Refusal(Reason.INVALID_REQUEST, "`initialize` was already sent.")
        params = parse_params(_Initialize, message.get("params"))
        given = params.to_wire() | {"workspaceFolders": [folder.to_wire() for folder in params.folders()]}
        given.pop("rootPath", None)
        try:
            self._lsp.receive(message | {"params": {"capabilities": {}} | given})
        except Refusal:  # A client may know a newer LSP than lsprotocol does.
            self._lsp.receive(message | {"params": given | {"capabilities": {}}})
        self._initialized = True
        await self._apply_folders()

    async def _apply_folders(self) -> None:
        """Awaited in the reading loop, so that later requests see the folders."""
        try:
            await self._session.set_folders([folder.uri for folder in self._lsp.workspace.folders.values()])
        except Exception:
            log.exception("A client's folders could not be applied")

    def _notify(self, method: str, params: JsonObject) -> None:
        if self._shut_down:
            return
        self._peer.notify(method, params)
        try:
            self._editor.on_notification(method, params)
        except Exception:
            log.exception("An editor feature failed")


def _check_envelope(message: Any, request_id: RequestId) -> None:
    if not isinstance(message, dict):
        cause = "it is not an object, and batches are not supported"
    elif message.get("jsonrpc") != "2.0":
        cause = 'it lacks "jsonrpc": "2.0"'
    elif "method" not in message and ("result" in message or "error" in message):
        return
    elif not isinstance(message.get("method"), str):
        cause = "its method is not a string"
    elif "id" in message and request_id is None:
        cause = "its id is neither an integer nor a string"
    else:
        return
    raise Refusal(Reason.INVALID_REQUEST, f"The message is not a JSON-RPC request: {cause}.")
