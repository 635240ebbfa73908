"""Passes an agent's requests to one upstream, and the answers back. Only the stage reads a request."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import closing, suppress

import aiohttp
import orjson
from aiohttp import web

from promptfreeze.providers.apis import api_of
from promptfreeze_protocol.errors import Refusal

from .exchange import Exchange, Stage
from .makers_keys import why_held_back
from .pipe import LONGEST_BODY
from .tap import Copy, Tap
from .upstream import LONGEST_HEADER, Headers, Upstream, end_to_end

HOST = "127.0.0.1"
OWN_NAMES = (HOST, "localhost")
_INVENTED_HEADERS = ("Content-Type", "Date", "Server")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_LONGEST_REFUSAL = 2**16
_WEB_SCHEMES = ("http", "https", "null")


class _Relayed(web.StreamResponse):
    """The upstream's own answer."""

    def __init__(self, answer: aiohttp.ClientResponse) -> None:
        super().__init__(status=answer.status, reason=answer.reason, headers=end_to_end(answer.raw_headers))
        self.absent = [name for name in _INVENTED_HEADERS if name not in self.headers]


class Forwarder:
    def __init__(self, upstream: Upstream, tap: Tap, stage: Stage) -> None:
        self.upstream = upstream
        self.port = 0
        self.is_guessed = False
        self.held_back: str | None = None
        """Why a request was kept from a guessed upstream."""
        self._tap, self._stage = tap, stage
        self.under_way: set[asyncio.Event] = set()
        """One for each exchange, set at its end."""
        # aiohttp quotes a malformed request, keys and all, in its log.
        logging.getLogger("aiohttp.server").disabled = True
        app = web.Application()
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        app.on_response_prepare.append(_remove_invented_headers)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=0.2,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )

    @property
    def address(self) -> str:
        """What stands for the upstream's base URL."""
        return f"http://{HOST}:{self.port}{self.upstream.path}"

    async def start(self, port: int = 0) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, HOST, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            message = f"Port {port} cannot be used: {cause}. Choose another with --port."
            raise Refusal("port_unavailable", message) from None
        self.port = self._runner.addresses[0][1]

    async def stop_listening(self) -> None:
        """Frees the port. The exchanges under way go on."""
        for site in self._runner.sites:
            await site.stop()

    async def close(self) -> None:
        await self._runner.cleanup()
        await self.upstream.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if refusal := _refusal(request):
            return refusal
        url, headers = self.upstream.url_of(request.raw_path), end_to_end(request.raw_headers)
        if self.is_guessed and (
            why := why_held_back(self.upstream.base_url, headers, has_body=request.body_exists)
        ):
            self.held_back = why
            return _error(403, why)
        self.under_way.add(ended := asyncio.Event())
        try:
            if self._stage.freezes and request.method == "POST" and api_of(url):
                start = await _read_within_limit(request)
                if not request.content.at_eof():
                    return await self._pass_on(request, url, headers, start)
                return await self._exchange(request, url, self._stage.freezing.begin(url, headers, start))
            return await self._pass_on(request, url, headers)
        finally:
            self.under_way.remove(ended)
            ended.set()

    async def _pass_on(
        self, request: web.Request, url: str, headers: Headers, start: bytes = b""
    ) -> web.StreamResponse:
        """The body streams through. `start` has been read of it already."""
        may_thaw = self._stage.may_thaw and api_of(url) == "anthropic-messages"
        kept: list[bytes] | None = [] if may_thaw else None
        with closing(self._tap.copy(request.method, self.upstream.base_url, url, headers)) as copy:
            body = _copied_body(request, copy, start, kept) if request.body_exists else None
            try:
                answer = await self.upstream.send(request.method, url, headers, body)
            except _NETWORK_ERRORS as error:
                return self._no_answer(copy, error)
            # Closing cancels an unfinished call. A finished one has already given its connection back.
            with closing(answer):
                if not (kept and answer.status == 400):
                    return await _relay(request, answer, copy)
                refusal = await _read_refusal(answer, copy)
                thawed = self._stage.freezing.thawed(url, headers, b"".join(kept), refusal, _encoding(answer))
                if thawed is None:
                    return await _relay(request, answer, copy, refusal)
        return await self._exchange(request, url, Exchange(thawed))

    async def _exchange(self, request: web.Request, url: str, exchange: Exchange) -> web.StreamResponse:
        while True:
            outgoing = exchange.outgoing
            with closing(self._tap.copy("POST", self.upstream.base_url, url, outgoing.headers)) as copy:
                copy.add_whole(outgoing)
                try:
                    answer = await self.upstream.send("POST", url, outgoing.headers, outgoing.body)
                except _NETWORK_ERRORS as error:
                    return self._no_answer(copy, error)
                with closing(answer):
                    if answer.status < 300:
                        exchange.accepted()
                    if not exchange.may_retry(answer.status):
                        return await _relay(request, answer, copy)
                    refusal = await _read_refusal(answer, copy)
                    if not exchange.retry(answer.status, refusal, _encoding(answer)):
                        return await _relay(request, answer, copy, refusal)

    def _no_answer(self, copy: Copy, error: Exception) -> web.Response:
        copy.broke()
        return _error(502, f"No answer from {self.upstream.origin}: {_cause(error)}.")


async def _read_within_limit(request: web.Request) -> bytes:
    chunks, size = [], 0
    while size <= LONGEST_BODY and (chunk := await request.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def _copied_body(
    request: web.Request, copy: Copy, chunk: bytes, kept: list[bytes] | None
) -> AsyncIterator[bytes]:
    while chunk := chunk or await request.content.readany():
        copy.add_request(chunk)
        if kept is not None and request.content.total_bytes <= LONGEST_BODY:
            kept.append(chunk)
        yield chunk
        chunk = b""
    copy.request_ended()


async def _read_refusal(answer: aiohttp.ClientResponse, copy: Copy) -> bytes:
    """Its start, which says why."""
    copy.answered(answer.status, _encoding(answer))
    start = b""
    with suppress(*_NETWORK_ERRORS):
        while len(start) < _LONGEST_REFUSAL and (chunk := await answer.content.readany()):
            start += chunk
    return start


def _encoding(answer: aiohttp.ClientResponse) -> str:
    return answer.headers.get("Content-Encoding", "")


async def _relay(
    request: web.Request, answer: aiohttp.ClientResponse, copy: Copy, start: bytes = b""
) -> web.StreamResponse:
    """`start` has been read of the answer already."""
    response = _Relayed(answer)
    copy.answered(answer.status, _encoding(answer))
    try:
        await response.prepare(request)
        if start:
            await response.write(start)
        async for chunk in answer.content.iter_any():
            copy.add_answer(chunk)
            await response.write(chunk)
        await response.write_eof()
    except _NETWORK_ERRORS:
        if request.transport and not request.transport.is_closing():
            # The agent must see the break, not a well-formed end.
            copy.broke()
            request.transport.close()
    return response


async def _remove_invented_headers(_: web.Request, response: web.StreamResponse) -> None:
    if isinstance(response, _Relayed):
        for name in response.absent:
            response.headers.popall(name, None)


def _refusal(request: web.Request) -> web.Response | None:
    host = request.headers.get("Host", "").lower().partition(":")[0]
    if host not in OWN_NAMES or not request.raw_path.startswith("/"):
        return _error(403, f"Only requests addressed to {' or '.join(OWN_NAMES)} are served.")
    if _is_from_browser(request):
        return _error(403, "Requests from web browsers are not served.")
    if "websocket" in request.headers.get("Upgrade", "").lower():
        return _error(426, "WebSockets are not served. Use HTTP.")
    return None


def _is_from_browser(request: web.Request) -> bool:
    """Node's fetch sends `Sec-Fetch-Mode` alone. Electron adds a site of `none`, or an app's own origin."""
    headers = request.headers
    if "Origin" in headers:
        scheme = headers["Origin"].lower().partition(":")[0]
        return scheme in _WEB_SCHEMES or scheme.endswith("-extension")
    return headers.get("Sec-Fetch-Site", "none") != "none" or headers.get("Sec-Fetch-Mode") == "navigate"


def _cause(error: Exception) -> str:
    """The text of other errors may hold a URL's query or a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    return str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__


def _error(status: int, message: str) -> web.Response:
    """In a form that both makers' SDKs show."""
    body = {"type": "error", "error": {"type": "api_error", "message": f"promptfreeze gateway: {message}"}}
    return web.Response(status=status, body=orjson.dumps(body), content_type="application/json")
