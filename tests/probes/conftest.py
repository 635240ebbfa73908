from collections.abc import AsyncIterator

import pytest

from promptfreeze.app.app import App
from promptfreeze.app.probes import run
from promptfreeze_protocol.client import Client
from tests.support import Clock, in_process_daemon


@pytest.fixture
def clock() -> Clock:
    return Clock()


@pytest.fixture
async def app(home, clock, monkeypatch) -> AsyncIterator[App]:
    monkeypatch.setattr(run, "SETTLE_SECONDS", 0)
    async with in_process_daemon(home, clock) as app:
        yield app


@pytest.fixture
async def client(app, home, workspace) -> AsyncIterator[Client]:
    async with await Client.connect([workspace], home, start=False) as client:
        yield client
