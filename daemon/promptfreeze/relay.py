"""`promptfreeze serve --stdio`: copies bytes between an editor and the daemon, and imports almost nothing."""

import _thread
import os
import socket
import sys

from promptfreeze_protocol import launcher
from promptfreeze_protocol.home import Home

_STDIN, _STDOUT = 0, 1
_CHUNK_BYTES = 256 * 1024


def main() -> None:
    try:
        connection = launcher.connect(Home.from_environment())
    except Exception as error:
        _refuse_first_request(error)
        sys.exit(1)
    try:
        status = _Relay(connection).run()
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # The other thread may be blocked on stdin.


class _Relay:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._editor_left = False
        self._last_sent = b""

    def run(self) -> int:
        _thread.start_new_thread(self._copy_input, ())
        try:
            while data := self._connection.recv(_CHUNK_BYTES):
                _write_output(data)
        except OSError:
            pass
        if self._editor_left or b'"exit"' in self._last_sent:
            return 0
        print("promptfreeze: the daemon closed the connection.", file=sys.stderr, flush=True)
        return 1

    def _copy_input(self) -> None:
        try:
            while data := _read_input():
                self._last_sent = self._last_sent[-64:] + data[-64:]
                self._connection.sendall(data)
            self._editor_left = True
            self._connection.shutdown(socket.SHUT_WR)
        except OSError:
            pass  # The daemon closed the connection, which the other thread is about to see.


def _read_input() -> bytes:
    try:
        return os.read(_STDIN, _CHUNK_BYTES)
    except OSError:
        return b""


def _write_output(data: bytes) -> None:
    while data:
        data = data[os.write(_STDOUT, data) :]


def _refuse_first_request(error: Exception) -> None:
    """Editors show the error of `initialize`, and mostly hide stderr."""
    import contextlib

    import orjson

    from promptfreeze_protocol.errors import Refusal
    from promptfreeze_protocol.framing import FrameReader, encode_frame

    if not isinstance(error, Refusal):
        raise error
    print(f"promptfreeze: {error.message}", file=sys.stderr, flush=True)
    frames = FrameReader()
    with contextlib.suppress(Refusal, ValueError, OSError):
        while data := _read_input():
            for message in map(orjson.loads, frames.feed(data)):
                if isinstance(message, dict) and "id" in message:
                    _write_output(encode_frame({"id": message["id"], "error": error.to_wire()}))
                    return
