"""Sends a request to a provider and reads its answer. Whatever goes wrong becomes the reply's failure."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from promptfreeze.adapters.network import Network, http_url, is_local_server
from promptfreeze.core.request import Failure, Reply
from promptfreeze.core.routes import Route
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.catalog.routes import origin
from promptfreeze.providers.compile.content import json_object
from promptfreeze.providers.decode.decoder import Decoder, read_error, read_response, reply_events
from promptfreeze.providers.decode.sse import LONGEST_EVENT, TooLong
from promptfreeze_protocol import VERSION
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.requests import GenerateEvent

if TYPE_CHECKING:
    from ssl import SSLContext

    from aiohttp import ClientResponse, ClientSession
    from yarl import URL

OnEvents = Callable[[list[GenerateEvent], bool], None]
_T = TypeVar("_T")
_LONGEST_ERROR = 2**20
_CREDENTIALS = re.compile(r"//[^/\s]*@")
# After the last event, the end of the HTTP body is worth this wait: it frees the connection for reuse.
_DRAIN_SECONDS = 0.1


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _refused(reason: Reason, detail: str) -> _Failed:
    return _Failed(Failure("permanent", reason, detail))


class Sender:
    """Keeps connections open between requests. It takes nothing from the daemon's own environment."""

    def __init__(self) -> None:
        self._session: ClientSession | None = None
        self._trust: dict[str, SSLContext] = {}

    async def send(
        self,
        route: Route,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        key: str | None,
        stall_seconds: float,
        network: Network | None = None,
        on_events: OnEvents | None = None,
        decoder: Decoder | None = None,
    ) -> Reply:
        """Cancelling closes the connection; the partial reply is then in `decoder`, if one was passed."""
        decoder = decoder or Decoder(route.api)
        key = key.strip() if key else None
        may_retry = True
        try:
            _check(route, url, key)
            response = await self._post(
                route,
                url,
                {**headers, **api_named(route.api).auth_headers(route, key)},
                body,
                stall_seconds,
                network or Network(),
            )
            may_retry = response.headers.get("x-should-retry") != "false"
            try:
                reply = await _receive(route, response, decoder, stall_seconds, on_events or _ignore)
            finally:
                # A body that was read to its end has already given its connection back.
                response.close()
        except _Failed as failed:
            reply = decoder.reply()
            if reply.failure:
                reply = evolve(reply, failure=failed.failure)
        if reply.failure and reply.failure.kind == "transient" and not may_retry:
            reply = evolve(reply, failure=evolve(reply.failure, kind="permanent"))
        return _explained(reply, route, key)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _post(
        self,
        route: Route,
        url: str,
        headers: dict[str, str],
        body: bytes,
        stall_seconds: float,
        network: Network,
    ) -> "ClientResponse":
        session = await self._open_session()
        try:
            proxy, trust = await self._way_to(route, url, network)
        except Refusal as refusal:
            raise _refused(Reason.INVALID_ROUTE, refusal.message) from None
        request = session.post(url, data=body, headers=headers, allow_redirects=False, proxy=proxy, ssl=trust)
        return await _guarded(request, stall_seconds)

    async def _way_to(
        self, route: Route, url: str, network: Network
    ) -> "tuple[URL | str | None, SSLContext | bool]":
        """The proxy, and whom to trust. What the route sets wins over the client's environment."""
        address = http_url(url)
        proxy: URL | str | None = route.facts.proxy
        if not proxy and address and not is_local_server(address):
            proxy = network.proxy_for(address)
        if route.facts.ca_file:
            return proxy, await self._trusting(route.facts.ca_file)
        if not url.lower().startswith("https:"):
            return proxy, True
        return proxy, network.trust() if network.has_trust_loaded else await asyncio.to_thread(network.trust)

    async def _open_session(self) -> "ClientSession":
        if self._session is None:
            # The import loads the system's certificates, and would hold up every other client.
            await asyncio.to_thread(import_module, "aiohttp")
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                headers={"user-agent": f"promptfreeze/{VERSION}"},
            )
        return self._session

    async def _trusting(self, ca_file: str) -> "SSLContext":
        if ca_file not in self._trust:
            import ssl

            try:
                path = Path(ca_file).expanduser()
                self._trust[ca_file] = await asyncio.to_thread(ssl.create_default_context, cafile=path)
            except (OSError, ValueError, RuntimeError) as error:
                raise _refused(
                    Reason.INVALID_ROUTE, f"The route's ca_file cannot be loaded: {error}"
                ) from None
        return self._trust[ca_file]


def _ignore(events: list[GenerateEvent], finished: bool) -> None:
    pass


def key_failure(route: Route, key: str | None) -> Failure | None:
    """Why nothing can be sent with this key, if that is plain beforehand."""
    key = key.strip() if key else None
    if key and not (key.isascii() and key.isprintable()):
        detail = "The key holds a line break or a character outside ASCII, so it was not sent. Copy it again."
        return Failure("permanent", Reason.KEY_REJECTED, detail)
    if not key and route.facts.needs_key:
        return Failure("permanent", Reason.MISSING_KEY, _needs_key(route))
    return None


def _check(route: Route, url: str, key: str | None) -> None:
    if route.base_url is None or origin(url) != origin(route.base_url):
        raise _refused(Reason.INVALID_ROUTE, f"The request is not addressed to route {route.label}.")
    if failure := key_failure(route, key):
        raise _Failed(failure)


def _needs_key(route: Route) -> str:
    where = f", usually from {route.api_key_env}" if route.api_key_env else ""
    return f"Route {route.label} needs an apiKey{where}."


async def _guarded(step: Awaitable[_T], stall_seconds: float) -> _T:
    """Only the network's errors pass through here, never those of a caller's callback."""
    import aiohttp

    try:
        async with asyncio.timeout(stall_seconds):
            return await step
    except aiohttp.ClientSSLError as error:
        remedy = "For a private authority, set SSL_CERT_FILE or the route's ca_file."
        raise _refused(
            Reason.CONNECTION_FAILED, f"No secure connection to the provider: {error}. {remedy}"
        ) from None
    except aiohttp.ClientHttpProxyError as error:  # Its own text has the proxy's URL, password and all.
        detail = f"The proxy refused the connection (HTTP {error.status}). Check HTTPS_PROXY and NO_PROXY."
        raise _Failed(
            Failure("transient" if error.status >= 500 else "permanent", Reason.CONNECTION_FAILED, detail)
        ) from None
    except ValueError:
        raise _refused(Reason.INVALID_ROUTE, "The route's URL or a header is not valid in HTTP.") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        if type(error) is TimeoutError:
            detail = f"The provider sent nothing for {stall_seconds:g} seconds."
            raise _Failed(Failure("transient", Reason.STREAM_STALLED, detail)) from None
        raise _Failed(
            read_error(None, None, {}, _CREDENTIALS.sub("//", str(error)) or type(error).__name__, 0)
        ) from None


async def _receive(
    route: Route, response: "ClientResponse", decoder: Decoder, stall_seconds: float, on_events: OnEvents
) -> Reply:
    async def next_chunk() -> bytes:
        return await _guarded(response.content.readany(), stall_seconds)

    async def read_into(body: bytearray, limit: int) -> None:
        while len(body) < limit and (chunk := await next_chunk()):
            body += chunk

    status, body = response.status, bytearray()
    if 300 <= status < 400:
        detail = f"The provider redirected the request (HTTP {status}). Set baseUrl to its final address."
        raise _refused(Reason.INVALID_ROUTE, detail)
    if status >= 400:
        with suppress(_Failed):  # the status says more than the broken body
            await read_into(body, _LONGEST_ERROR)
        return Reply(failure=read_error(route.api, status, response.headers, bytes(body), time.time()))

    chunk = await next_chunk()
    while chunk.isspace():
        chunk = await next_chunk()
    # Servers mislabel both forms, so the content decides.
    if chunk.lstrip().startswith((b"{", b"<")):
        body += chunk
        await read_into(body, LONGEST_EVENT + 1)
        if len(body) > LONGEST_EVENT:
            raise _refused(Reason.PROVIDER_ERROR, str(TooLong("a response", LONGEST_EVENT)))
        reply = read_response(route.api, json_object(bytes(body)) or {})
        on_events([] if reply.failure else reply_events(reply), True)
        return reply
    while chunk:
        on_events(decoder.feed(chunk), decoder.finished)
        if decoder.finished:
            with suppress(_Failed):
                if not response.content.is_eof():
                    await _guarded(response.content.wait_eof(), _DRAIN_SECONDS)
            break
        chunk = await next_chunk()
    return decoder.reply()


def _explained(reply: Reply, route: Route, key: str | None) -> Reply:
    failure = reply.failure
    if failure is None:
        return reply
    if key:
        failure = evolve(failure, detail=failure.detail.replace(key, "[key]"))
    elif failure.reason == Reason.KEY_REJECTED:
        failure = evolve(failure, reason=Reason.MISSING_KEY, detail=f"{_needs_key(route)} {failure.detail}")
    return evolve(reply, failure=failure)
