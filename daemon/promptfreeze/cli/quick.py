"""A client for commands that must answer at once.

Importing asyncio and pydantic takes several times as long as all the rest of `status`. This client blocks
and validates nothing, but looks like the typed one, so that choosing and describing a task is written once.
"""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import orjson

from promptfreeze_protocol import launcher
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.framing import READ_BYTES, FrameReader, encode_frame
from promptfreeze_protocol.home import Home

if TYPE_CHECKING:
    from promptfreeze_protocol.methods import Methods

T = TypeVar("T")
_PATIENCE_SECONDS = 60


def run_quickly(work: Callable[[Methods], Coroutine[Any, Any, T]]) -> T:
    """Run `work`, which may await only the client's calls. Those never suspend, so no loop is needed."""
    with launcher.connect(Home.from_environment()) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        client = _BlockingClient(connection)
        client.request("initialize", {"capabilities": {}, "initializationOptions": {"editorFeatures": False}})
        try:
            work(cast("Methods", client)).send(None)
        except StopIteration as done:
            return cast(T, done.value)
    raise TypeError("The work awaited something other than the client")


class _BlockingClient:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._messages = self._read()
        self._last_id = 0

    def __getattr__(self, method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def call(**fields: object) -> Any:
            params = {_camel(name): value for name, value in fields.items() if value is not None}
            return _wrap(self.request(f"promptfreeze/{_camel(method)}", params))

        return call

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self._last_id += 1
        with suppress(OSError):
            self._connection.sendall(encode_frame({"id": self._last_id, "method": method, "params": params}))
            for message in self._messages:
                if "method" in message or message["id"] != self._last_id:
                    continue
                if error := message.get("error"):
                    reason = (error.get("data") or {}).get("reason", Reason.INTERNAL_ERROR)
                    raise Refusal(reason, error["message"])
                return message["result"]
        raise launcher.unavailable("The daemon did not answer. Try again, or run `promptfreeze doctor`.")

    def _read(self) -> Iterator[Any]:
        frames = FrameReader()
        while data := self._connection.recv(READ_BYTES):
            yield from map(orjson.loads, frames.feed(data))


class _Result:
    """A JSON object, read like the model that it came from. The wire leaves out only what is None."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        return _wrap(self._fields.get(_camel(name)))

    def to_wire(self) -> dict[str, Any]:
        return self._fields


def _wrap(value: Any) -> Any:
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    return _Result(value) if isinstance(value, dict) else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
