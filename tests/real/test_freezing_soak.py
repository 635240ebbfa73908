"""Conversations come and go through a freezing gateway, which ends where it began."""

import psutil

from tests.freezing.careless import RULES, Agent
from tests.freezing.test_processes import RULE, stored, turn
from tests.freezing.test_processes import start as start
from tests.gateway.conftest import no_inherited_endpoints as no_inherited_endpoints
from tests.simulator import text_of


async def test_many_conversations_under_a_cap_on_memory(start, sim, connect, home):
    client, gateway = await connect(), await start("--freeze")
    process = psutil.Process(gateway.process.pid)
    process.rlimit(psutil.RLIMIT_AS, (2**31, 2**31))

    async def held_after(first: int, count: int) -> tuple[int, int]:
        for number in range(first, first + count):
            agent = Agent(system=[*RULES, f"{RULE} {number}"], headers={"x-session-id": str(number)})
            agent.ask(f"Question {number}. {text_of(10_000)}")
            await turn(gateway, sim, agent)
            agent.system.append("Be brief.")
            assert "instructions-update" in (await turn(gateway, sim, agent)).text
            sim.requests.clear()
            # Copies that wait for a busy analyst take memory too, up to their own limit.
            while (await client.daemon_status()).tasks <= number:
                await client.next_notification()
        return process.memory_info().rss, process.num_fds()

    # The first round fills the caches. The second brings 8 MB of new text.
    (memory, descriptors), (memory_after, descriptors_after) = (
        await held_after(0, 160),
        await held_after(160, 160),
    )
    assert memory_after - memory < 4 * 2**20 and descriptors_after <= descriptors + 2
    await gateway.stop()
    assert b"Question" not in stored(home)
    await client.purge_tasks(older_than_days=0, include_open=True)
    assert b"zebra" not in stored(home)
