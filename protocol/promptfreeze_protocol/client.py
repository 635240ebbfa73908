"""The typed, asynchronous Python client."""

import asyncio
import contextlib
import itertools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any, Generic, ParamSpec, Self, TypeVar

import orjson

from . import calls, launcher
from .calls import ServerInfo as ServerInfo
from .framing import READ_BYTES, FrameReader, encode_frame
from .home import Home
from .methods import METHODS, NOTIFICATIONS, PREFIX, PROGRESS, Method, Methods
from .models.base import JsonObject, Model, Params
from .models.requests import GenerateEvent, GenerateParams
from .models.threads import Message
from .validation import parse_result

P = ParamSpec("P")
R = TypeVar("R", bound=Model)
MAX_UNREAD_NOTIFICATIONS = 10_000


class Stream:
    """One `generate`. Iterating sends it and yields its events; leaving the loop early cancels it."""

    message: Message
    """Set once the events have ended."""

    def __init__(self, client: "Client", params: GenerateParams) -> None:
        self._client = client
        self._params = params

    async def __aiter__(self) -> AsyncIterator[GenerateEvent]:
        token = os.urandom(8).hex()
        params = self._params.model_copy(update={"partial_result_token": token})
        events: asyncio.Queue[JsonObject | None] = asyncio.Queue()
        self._client.progress_handlers[token] = events.put_nowait
        call = asyncio.create_task(self._client.call(Methods.generate, params))
        call.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield parse_result(GenerateEvent, event)
            self.message = await call
        finally:
            del self._client.progress_handlers[token]
            call.cancel()


class _StreamMethod(Generic[P]):
    """Gives `Client.stream` the typed arguments of `generate`."""

    def __init__(self, params: Callable[P, GenerateParams]) -> None:
        self._params = params

    def __get__(self, client: "Client", owner: type) -> Callable[P, Stream]:
        return lambda *args, **fields: Stream(client, self._params(*args, **fields))


class Client(Methods):
    """A connection to the daemon. Every row of the method table is a coroutine function here."""

    server: ServerInfo
    stream = _StreamMethod(GenerateParams)

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.progress_handlers: dict[str | int, Callable[[JsonObject], None]] = {}
        """By token: what to call with the `value` of each `$/progress`."""
        self._writer = writer
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[JsonObject | None]] = {}
        self._unread: deque[JsonObject] = deque(maxlen=MAX_UNREAD_NOTIFICATIONS)
        self._news = asyncio.Event()
        self._closed = asyncio.Event()
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def connect(
        cls, folders: Iterable[str | os.PathLike[str]] = (), home: Home | None = None, start: bool = True
    ) -> Self:
        """Attach to the daemon, starting it if need be, and hear about the tasks of `folders`."""
        connection = await asyncio.to_thread(launcher.connect, home or Home.from_environment(), start)
        client = cls(*await asyncio.open_connection(sock=connection, limit=READ_BYTES))
        try:
            await client._initialize([Path(folder).absolute() for folder in folders])
        except BaseException:
            await client.close()
            raise
        return client

    async def call(self, method: Method[..., R], params: Params) -> R:
        return parse_result(method.result, await self.request(method.name, calls.wire_params(params)))

    async def request(self, name: str, params: object = None) -> Any:
        """A call with plain JSON both ways. The `promptfreeze/` of our own methods may be left out."""
        if self.closed:
            raise calls.lost()
        request_id = next(self._ids)
        method = PREFIX + name if PREFIX + name in METHODS else name
        self._send({"id": request_id, "method": method, "params": params})
        self._pending[request_id] = answer = asyncio.get_running_loop().create_future()
        try:
            response = await answer
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": request_id})
            raise
        finally:
            del self._pending[request_id]
        if response is None:
            raise calls.lost()
        return calls.result_of(response, getattr(self, "server", None))

    def notify(self, method: str, params: JsonObject) -> None:
        self._send({"method": method, "params": params})

    async def next_notification(self) -> Model:
        """The oldest unread one. Raises `daemon_unavailable` when the connection has closed."""
        async for notification in self.notifications():
            return notification
        raise calls.lost()

    async def notifications(self) -> AsyncIterator[Model]:
        """Ends when the connection closes. Past 10,000 unread ones, the oldest are dropped."""
        while self._unread or not self.closed:
            if self._unread:
                message = self._unread.popleft()
                yield parse_result(NOTIFICATIONS[message["method"]][0], message["params"])
            else:
                self._news.clear()
                await self._news.wait()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    async def wait_closed(self) -> None:
        await self._closed.wait()

    async def close(self) -> None:
        """Leave. The daemon cancels this client's running calls."""
        self._writer.transport.abort()
        await self.wait_closed()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _initialize(self, folders: list[Path]) -> None:
        self.server = calls.checked_server(await self.request("initialize", calls.initialize_params(folders)))
        self.notify("initialized", {})

    def _send(self, message: JsonObject) -> None:
        try:
            frame = encode_frame(message)
        except TypeError as error:
            raise calls.not_json(error) from None
        if not self._writer.is_closing():
            self._writer.write(frame)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        frames = FrameReader()
        try:
            with contextlib.suppress(OSError):
                while data := await reader.read(READ_BYTES):
                    for body in frames.feed(data):
                        self._receive(orjson.loads(body))
                        del body  # It may be huge, and the next frame far off.
        finally:
            self._writer.transport.abort()
            self._closed.set()
            self._news.set()
            for answer in self._pending.values():
                if not answer.done():
                    answer.set_result(None)

    def _receive(self, message: JsonObject) -> None:
        method = message.get("method")
        if method is None:
            if (answer := self._pending.get(message["id"])) and not answer.done():
                answer.set_result(message)
        elif "id" in message:
            self._send(calls.decline(message))
        elif method in NOTIFICATIONS:
            self._unread.append(message)
            self._news.set()
        elif method == PROGRESS and (handler := self.progress_handlers.get(message["params"]["token"])):
            handler(message["params"]["value"])
