"""Each fault hits a daemon in a process of its own."""

import pytest

from tests.simulator import Simulator


@pytest.fixture
async def sim():
    async with Simulator() as simulator:
        yield simulator


@pytest.fixture
def store(home):
    return home.state_dir / "promptfreeze.db"
