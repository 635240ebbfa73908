"""The blocking Python client.

Status lines run it several times a minute, so `request` needs no slow import: not asyncio, pydantic,
orjson or typing. The models are loaded by the first typed call.
"""

from __future__ import annotations

import json
import os
import socket
from collections import deque

from . import PREFIX, calls, launcher
from .errors import Refusal
from .framing import READ_BYTES, FrameReader, frame
from .home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, ParamSpec, Self, TypeVar

    from .methods import Method, Methods
    from .models.base import JsonObject, Model, Params
    from .models.requests import GenerateEvent, GenerateParams
    from .models.threads import Message

    P = ParamSpec("P")
    R = TypeVar("R", bound=Model)

    def _streaming(params: Callable[P, GenerateParams]) -> staticmethod[P, BlockingStream]: ...

    class _TypedMethods(Methods):
        stream = _streaming(GenerateParams)
else:

    class _TypedMethods:
        def stream(self, **fields):
            from .models.requests import GenerateParams

            return BlockingStream(self, GenerateParams(**fields))

        def __getattr__(self, name):
            from .methods import Method, Methods

            if not isinstance(row := vars(Methods).get(name), Method):
                raise AttributeError(f"The client has no method {name!r}")
            return row.__get__(self, type(self))


class BlockingClient(_TypedMethods):
    """A connection to the daemon, for one thread at a time. Every row of the method table is a method here.

    It hears no notifications.
    """

    def __init__(self, connection: socket.socket) -> None:
        """Initializes a connection that `launcher.connect` made, and closes it if that fails."""
        self.progress: dict[str | int, deque[JsonObject]] = {}
        """By token: where the `value` of each `$/progress` goes."""
        self._connection = connection
        self._frames = FrameReader()
        self._last_id = 0
        self._answers: dict[int, JsonObject | None] = {}
        try:
            self.server = calls.checked_server(self._ask("initialize", calls.initialize_params()))
            self._send({"method": "initialized", "params": {}})
        except BaseException:
            self.close()
            raise

    @classmethod
    def connect(cls, home: Home | None = None, start: bool = True, timeout: float | None = None) -> Self:
        """Attach to the daemon, starting it if need be. `timeout` is the longest silence to wait out."""
        return cls(launcher.connect(home or Home.from_environment(), start, timeout=timeout))

    def request(self, name: str, params: object = None) -> Any:
        """Call one of our methods with plain JSON both ways. The `promptfreeze/` may be left out."""
        return self._ask(name if "/" in name else PREFIX + name, params)

    def call(self, method: Method[..., R], params: Params) -> R:  # type: ignore[override]
        from .validation import parse_result

        return parse_result(method.result, self.request(method.name, calls.wire_params(params)))

    def exchange(self, method: str, params: object) -> Iterator[JsonObject | None]:
        """Send a request. Yields None whenever something arrives, and at last the response.

        Closing the iterator before that cancels the call.
        """
        request_id = self._last_id = self._last_id + 1
        self._send({"id": request_id, "method": method, "params": params})
        self._answers[request_id] = None
        try:
            while self._answers[request_id] is None:
                self._receive()
                yield None
            yield self._answers[request_id]
        finally:
            if self._answers.pop(request_id) is None and not self.closed:
                self._send({"method": "$/cancelRequest", "params": {"id": request_id}})

    @property
    def closed(self) -> bool:
        return self._connection.fileno() < 0

    def close(self) -> None:
        """Leave. The daemon cancels this client's running calls."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, method: str, params: object) -> Any:
        (response,) = filter(None, self.exchange(method, params))
        return calls.result_of(response, vars(self).get("server"))

    def _send(self, message: JsonObject) -> None:
        try:
            body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise calls.not_json(error) from None
        try:
            self._connection.sendall(frame(body))
        except OSError as error:
            raise self._broken(error) from None
        except KeyboardInterrupt:
            self.close()  # Half a frame may have gone.
            raise

    def _receive(self) -> None:
        try:
            data = self._connection.recv(READ_BYTES)
        except OSError as error:
            raise self._broken(error) from None
        if not data:
            raise self._broken(None)
        for message in map(json.loads, self._frames.feed(data)):
            if "method" not in message:
                if message["id"] in self._answers:
                    self._answers[message["id"]] = message
            elif "id" in message:
                self._send(calls.decline(message))
            elif message["method"] == "$/progress" and message["params"]["token"] in self.progress:
                self.progress[message["params"]["token"]].append(message["params"]["value"])

    def _broken(self, error: OSError | None) -> Refusal:
        self.close()
        if isinstance(error, TimeoutError):
            return launcher.unavailable("The daemon did not answer. Try again, or run `promptfreeze doctor`.")
        return calls.lost()


class BlockingStream:
    """One `generate`. Iterating sends it and yields its events; leaving the loop early cancels it."""

    message: Message
    """Set once the events have ended."""

    def __init__(self, client: BlockingClient, params: GenerateParams) -> None:
        self._client = client
        self._params = params

    def __iter__(self) -> Iterator[GenerateEvent]:
        from .methods import Methods
        from .models.requests import GenerateEvent
        from .validation import parse_result

        token = os.urandom(8).hex()
        params = calls.wire_params(self._params.model_copy(update={"partial_result_token": token}))
        events = self._client.progress[token] = deque()
        try:
            for response in self._client.exchange(Methods.generate.name, params):
                while events:
                    yield parse_result(GenerateEvent, events.popleft())
                if response:
                    self.message = parse_result(
                        Methods.generate.result, calls.result_of(response, self._client.server)
                    )
        finally:
            del self._client.progress[token]
