"""The sender, against the simulator and small servers of its own on loopback."""

import asyncio
import socket
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from promptfreeze.adapters import http
from promptfreeze.adapters.http import Sender
from promptfreeze.providers.decode.decoder import Decoder
from tests.providers.conversation import compiled_once, route_for
from tests.simulator import (
    ANTHROPIC,
    APIS,
    CHAT,
    RESPONSES,
    Drop,
    Gate,
    HttpError,
    Simulator,
    StreamError,
    overloaded,
    rate_limit,
    spend_cap,
)

KEY = "sk-secret-123"
STREAM = b'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


@pytest.fixture
async def send():
    sender = Sender()

    async def send(
        base, api=CHAT, *, facts=None, url=None, ping=False, key=KEY, stall_seconds=300, **options
    ):
        route = route_for(api, base_url=f"{str(base).rstrip('/')}/v1", rollout="enabled", facts=facts or {})
        request = compiled_once(route)
        body = request.ping_body() if ping else request.body
        return await sender.send(
            route, url or request.url, request.headers, body, key=key, stall_seconds=stall_seconds, **options
        )

    yield send
    await sender.close()


@pytest.mark.parametrize("api", APIS)
async def test_an_answer_is_streamed(api, sim, send):
    seen = []
    sim.enqueue("An answer in several pieces.")
    reply = await send(sim.url, api, key=f"{KEY}\n", on_events=lambda *call: seen.append(call))
    assert "".join(event.text for events, _ in seen for event in events) == reply.parts[0].text
    assert [finished for _, finished in seen] == [False] * (len(seen) - 1) + [True]
    assert (reply.failure, sim.requests[0].key) == (None, KEY)


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
async def test_a_ping_gets_plain_json(api, sim, send):
    reply = await send(sim.url, api, ping=True)
    assert (reply.failure, reply.parts) == (None, ()) and reply.usage.written_tokens > 1500


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("fault", "kind", "reason", "has_content"),
    [
        (rate_limit(3), "transient", "rate_limited", False),
        (spend_cap(), "permanent", "spend_cap", False),
        (overloaded(), "transient", "provider_error", False),
        (Drop(), "transient", "connection_failed", False),
        (Drop("content"), "transient", "connection_failed", True),
        *(
            (StreamError(form=form), "transient", "provider_error", False)
            for form in ("flat", "nested", "failed")
        ),
        (StreamError("content"), "transient", "provider_error", True),
    ],
)
async def test_faults(api, fault, kind, reason, has_content, sim, send):
    sim.enqueue(fault)
    decoder = Decoder(api)
    reply = await send(sim.url, api, decoder=decoder)
    assert (reply.failure.kind, reply.failure.reason) == (kind, reason)
    assert decoder.has_content == bool(reply.parts) == has_content
    assert (await send(sim.url, api)).failure is None


@pytest.mark.parametrize("moment", ["request", "content"])
async def test_a_stall(moment, sim, send):
    sim.enqueue(Gate(moment))
    assert (await send(sim.url, stall_seconds=0.2)).failure.reason == "stream_stalled"


async def test_cancelling_closes_the_connection_and_keeps_the_text(sim, send):
    gate, decoder, spoke = Gate(), Decoder(CHAT), asyncio.Event()
    sim.enqueue(gate)
    sending = asyncio.create_task(
        send(sim.url, decoder=decoder, on_events=lambda new, _: new and spoke.set())
    )
    await spoke.wait()
    sending.cancel()
    await gate.disconnected
    assert sending.cancelled() and decoder.reply().parts[0].text


@pytest.mark.parametrize("error", [OSError, TimeoutError, ValueError])
async def test_the_callers_own_error_is_not_taken_for_the_networks(error, sim, send):
    def fail(events, finished):
        raise error

    with pytest.raises(error):
        await send(sim.url, on_events=fail)


async def test_a_closed_port(send):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        reply = await send(f"http://127.0.0.1:{held.getsockname()[1]}")
    assert (reply.failure.kind, reply.failure.reason) == ("transient", "connection_failed")


async def test_the_key_goes_nowhere_else(sim, send, tmp_path):
    async with Simulator() as other:
        elsewhere = f"{other.url}/v1/chat/completions"
        sim.enqueue(HttpError(307, headers={"location": elsewhere}))
        assert (await send(sim.url)).failure.reason == "invalid_route"
        assert (await send(sim.url, url=elsewhere)).failure.reason == "invalid_route"
        assert not other.requests
    for key in ("sk-a\nb-secret", "sk-…-secret"):
        failure = (await send(sim.url, key=key)).failure
        assert failure.reason == "key_rejected" and "secret" not in failure.detail
    assert (await send(sim.url, key=None, facts={"needs_key": True})).failure.reason == "missing_key"
    assert (await send(sim.url, facts={"ca_file": str(tmp_path / "none")})).failure.reason == "invalid_route"
    assert len(sim.requests) == 1
    assert (await send(sim.url, key=None)).failure.reason == "missing_key"


@pytest.mark.parametrize("padding", [0, 990])
async def test_an_echoed_key_is_hidden(padding, sim, send):
    sim.enqueue(HttpError(401, f"{'x' * padding} {KEY} is wrong"))
    assert "sk-" not in (await send(sim.url)).failure.detail


async def test_connections_are_reused_and_only_the_routes_proxy_is_used(sim, send, monkeypatch):
    peers = []

    async def answer(request):
        peers.append(request.transport.get_extra_info("peername"))
        response = web.StreamResponse()
        await response.prepare(request)
        await request.read()
        await response.write(STREAM)
        return response

    async with RawTestServer(answer) as server:
        address = str(server.make_url(""))
        for _ in range(3):
            assert (await send(address)).failure is None
        assert len(set(peers)) < 3
        monkeypatch.setenv("HTTP_PROXY", address)
        monkeypatch.setenv("NO_PROXY", "")
        assert (await send(sim.url)).parts[0].text == "OK."
        assert (await send(sim.url, facts={"proxy": address})).parts[0].text == "Hi"


async def test_a_web_page_is_named_as_the_wrong_address(send):
    async def answer(request):
        return web.Response(text="\n<html>Sign in</html>")

    async with RawTestServer(answer) as server:
        failure = (await send(server.make_url(""))).failure
    assert failure.kind == "permanent" and "baseUrl" in failure.detail


@pytest.mark.parametrize(
    ("name", "trusted", "answered"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("example.com", True, False)],
)
async def test_tls_needs_a_trusted_certificate_for_this_host(name, trusted, answered, send, tmp_path):
    keys = []

    async def answer(request):
        keys.append(request.headers["authorization"])
        return web.Response(body=STREAM)

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = RawTestServer(answer)
    await server.start_server(ssl=context)
    async with server:
        reply = await send(
            server.make_url(""), facts={"ca_file": str(tmp_path / "ca.pem")} if trusted else {}
        )
    if answered:
        assert (server.scheme, reply.parts[0].text, keys) == ("https", "Hi", [f"Bearer {KEY}"])
    else:
        assert (reply.failure.kind, keys) == ("permanent", []) and "ca_file" in reply.failure.detail


@pytest.mark.parametrize(("header", "kind"), [("false", "permanent"), ("true", "transient")])
async def test_a_provider_can_forbid_a_retry_of_a_stream_that_then_breaks(header, kind, send):
    async def answer(request):
        return web.Response(text=": wait\n\n", headers={"x-should-retry": header})

    async with RawTestServer(answer) as server:
        failure = (await send(server.make_url(""))).failure
    assert (failure.kind, failure.reason) == (kind, "connection_failed")


async def test_an_unstreamed_response_past_the_limit_is_named_as_such(send, monkeypatch):
    async def answer(request):
        return web.json_response({"padding": "x" * 2000})

    monkeypatch.setattr(http, "LONGEST_EVENT", 1000)
    async with RawTestServer(answer) as server:
        assert "a response of more than" in (await send(server.make_url(""))).failure.detail
