"""Fixtures for every test. None can reach the real home folder, and none leaves a daemon behind."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import pytest

from promptfreeze_protocol.address import Address
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.simulator import Simulator
from tests.support import StdioPeer, kill_daemon

_MOVES_FILES = ("XDG_", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENCODE_DB", "CLINE_")


def pytest_configure() -> None:
    """A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Home]:
    """The test's own `PROMPTFREEZE_HOME`, inside its own `HOME`. No daemon runs until a client connects."""
    user = tmp_path_factory.mktemp("u")
    home = Home.at(user / "pf")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_MOVES_FILES)]:
            patch.delenv(name)
        patch.setenv("HOME", str(user))
        patch.setenv("USERPROFILE", str(user))
        patch.setenv("PROMPTFREEZE_HOME", str(user / "pf"))
        yield home
    kill_daemon(home)
    if (address := Address.read(home)) and address.endpoint.startswith("/tmp/promptfreeze-"):
        Path(address.endpoint).unlink()
        Path(address.endpoint).parent.rmdir()


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    folder = tmp_path.resolve() / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
async def sim() -> AsyncIterator[Simulator]:
    """A provider on the test's own loop."""
    async with Simulator() as simulator:
        yield simulator


@pytest.fixture
async def connect(home: Home, workspace: Path) -> AsyncIterator[Callable[..., Awaitable[Client]]]:
    """`await connect()` gives another client of the workspace; `folders=[...]` picks other folders."""
    async with AsyncExitStack() as stack:

        async def connect(folders: list[Path] | None = None, start: bool = True) -> Client:
            client = await Client.connect([workspace] if folders is None else folders, home, start)
            return await stack.enter_async_context(client)

        yield connect


@pytest.fixture
async def client(connect: Callable[..., Awaitable[Client]]) -> Client:
    return await connect()


@pytest.fixture
async def start_peer(home: Home) -> AsyncIterator[Callable[..., Awaitable[StdioPeer]]]:
    """`await start_peer()` runs the real relay, with nothing sent yet."""
    async with AsyncExitStack() as stack:

        async def start_peer(*flags: str, **options: Any) -> StdioPeer:
            peer = await StdioPeer.start(*flags, **options)
            stack.push_async_callback(peer.close)
            return peer

        yield start_peer


@pytest.fixture
async def peer(start_peer: Callable[..., Awaitable[StdioPeer]], workspace: Path) -> StdioPeer:
    """A raw stdio peer, initialized with the workspace."""
    peer = await start_peer()
    await peer.initialize(workspace)
    return peer
