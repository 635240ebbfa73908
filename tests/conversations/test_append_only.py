"""Whatever a host does, a request extends its thread's last one, or names why not."""

from dataclasses import replace

import pytest

from promptfreeze_protocol.client import Client
from tests.simulator import APIS
from tests.simulator.sdk_types import validate_request
from tests.support import in_process_daemon
from tests.support.conversations import Chat

from .walk import Walk

RESTARTS, STEPS = 4, 30


@pytest.mark.parametrize("seed", range(6))
async def test_a_random_host(home, workspace, sim, seed):
    walk = None
    for _ in range(RESTARTS):
        async with in_process_daemon(home), await Client.connect([workspace], home) as client:
            if walk is None:
                walk = Walk(await Chat.open(client, sim, workspace, APIS[seed % 3]), workspace, seed)
            walk.chat = replace(walk.chat, client=client)
            for _ in range(STEPS):
                await walk.step()
    assert not sim.rejections
    assert walk.breaks["none"] > 15 and len(walk.breaks) > 3
    for record in sim.requests[::10]:
        validate_request(record.api, record.body)
