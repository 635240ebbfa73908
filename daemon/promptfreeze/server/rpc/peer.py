"""The sending side of a connection."""

import asyncio
import logging
from contextlib import suppress

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.framing import encode_frame
from promptfreeze_protocol.models.base import JsonObject

log = logging.getLogger(__name__)
RequestId = int | str | None
MAX_BACKLOG_BYTES = 64 * 1024 * 1024
_FLUSH_SECONDS = 2


class Peer:
    """Never waits for the client: one that stops reading is dropped, and holds up nobody."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._largest_queued = 0

    def notify(self, method: str, params: JsonObject) -> None:
        self.send({"method": method, "params": params})

    def answer(self, request_id: RequestId, result: object) -> None:
        try:
            self._write(encode_frame({"id": request_id, "result": result}))
        except (Refusal, TypeError) as error:
            self.fail(request_id, error)

    def fail(self, request_id: RequestId, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            error = Refusal(Reason.CANCELLED, "The request was cancelled.")
        if isinstance(error, Refusal):
            # A message may name a file whose name is not UTF-8.
            wire = error.to_wire() | {"message": error.message.encode(errors="replace").decode()}
            with suppress(TypeError):
                self._write(encode_frame({"id": request_id, "error": wire}))
                return
        log.error("A call failed", exc_info=error)
        message = f"promptfreeze hit a bug ({type(error).__name__}). The daemon's log says where."
        self.send({"id": request_id, "error": Refusal(Reason.INTERNAL_ERROR, message).to_wire()})

    def send(self, message: JsonObject) -> None:
        try:
            self._write(encode_frame(message))
        except (Refusal, TypeError):
            log.exception("A message could not be encoded")

    async def close(self) -> None:
        self._writer.close()
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._writer.wait_closed()
        except OSError:
            self._writer.transport.abort()

    def _write(self, frame: bytes) -> None:
        transport = self._writer.transport
        if transport.is_closing():
            return
        backlog = transport.get_write_buffer_size()
        # One large answer on its way is no sign that the client has stopped reading.
        self._largest_queued = max(len(frame), self._largest_queued if backlog else 0)
        if backlog > MAX_BACKLOG_BYTES + self._largest_queued:
            log.warning("Dropping a client that has stopped reading")
            transport.abort()
        else:
            transport.write(frame)
