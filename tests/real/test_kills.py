"""200 times `kill -9`, at random moments of real work."""

import pytest

from tests.conversations.kills import kill_repeatedly


# Each round starts new tasks in a new store, so that the histories stay short.
@pytest.mark.parametrize("seed", range(8))
async def test_25_kills_lose_nothing_and_keep_every_prefix(home, workspace, seed):
    assert await kill_repeatedly(home, workspace, kills=25, seed=seed) > 25
