"""Each fault hits a daemon in a process of its own."""

import pytest


@pytest.fixture
def store(home):
    return home.state_dir / "promptfreeze.db"
