"""The daemon runs on the test's own loop, unless a module overrides `daemon`."""

import pytest

from tests.simulator import ANTHROPIC, APIS
from tests.support import in_process_daemon
from tests.support.conversations import Chat


@pytest.fixture
async def daemon(home):
    async with in_process_daemon(home) as app:
        yield app


@pytest.fixture
async def client(daemon, connect):
    async with await connect() as connected:
        yield connected


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def chat(client, sim, workspace, api):
    """A task on each API in turn."""
    return await Chat.open(client, sim, workspace, api)


@pytest.fixture
async def claude(client, sim, workspace):
    """For what does not depend on the API."""
    return await Chat.open(client, sim, workspace, ANTHROPIC)
