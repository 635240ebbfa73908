"""What the daemon sends for a client goes by that client's proxy and certificates, and by no other's."""

import asyncio
import base64
import os
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme

from promptfreeze.adapters.network import http_url, is_local_server
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.network import network_variables
from tests.support import run_cli
from tests.support.costs import KEY, Rig

PASSWORD = "hunter2-p4ss"


async def pour(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


class Office:
    """The simulator behind TLS from a private authority, and a proxy to it that wants a password."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.through_proxy = 0

    async def provider(self, reader, writer):
        await self._join(reader, writer, urlsplit(self.rig.sim.url).port, counted=False)

    async def proxy(self, reader, writer):
        if base64.b64encode(f"me:{PASSWORD}".encode()) not in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 407 Who?\r\ncontent-length: 0\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await self._join(reader, writer, self.port, counted=True)

    async def _join(self, reader, writer, port, counted):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        onward = asyncio.create_task(pour(far_reader, writer))
        with suppress(OSError):
            while data := await reader.read(65536):
                self.through_proxy += counted * len(data)
                far_writer.write(data)
        far_writer.close()
        await onward


@pytest.fixture
async def office(rig: Rig, tmp_path, monkeypatch):
    office, authority = Office(rig), trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    provider = await asyncio.start_server(office.provider, "127.0.0.1", ssl=context)
    proxy = await asyncio.start_server(office.proxy, "127.0.0.1")
    office.port, proxy_port = (server.sockets[0].getsockname()[1] for server in (provider, proxy))
    for name in network_variables():
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    route = rig.route("office", "anthropic", "claude-sonnet-5-5", "anthropic-messages")
    await rig.configure(route.replace(rig.sim.url, f"https://127.0.0.1:{office.port}"), pings=True)
    office.environment = {"https_proxy": f"me:{PASSWORD}@127.0.0.1:{proxy_port}", "SSL_CERT_FILE": "ca.pem"}
    monkeypatch.chdir(tmp_path)
    yield office
    provider.close()
    proxy.close()


async def connect_with(rig: Rig, environment: dict[str, str]) -> None:
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        rig.client = await rig.connect()


async def test_requests_and_pings_take_their_own_clients_way(rig: Rig, office: Office) -> None:
    plain = rig.client
    await connect_with(rig, office.environment)
    task = await rig.open("office")
    await rig.say(task, 95_000)
    assert (sent := office.through_proxy) > 380_000
    await rig.wait(300)
    assert len(rig.pings) == 1 and office.through_proxy > sent + 380_000

    sent, rig.client = office.through_proxy, plain
    with pytest.raises(Refusal, match="SSL_CERT_FILE"):
        await rig.say(task)
    await connect_with(rig, office.environment | {"NO_PROXY": "example.com, 127.0.0.1"})
    await rig.send(task)
    assert rig.answer.status == "completed" and office.through_proxy == sent


@pytest.mark.parametrize(
    ("prefix", "cause"), [("http://no", "proxy refused"), ("socks5://", "not an HTTP proxy")]
)
async def test_a_bad_proxy_is_named_and_its_password_kept_nowhere(
    rig: Rig, office: Office, prefix, cause
) -> None:
    await connect_with(rig, {"HTTPS_PROXY": prefix + office.environment["https_proxy"]})
    with pytest.raises(Refusal, match=cause) as refused:
        await rig.say(await rig.open("office"))
    assert PASSWORD not in str(refused.value.to_wire()) and not rig.sim.requests
    files = [path for path in rig.home.state_dir.rglob("*") if path.is_file()]
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


async def test_a_host_behind_the_relay_and_the_commands_do_the_same(
    rig: Rig, office: Office, start_peer
) -> None:
    task = await rig.open("office")
    await rig.client.add_message(thread_id=task.thread_id, content="Hi")
    peer = await start_peer(env=os.environ | office.environment)
    await peer.initialize()
    await peer.call("promptfreeze/generate", {"threadId": task.thread_id, "apiKey": KEY})
    for arguments in (["ask", "--route", "office", "Hi"], ["probe", "office", "--yes"]):
        sent, environment = office.through_proxy, office.environment | {"ANTHROPIC_API_KEY": KEY}
        done = await asyncio.to_thread(run_cli, *arguments, env=environment)
        assert office.through_proxy > sent > 0 and done.returncode != 2, done.stderr


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
async def test_a_local_model_server_is_reached_past_the_proxy(rig: Rig, office: Office, variable) -> None:
    await connect_with(rig, {variable: "socks5://127.0.0.1:1"})
    await rig.say(await rig.open("claude"))
    assert rig.answer.status == "completed"


def test_which_servers_are_local() -> None:
    local = ["localhost", "[::1]:80", "0.0.0.0", "192.168.1.5", "100.64.0.7", "gpu", "host.docker.internal"]
    urls = [f"http://{host}/v1" for host in local] + ["http://example.com", "http://8.8.8.8", "https://gpu"]
    assert [is_local_server(http_url(url)) for url in urls] == [True] * len(local) + [False] * 3
