"""The one daemon of a store: how it starts, is found, is replaced and leaves."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil
import pytest

from promptfreeze.app.app import App
from promptfreeze.server.daemon import running
from promptfreeze_protocol import VERSION, launcher
from promptfreeze_protocol.address import TOKEN_BYTES, Address
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from tests.support import kill_daemon, start_version, write_config
from tests.support.stdio import frame


def daemons(home: Home) -> list[int]:
    """The test's own daemon processes, whether they serve or not."""
    processes = psutil.process_iter(["cmdline"])
    return [found.pid for found in processes if (found.info["cmdline"] or [""])[-1] == home.state_folder]


async def only_daemon(home: Home) -> int:
    while len(found := daemons(home)) > 1:  # Those that lost the race are leaving.
        await asyncio.sleep(0.01)
    return found[0]


def address_of(home: Home) -> Address:
    address = Address.read(home)
    assert address
    return address


async def exit_of(process: psutil.Process) -> None:
    while not await asyncio.to_thread(launcher.wait_for_exit, process):
        pass


async def test_five_clients_starting_at_once_get_one_daemon(home: Home, start_peer: Any) -> None:
    peers = [await start_peer() for _ in range(5)]
    await asyncio.gather(*(peer.initialize() for peer in peers))
    pids = {(await peer.call("promptfreeze/daemonStatus"))["pid"] for peer in peers}
    assert pids == {await only_daemon(home)}
    assert home.log_path.read_text().count("listening") == 1


async def test_the_daemon_takes_nothing_from_the_client_that_started_it(
    home: Home, start_peer: Any, workspace: Path
) -> None:
    home.runtime_dir.mkdir(mode=0o755, parents=True)
    environment = os.environ | {"API_KEY": "k", "HTTPS_PROXY": "p", "XDG_RUNTIME_DIR": str(workspace)}
    peer = await start_peer(cwd=workspace, env=environment)
    await peer.initialize()
    async with await Client.connect(start=False) as client:
        daemon = psutil.Process(client.server.pid)
    assert daemon.environ().keys() <= {"PATH", "HOME", "USERPROFILE", "TEMP", "PYTHONUSERBASE"}
    assert Path(daemon.cwd()) == home.state_dir.resolve()
    assert daemon.ppid() != peer.process.pid
    assert os.getsid(daemon.pid) != os.getsid(peer.process.pid)
    assert Path(address_of(home).endpoint).is_socket()
    assert [folder.stat().st_mode & 0o777 for folder in (home.state_dir, home.runtime_dir)] == [0o700] * 2
    assert home.log_path.stat().st_mode & 0o077 == 0


async def test_without_start_no_daemon_is_started(home: Home) -> None:
    with pytest.raises(Refusal, match="not running") as refusal:
        await Client.connect(start=False)
    assert refusal.value.reason == "daemon_unavailable"
    assert not launcher.stop_daemon(home)
    assert not home.state_dir.exists()


async def test_a_killed_daemons_socket_is_replaced(home: Home, connect: Any, workspace: Path) -> None:
    first = await connect()
    task = await first.open_task(workspace=workspace.as_uri())
    kill_daemon(home)
    assert Path(address_of(home).endpoint).is_socket()
    assert not launcher.stop_daemon(home)
    second = await connect()
    assert second.server.pid != first.server.pid
    assert (await second.get_task(task_id=task.task_id)).snapshot == task.snapshot


async def test_a_copied_home_does_not_reach_the_originals_daemon(
    home: Home, client: Client, tmp_path: Path
) -> None:
    copy = Home.at(tmp_path)
    shutil.copytree(home.state_dir, copy.state_dir, ignore=shutil.ignore_patterns("*.sock"))
    with pytest.raises(Refusal, match="not running"):
        await Client.connect(home=copy, start=False)


async def test_a_daemon_whose_state_was_deleted_leaves_its_successor_alone(home: Home, connect: Any) -> None:
    orphan = await connect()
    process = psutil.Process(orphan.server.pid)
    shutil.rmtree(home.state_dir)
    try:
        successor = await connect()
    finally:
        await orphan.stop_daemon()
    await exit_of(process)
    assert (await connect(start=False)).server == successor.server


async def test_a_home_too_deep_for_a_socket_works(tmp_path: Path) -> None:
    deep = Home.at(tmp_path / ("ü" * 60) / ("x " * 60))
    try:
        await (await Client.connect(home=deep)).close()
        killed = Path(address_of(deep).endpoint)
        kill_daemon(deep)
        async with await Client.connect(home=deep) as client:
            assert (await client.daemon_status()).config_path == deep.config_file
        folder = Path(address_of(deep).endpoint).parent
        assert folder.stat().st_mode & 0o777 == 0o700
    finally:
        launcher.stop_daemon(deep)
    assert not killed.parent.exists()
    assert not folder.exists()


async def test_tcp_needs_the_secret(home: Home, start_peer: Any, connect: Any) -> None:
    write_config(home, 'transport = "tcp"')
    await (await start_peer()).initialize()
    address = address_of(home)
    listening = [c.laddr for c in psutil.Process(address.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", int(address.endpoint))]
    with address.open_socket(60) as stranger:
        stranger.sendall(b"0" * TOKEN_BYTES + frame({"id": 1, "method": "initialize"}))
        assert stranger.recv(100) == b""
    assert (await (await connect()).daemon_status()).clients == 2
    address.proof = b"1" * TOKEN_BYTES
    assert address.dial() is None


async def test_the_daemon_leaves_when_idle_but_not_before(home: Home, connect: Any) -> None:
    write_config(home, "idle_exit_seconds = 0.01")
    staying, leaving = await connect(), await connect()
    daemon = psutil.Process(staying.server.pid)
    await leaving.close()
    await asyncio.sleep(0.1)
    assert (await staying.daemon_status()).pid == daemon.pid
    await staying.close()
    await exit_of(daemon)
    assert Address.read(home) is None


async def test_an_open_request_keeps_a_daemon_without_clients(home: Home, monkeypatch: Any) -> None:
    write_config(home, "idle_exit_seconds = 0.01")
    home.make_private()
    answers = [True, True, False]
    monkeypatch.setattr(App, "busy", property(lambda _: answers.pop(0)))
    async with running(home) as daemon:
        await (await Client.connect()).close()
        await daemon.wait_until_done()
    assert answers == []


async def test_the_log_level_follows_the_config(home: Home, client: Client, workspace: Path) -> None:
    task = await client.open_task(workspace=workspace.as_uri())
    usage = {"input_tokens": 5000, "cache_read_input_tokens": 5000, "cache_creation_input_tokens": 0}
    for level in ("info", "debug"):
        write_config(home, f'log_level = "{level}"')
        await client.daemon_status()
        await client.report_usage(task_id=task.task_id, usage=usage)
        assert (" DEBUG " in home.log_path.read_text()) == (level == "debug")


@pytest.mark.parametrize("how", ["stop_daemon", "request", "signal"])
async def test_stopping_is_clean(home: Home, client: Client, how: str) -> None:
    daemon = psutil.Process(client.server.pid)
    if how == "stop_daemon":
        assert await asyncio.to_thread(launcher.stop_daemon, home)
        assert daemons(home) == []
    elif how == "request":
        await client.stop_daemon()
    else:
        daemon.terminate()
    await client.wait_closed()
    await exit_of(daemon)
    assert home.log_path.read_text().endswith("Stopped\n")
    assert {path.suffix for path in home.runtime_dir.iterdir()} <= {".lock"}


async def test_a_hung_daemon_is_stopped_by_force(home: Home, client: Client, monkeypatch: Any) -> None:
    monkeypatch.setattr(launcher, "_STOP_SECONDS", 0.2)
    daemon = psutil.Process(client.server.pid)
    daemon.send_signal(signal.SIGSTOP)
    assert launcher.stop_daemon(home)
    await exit_of(daemon)


async def test_an_upgrade_replaces_the_daemon_under_its_clients(
    home: Home, connect: Any, workspace: Path
) -> None:
    start_version(home, "0.0.9")
    attached = await connect(start=False)
    assert attached.server.version == "0.0.9"
    task = await attached.open_task(workspace=workspace.as_uri())
    upgraded = await asyncio.gather(connect(), connect())
    await attached.wait_closed()
    start_version(home, "0.0.9")  # What the older client does when it loses its daemon.
    assert {client.server[1:] for client in upgraded} == {(VERSION, await only_daemon(home))}
    assert (await upgraded[0].get_task(task_id=task.task_id)).snapshot == task.snapshot


@pytest.mark.parametrize(
    ("theirs", "ours", "outdated"),
    [
        ("0.9.0", "0.10.0", True),
        ("0.10.0", "0.9.0", False),
        ("1.0.0rc1", "1.0.0", True),
        ("1.0.0rc1", "1.0.0rc2", True),
        ("1.0.0", "1.0.0.dev3", False),
        ("1.0.0", "1.0.0", False),
    ],
)
def test_only_a_newer_version_replaces_a_daemon(
    monkeypatch: Any, theirs: str, ours: str, outdated: bool
) -> None:
    monkeypatch.setattr("promptfreeze_protocol.address.VERSION", ours)
    assert Address(1, theirs, "", b"", b"").is_outdated is outdated


async def test_a_failure_to_start_reaches_both_kinds_of_client(
    home: Home, connect: Any, start_peer: Any
) -> None:
    await connect()
    await asyncio.to_thread(launcher.stop_daemon, home)
    (store,) = [
        path for path in home.state_dir.iterdir() if path.is_file() and b"SQLite" in path.read_bytes()[:6]
    ]
    store.write_bytes(b"not a database" * 1000)
    with pytest.raises(Refusal, match="could not start") as refusal:
        await connect()
    assert store.name in refusal.value.message
    peer = await start_peer(stderr=subprocess.DEVNULL)
    assert (await peer.request("initialize", {}))["error"] == refusal.value.to_wire()
    assert await peer.exit_status() == 1
    assert store.read_bytes() == b"not a database" * 1000


async def test_an_unusable_home_is_named(tmp_path: Path, home: Home, monkeypatch: Any) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(Refusal, match=r"state folder cannot be used.*file"):
        await Client.connect(home=Home.at(tmp_path / "file"))
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(Refusal, match="belongs to another user"):
        await Client.connect(home=home)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG folders")
def test_the_default_home_follows_xdg(monkeypatch: Any, tmp_path: Path) -> None:
    monkeypatch.delenv("PROMPTFREEZE_HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "relative")
    home = Home.from_environment()
    assert home.config_path == tmp_path / "promptfreeze/config.toml"
    assert home.state_dir == Path.home() / ".local/state/promptfreeze"


async def test_attaching_imports_nothing_heavy(client: Client, start_peer: Any) -> None:
    peer = await start_peer(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, stderr=subprocess.PIPE)
    await peer.initialize()
    await peer.close()
    lines = (await peer.process.stderr.read()).decode().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "promptfreeze.relay" in imported
    assert not imported & {"asyncio", "pydantic", "pygls", "orjson", "click", "subprocess", "psutil"}
