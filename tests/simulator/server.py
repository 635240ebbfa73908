"""The provider over HTTP on loopback, with the faults that only a connection can have."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any, Self

import orjson
from aiohttp import web

from .prompt import ANTHROPIC, CHAT, RESPONSES, Json
from .provider import WRITERS, Provider
from .record import Record
from .script import Drop, Fault, Gate, HttpError, Signal, StreamError

ENDPOINTS = {"/v1/messages": ANTHROPIC, "/v1/chat/completions": CHAT, "/v1/responses": RESPONSES}
COUNT_TOKENS = "/v1/messages/count_tokens"


def _frame(data: Json | str) -> bytes:
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return name.encode() + b"data: " + orjson.dumps(data) + b"\n\n"


def _chunks(record: Record, fault: Fault | None) -> tuple[str, list[bytes], int]:
    """The content type, the response in pieces, and how many of those come before the fault."""
    response = record.response
    if record.status == 200 and record.reply and record.body.get("stream"):
        events = WRITERS[record.api].events(record, response)
        content_type, chunks = "text/event-stream", [_frame(event.data) for event in events]
        content = next((number for number, event in enumerate(events, 1) if event.is_content), 1)
    else:
        whole = response if isinstance(response, bytes) else orjson.dumps(response)
        half = len(whole) // 2
        content_type, chunks, content = "application/json", [whole[:half], whole[half:]], 1
    if fault is None:
        return content_type, chunks, len(chunks)
    cut = (
        fault.after
        if isinstance(fault.after, int)
        else {"request": 0, "start": 1, "content": content}[fault.after]
    )
    return content_type, chunks, min(cut, len(chunks) - 1)


class Simulator(Provider):
    """`async with` serves on the running loop, and `with` on a thread of its own."""

    def __init__(self, *, port: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self.port = port
        self.other_requests: list[Record] = []
        self._arrivals: dict[int, Signal] = {}

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def base_url(self, api: str) -> str:
        """As that API's official SDK takes it."""
        return self.url if api == ANTHROPIC else f"{self.url}/v1"

    def arrived(self, count: int = 1) -> Signal:
        """Gives the record of the `count`th model call, once it has arrived."""
        return self._arrivals.setdefault(count, Signal())

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=512 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None, auto_decompress=False
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def __enter__(self) -> Self:
        started, self._stop = Signal(), Signal()

        async def serve() -> None:
            try:
                async with self:
                    started.set()
                    await self._stop
            except OSError as failure:
                started.set(failure)

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        self._thread.start()
        if failure := started.wait():
            raise failure
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        api = next((api for path, api in ENDPOINTS.items() if request.path.endswith(path)), None)
        fallback = (
            ANTHROPIC if "anthropic-version" in headers or request.path.endswith(COUNT_TOKENS) else CHAT
        )
        record = Record(api or fallback, await request.read(), headers, request.method, request.raw_path)
        if not api or request.method != "POST":
            self._answer_other(request, record)
            return await self._respond(request, record, lambda: None)
        commit = self.accept(record)
        self.arrived(record.number).set(record)
        try:
            return await self._respond(request, record, commit)
        finally:
            self.forget_prompt(record)

    def _answer_other(self, request: web.Request, record: Record) -> None:
        self.other_requests.append(record)
        if request.method == "POST" and request.path.endswith(COUNT_TOKENS):
            if prompt := self.check(record, counting=True):
                record.response = {"input_tokens": prompt.tokens}
        elif "upgrade" in record.headers:
            self.fail(record, HttpError(426, "Only HTTP is served"))
        elif request.method != "HEAD":
            self.fail(record, HttpError(404, "Not found"))

    async def _respond(
        self, request: web.Request, record: Record, commit: Callable[[], None]
    ) -> web.StreamResponse:
        fault = record.reply.fault if record.reply else None
        content_type, chunks, cut = _chunks(record, fault)
        id_header = "request-id" if record.api == ANTHROPIC else "x-request-id"
        headers = {
            "content-type": content_type,
            id_header: f"req_sim{record.number}",
        } | record.response_headers
        if fault is None and content_type == "application/json":
            commit()
            return web.Response(status=record.status, body=b"".join(chunks), headers=headers)
        response = web.StreamResponse(headers=headers)

        async def send(pieces: list[bytes]) -> None:
            if not response.prepared:
                commit()
                await response.prepare(request)
            for piece in pieces:
                await response.write(piece)

        try:
            if fault is None or fault.after != "request":
                await send(chunks[:cut])
            if isinstance(fault, Gate):
                fault.reached.set(record)
                await fault.released
                await send(chunks[cut:])
            elif isinstance(fault, StreamError):
                await send([_frame(WRITERS[record.api].stream_error(fault, record.response, cut))])
            elif isinstance(fault, Drop) and request.transport:
                request.transport.close()
        except (asyncio.CancelledError, ConnectionError) as left:
            record.disconnected.set()
            if isinstance(fault, Gate):
                fault.disconnected.set()
            if isinstance(left, asyncio.CancelledError):
                raise
        return response
