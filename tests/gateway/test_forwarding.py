"""The agent works the same with the gateway as without."""

import asyncio
import gzip
import os
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import aiohttp
import psutil
import pytest
import trustme

from promptfreeze.core.wording import dollars, plural
from promptfreeze.gateway.proxy.pipe import LONGEST_BODY
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.launcher import wait_for_exit
from tests.simulator import Drop, Gate, Reply
from tests.support import COMMAND, run_cli
from tests.support.gateway import Agent, all_headers, recorded

HOST = "Host: 127.0.0.1"


async def test_both_directions_keep_their_bytes_and_gain_no_header(start, wire):
    Path.home().joinpath(".netrc").write_text("default login me password secret\n")
    gateway = await start(wire.url)
    body, packed = b'{ "model" : "m",\t"broken', gzip.compress(b"no such model")
    sent = ["X-ODD-case: é", "Cookie: a=1", "x-twice: 1", "x-twice: 2", f"Content-Length: {len(body)}"]
    answered = (
        f"Set-Cookie: b=2\r\nSet-Cookie: c=3\r\nContent-Encoding: gzip\r\nContent-Length: {len(packed)}"
    )
    wire.answer = f"HTTP/1.1 404 Gone Away\r\n{answered}\r\nConnection: close\r\n\r\n".encode() + packed
    line = "POST //a/../v1/messages?beta=true&x=%2F%20+%7e HTTP/1.1"

    for _ in range(2):
        assert await gateway.exchange("\n".join([line, HOST, *sent]), body) == wire.answer
    assert wire.heads == [[line, f"Host: {wire.url.removeprefix('http://')}", *sent]] * 2
    assert wire.bodies == [body] * 2


async def test_other_methods_paths_and_framings_pass(start, wire):
    gateway = await start(f"{wire.url}/api/v1/")
    assert gateway.url.endswith("/api/v1")
    for target in ("/api/v1/models", "/api/tags"):
        assert (await gateway.exchange(f"GET {target} HTTP/1.1\n{HOST}")).endswith(b"ok")
        assert wire.heads[-1][0] == f"GET {target} HTTP/1.1" and len(wire.heads[-1]) == 2

    await gateway.exchange(f"POST /x HTTP/1.1\n{HOST}\nTransfer-Encoding: chunked", b"2\r\nhi\r\n0\r\n\r\n")
    assert wire.bodies[-1] == b"2\r\nhi\r\n0\r\n\r\n"
    await gateway.exchange(f"POST /x HTTP/1.1\n{HOST}\nContent-Length: 0")
    assert wire.heads[-1][2:] == ["Content-Length: 0"]

    wire.answer = b"HTTP/1.1 200 OK\r\nContent-Length: 70\r\nConnection: close\r\n\r\n"
    assert await gateway.exchange(f"HEAD /api/hello HTTP/1.1\n{HOST}") == wire.answer
    wire.answer = f"HTTP/1.1 307 Elsewhere\r\nLocation: {wire.url}/y\r\nContent-Length: 0\r\n\r\n".encode()
    assert b"307 Elsewhere" in await gateway.exchange(f"GET /x HTTP/1.1\n{HOST}")
    assert len(wire.heads) == 6
    assert "No model request was seen, only 6 other requests" in await gateway.stop()


async def test_browsers_and_foreign_hosts_are_refused_but_node_and_electron_pass(start, wire):
    gateway = await start(wire.url)
    statuses = {
        "Host: rebound.example": 403,
        "Host: 127.0.0.1.example": 403,
        f"{HOST}\nOrigin: https://page.example": 403,
        f"{HOST}\nOrigin: http://localhost:3000": 403,
        f"{HOST}\nOrigin: null": 403,
        f"{HOST}\nOrigin: moz-extension://abc": 403,
        f"{HOST}\nSec-Fetch-Site: cross-site\nSec-Fetch-Mode: no-cors": 403,
        f"{HOST}\nSec-Fetch-Site: none\nSec-Fetch-Mode: navigate": 403,
        f"{HOST}\nUpgrade: websocket": 426,
        f"Host: LOCALHOST:{gateway.port}\nSec-Fetch-Mode: cors": 200,
        f"{HOST}\nSec-Fetch-Site: none\nSec-Fetch-Mode: no-cors": 200,
        f"{HOST}\nOrigin: vscode-file://vscode-app\nSec-Fetch-Site: cross-site": 200,
    }
    for headers, status in statuses.items():
        assert int((await gateway.exchange(f"GET /v1/responses HTTP/1.1\n{headers}"))[9:12]) == status, (
            headers
        )
    assert len(wire.heads) == 3
    sockets = psutil.Process(gateway.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


async def test_a_stream_passes_chunk_by_chunk_and_leaving_cancels_it(gateway, sim):
    sim.enqueue(Reply("First words, and more.", fault=(gate := Gate())))
    body = Agent(gateway.url).body("Hi")
    async with aiohttp.request(
        "POST", f"{gateway.url}/v1/messages", json=body, headers=all_headers({})
    ) as got:
        await got.content.readuntil(b"First wo")
        assert not gate.disconnected.is_set()
    await gate.disconnected


async def test_leaving_before_any_answer_cancels_the_call(gateway, sim):
    sim.enqueue(gate := Gate("request"))
    asking = asyncio.create_task(Agent(gateway.url).say("Hi"))
    await gate.reached
    asking.cancel()
    await gate.disconnected


async def test_a_broken_upstream_looks_broken(gateway, sim):
    sim.enqueue(Reply("Half of it.", fault=Drop("content")), Drop("request"))
    with pytest.raises(aiohttp.ClientPayloadError):
        await Agent(gateway.url).say("Hi")
    with pytest.raises(AssertionError, match="promptfreeze gateway: No answer from"):
        await Agent(gateway.url).say("Hi")


async def test_an_upstream_that_is_down_is_named_in_the_summary(start):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gateway = await start(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(AssertionError, match="Cannot connect"):
            await Agent(gateway.url).say("Hi")
    said = await gateway.stop()
    assert "The upstream did not answer 1 request" in said and "not recorded" not in said


async def test_an_upstreams_certificate_is_checked_against_the_users_authorities(start, wire, tmp_path):
    authority, certificate = trustme.CA(), tmp_path / "authority.pem"
    authority.cert_pem.write_to_path(certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with await asyncio.start_server(wire.serve, "127.0.0.1", 0, ssl=context) as server:
        url, request = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", f"GET /x HTTP/1.1\n{HOST}"
        assert b"certificate verify failed" in await (await start(url)).exchange(request) and not wire.heads
        for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            assert await (await start(url, **{name: str(certificate)})).exchange(request) == wire.answer


async def test_a_body_past_the_analysts_limit_passes(start, wire):
    gateway, body = await start(wire.url), b" " * (LONGEST_BODY + 1)
    head = f"POST /v1/messages HTTP/1.1\n{HOST}\nContent-Length: {len(body)}"
    assert await gateway.exchange(head, body) == wire.answer and len(wire.bodies[0]) == len(body)
    assert "not recorded: 1 request" in await gateway.stop()


async def test_the_proxy_variables_are_honoured(start, wire, sim):
    proxy = wire.url.replace("//", "//me:pw@")
    await (await start(sim.url, HTTP_PROXY=proxy)).exchange(f"GET /x HTTP/1.1\n{HOST}")
    assert wire.heads[0][0] == f"GET {sim.url}/x HTTP/1.1"
    assert "Proxy-Authorization: Basic bWU6cHc=" in wire.heads[0]
    await (await start(sim.url, HTTP_PROXY=proxy, NO_PROXY="127.0.0.1")).exchange(f"GET /x HTTP/1.1\n{HOST}")
    assert len(wire.heads) == len(sim.other_requests) == 1


async def test_a_frozen_or_dead_analyst_holds_nothing_up_and_its_loss_is_counted(gateway, client):
    agent = Agent(gateway.url, system="word " * 100_000)
    await agent.say("Hi")
    await recorded(client, 1)
    await client.list_tasks()
    forwarder = psutil.Process(gateway.process.pid)
    [analyst] = forwarder.children()
    analyst.send_signal(signal.SIGSTOP)
    try:
        for _ in range(3):
            assert b"message_stop" in await agent.say("More")
    finally:
        analyst.kill()
    assert wait_for_exit(analyst)
    assert b"message_stop" in await agent.say("Again")
    said, report = await gateway.stop(), await client.get_report()
    missed = 5 - report.attempts
    assert 1 <= missed <= 3 and f"not recorded: {plural(missed, 'request')}. The analysis was interr" in said
    assert f"{report.attempts} requests, {dollars(report.cost)}," in said
    assert f"passed on {plural(missed, 'request')} that" in report.notes[0]


async def test_a_suspended_daemon_is_given_up_on_aloud(gateway, client, workspace, tmp_path):
    daemon = psutil.Process(client.server.pid)
    daemon.suspend()
    try:
        await Agent(gateway.url).say("Hi")
        said = await gateway.stop()
    finally:
        daemon.resume()
    assert "Waiting for the daemon" in said and "not recorded: 1 request. The daemon did not answer" in said
    report = await asyncio.to_thread(run_cli, "report", "--days", "1", "-w", str(workspace))
    assert "passed on 1 request that it could not record" in report.stdout
    assert not (await client.get_report(workspace=tmp_path.as_uri())).notes


async def test_it_forwards_without_a_daemon_and_says_so(start, sim, tmp_path):
    (tmp_path / "file").touch()
    gateway = await start(sim.url, PROMPTFREEZE_HOME=str(tmp_path / "file"))
    assert b"message_stop" in await Agent(gateway.url).say("Hi")
    assert "not recorded: 1 request. The state folder cannot be used" in await gateway.stop()


@pytest.mark.parametrize("upstream", ["example", "ftp://127.0.0.1", "http://me:secret@127.0.0.1", "http://["])
def test_a_bad_upstream_is_named_without_repeating_it(upstream, workspace):
    result = run_cli("gateway", "--upstream", upstream, cwd=workspace)
    assert result.returncode == 2 and "upstream" in result.stderr and "secret" not in result.stderr


async def test_one_gateway_is_never_put_before_another(gateway, sim, workspace, monkeypatch):
    result = run_cli("gateway", "--upstream", gateway.url, cwd=workspace)
    assert result.returncode == 2 and "itself a promptfreeze gateway" in result.stderr
    monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.url)
    monkeypatch.setenv("OPENAI_BASE_URL", sim.url)
    result = run_cli("run", "printenv", "ANTHROPIC_BASE_URL", cwd=workspace)
    assert result.stdout.strip() == gateway.url and "itself a promptfreeze gateway" in result.stderr
    await gateway.stop()
    result = run_cli("gateway", "--upstream", gateway.url, "--port", str(gateway.port), cwd=workspace)
    assert result.returncode == 2 and "itself a promptfreeze gateway" in result.stderr


def test_the_address_is_the_same_at_every_start(workspace):
    def first_words() -> bytes:
        command = [*COMMAND, "gateway", "--upstream", "https://reseller.example/v1"]
        with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as gateway:
            address = gateway.stdout.readline()
            gateway.terminate()
        return address

    address = first_words()
    assert address.startswith(b"http://127.0.0.1:") and first_words() == address


async def test_a_port_in_use_is_named(gateway, sim, workspace, home: Home):
    result = run_cli("gateway", "--upstream", sim.url, "--port", str(gateway.port), cwd=workspace)
    assert result.returncode == 2 and f"Port {gateway.port} cannot be used" in result.stderr
    assert not os.path.exists(home.address_file)
