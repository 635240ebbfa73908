"""LSP's framing: a `Content-Length` header, a blank line, and that many bytes of JSON."""

from __future__ import annotations

import re

from .errors import Reason, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Providers take requests of some tens of megabytes, images included.
MAX_FRAME_BYTES = 256 * 1024 * 1024
MAX_HEADER_BYTES = 8 * 1024
READ_BYTES = 1024 * 1024
_HEADER_LINE = re.compile(rb"([\w-]+)[ \t]*:(.*)")
_JSON_START = (b"{", b"[")


def encode_frame(message: dict[str, Any]) -> bytes:
    """Frame a JSON-RPC message. Raises `TypeError` for a value that JSON cannot hold."""
    import orjson  # The blocking client does without it.

    return frame(orjson.dumps({"jsonrpc": "2.0", **message}))


def frame(body: bytes) -> bytes:
    _check_size(len(body))
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class FrameReader:
    """Bytes in, bodies out. After a `Refusal` the next frame cannot be found, so close the connection."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._in_header = True
        self._header_bytes = 0
        self._length: int | None = None

    def feed(self, data: bytes) -> Iterator[bytearray]:
        self._buffer += data
        while (length := self._read_header()) is not None and len(self._buffer) >= length:
            self._in_header, self._header_bytes, self._length = True, 0, None
            yield self._take(length)

    def _take(self, length: int) -> bytearray:
        """Copies the smaller of the body and what follows it."""
        buffer = self._buffer
        if length > len(buffer) // 2:
            self._buffer = buffer[length:]
            del buffer[length:]
            return buffer
        body = buffer[:length]
        del buffer[:length]
        return body

    def _read_header(self) -> int | None:
        """The body's length, once the whole header is in."""
        while self._in_header:
            if self._buffer.startswith(_JSON_START):
                raise _bad_header("JSON came where a header belongs")
            room = MAX_HEADER_BYTES - self._header_bytes
            end = self._buffer.find(b"\n", 0, room)
            if end < 0:
                if len(self._buffer) >= room:
                    raise _bad_header(f"the header is longer than {MAX_HEADER_BYTES} bytes")
                return None
            line = bytes(self._buffer[:end]).strip()
            del self._buffer[: end + 1]
            self._read_line(line, end + 1)
        return self._length

    def _read_line(self, line: bytes, size: int) -> None:
        if not line:
            if self._length is not None:
                self._in_header = False
            elif self._header_bytes:
                raise _bad_header("Content-Length is missing")
            return  # Some clients end a body with a line break.
        self._header_bytes += size
        field = _HEADER_LINE.fullmatch(line)
        if field is None:
            raise _bad_header("a line is not a header field")
        if field[1].lower() == b"content-length":
            digits = field[2].strip()
            if not digits.isdigit() or self._length is not None:
                raise _bad_header("Content-Length is not one whole number")
            self._length = _check_size(int(digits.lstrip(b"0")[:20] or b"0"))


def _check_size(length: int) -> int:
    if length > MAX_FRAME_BYTES:
        message = f"The message is larger than the limit of {MAX_FRAME_BYTES >> 20} MiB. Send less at once."
        raise Refusal(Reason.FRAME_TOO_LARGE, message)
    return length


def _bad_header(cause: str) -> Refusal:
    return Refusal(
        Reason.PARSE_ERROR,
        f"The framing is broken: {cause}. Start a message with Content-Length, in bytes, and a blank line.",
    )
