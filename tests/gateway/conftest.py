import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.simulator import Simulator
from tests.support.gateway import RunningGateway, Wire


@pytest.fixture(autouse=True)
def no_inherited_endpoints(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(_AGENT_VARIABLES):
            monkeypatch.delenv(name)


_AGENT_VARIABLES = ("ANTHROPIC_", "OPENAI_", "CLAUDE_", "CODEX_", "OPENCODE_", "AIDER_", "ENABLE_TOOL_SEARCH")


@pytest.fixture
async def wire() -> AsyncIterator[Wire]:
    wire = Wire()
    async with await asyncio.start_server(wire.serve, "127.0.0.1", 0) as server:
        wire.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield wire


@pytest.fixture
async def start(workspace: Path) -> AsyncIterator[Callable[..., Awaitable[RunningGateway]]]:
    async with AsyncExitStack() as stack:

        async def start(upstream: str, **environment: str) -> RunningGateway:
            gateway = await RunningGateway.start(upstream, workspace, environment)
            stack.push_async_callback(gateway.stop)
            return gateway

        yield start


@pytest.fixture
async def gateway(start: Callable[..., Awaitable[RunningGateway]], sim: Simulator) -> RunningGateway:
    return await start(sim.url)
