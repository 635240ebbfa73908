"""Pings and the longer TTL, as the provider sees them."""

import asyncio

import pytest
from pytest import approx

from promptfreeze_protocol.models.tasks import Task
from tests.simulator import Gate, overloaded
from tests.support.costs import HOUR_WRITE, KEY, READ, WRITE, Rig

HOUR, DAY = 3_600, 86_400
PING = 0.0101
"""A little above what a ping costs after `start`."""


async def start(rig: Rig, route: str = "claude") -> Task:
    task = await rig.open(route)
    await rig.say(task, 95_000)
    return task


def spent(rig: Rig) -> float:
    return sum(ping.usage.total_cost for ping in rig.pings)


def long_writes(rig: Rig) -> int:
    return sum(rig.sim.bill.written_by_ttl.get(ttl, 0) for ttl in ("1h", "12h"))


@pytest.mark.parametrize("route", ["claude", "gpt"])
@pytest.mark.parametrize("consent", [None, "pings", "long_ttl"])
async def test_each_needs_its_own_consent(rig: Rig, route: str, consent: str | None) -> None:
    await rig.configure(**({consent: True} if consent else {}))
    task = await start(rig, route)
    await rig.wait(2_400)
    attempt = await rig.say(task)
    assert (bool(rig.pings), bool(long_writes(rig))) == (consent == "pings", consent == "long_ttl")
    assert attempt.explanation.reason == ("hit" if consent else "expired")
    assert ((await rig.current(task)).keep_warm is not None) == (consent == "pings")


async def test_savings_are_net_of_pings(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    await rig.wait(900)
    current = await rig.current(task)
    assert current.health.warm_until == rig.pings[-1].time + 300 and current.health.sample_count == 1
    await rig.say(task)
    kept, status = rig.sim.requests[0].usage.prompt, (await rig.current(task)).keep_warm
    assert status and (status.pings, status.spent) == (3, approx(3 * kept * READ))
    assert status.saved == approx(kept * (WRITE - READ) - 3 * kept * READ)
    assert all(ping.key == KEY and not ping.usage.written + ping.usage.output for ping in rig.pings)


async def test_pings_stop_at_break_even_and_a_later_miss_is_priced(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    await rig.wait(3 * HOUR)
    assert len(rig.pings) == 24 == round((WRITE - READ) / READ)
    assert (await rig.say(task)).explanation.reason == "expired"
    status = (await rig.current(task)).keep_warm
    assert status and status.saved == approx(-spent(rig))


async def test_the_cap_on_one_pause(rig: Rig) -> None:
    await rig.configure(pings=True, gap_cap_usd=3 * PING)
    task = await start(rig)
    for pauses in (1, 2):
        await rig.wait(HOUR)
        assert len(rig.pings) == 3 * pauses
        await rig.say(task, 1)


async def test_the_daily_cap_holds_across_restarts_deletion_and_clock_jumps(rig: Rig) -> None:
    for jump in (0, 0, -3 * DAY, 3 * DAY, HOUR):
        await rig.configure(pings=True, daily_cap_usd=4 * PING)
        await rig.jump(jump)
        task = await start(rig)
        await rig.wait(900)
        await rig.client.delete_task(task_id=task.task_id)
    assert len(rig.pings) == 4 and spent(rig) <= 4 * PING
    await rig.jump(DAY)
    await start(rig)
    await rig.wait(HOUR)
    assert len(rig.pings) == 8


async def test_a_clock_that_was_far_ahead_blocks_pings_for_one_day(rig: Rig) -> None:
    await rig.configure(pings=True, daily_cap_usd=PING)
    for jump, pings in ((400 * DAY, 1), (-400 * DAY, 1), (DAY, 2)):
        await rig.jump(jump)
        await start(rig)
        await rig.wait(900)
        assert len(rig.pings) == pings


async def test_threads_that_fall_due_together_share_the_daily_cap(rig: Rig) -> None:
    await rig.configure(pings=True, daily_cap_usd=2 * PING)
    for _ in range(4):
        await start(rig)
    await rig.wait(HOUR)
    assert len(rig.pings) == 2


@pytest.mark.parametrize("jump", [297, 8 * HOUR, -200])
async def test_no_ping_after_sleep_or_when_the_age_is_unknown(rig: Rig, jump: int) -> None:
    await rig.configure(pings=True)
    await start(rig)
    await rig.jump(jump)
    await rig.wait(HOUR)
    assert not rig.pings


@pytest.mark.parametrize("trouble", ["evicted", "failed"])
async def test_a_ping_that_wrote_or_failed_is_the_last(rig: Rig, trouble: str) -> None:
    await rig.configure(pings=True)
    await start(rig)
    rig.sim.evict() if trouble == "evicted" else rig.sim.enqueue(overloaded())
    await rig.wait(HOUR)
    assert len(rig.pings) == 1


@pytest.mark.parametrize("ending", ["leave", "close", "delete", "rebuild", "pause"])
async def test_what_ends_pings(rig: Rig, ending: str) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    await rig.wait(280)
    if ending == "leave":
        await rig.client.close()
        watcher = await rig.connect()
        while (await watcher.daemon_status()).clients > 1:
            await asyncio.sleep(0)
    elif ending == "rebuild":
        (rig.workspace / "AGENTS.md").write_text("Use tabs.\n")
        await rig.client.refresh_prompt(task_id=task.task_id)
    else:
        call = {"close": "close_task", "delete": "delete_task", "pause": "pause_keep_warm"}[ending]
        await getattr(rig.client, call)(task_id=task.task_id)
    await rig.wait(HOUR)
    assert len(rig.pings) == 1


async def test_a_pause_survives_a_restart_and_can_be_lifted(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    await rig.client.pause_keep_warm(task_id=task.task_id)
    await rig.configure(pings=True)
    await rig.say(task)
    await rig.wait(280)
    assert not rig.pings
    await rig.client.pause_keep_warm(task_id=task.task_id, paused=False)
    await rig.wait(10)
    assert len(rig.pings) == 1


async def test_a_ping_in_flight_still_counts_when_the_daemon_stops(rig: Rig) -> None:
    await rig.configure(pings=True, daily_cap_usd=PING)
    await start(rig)
    rig.sim.enqueue(gate := Gate())
    ticking = asyncio.create_task(rig.jump(280))
    await gate.reached
    await rig.configure(pings=True, daily_cap_usd=PING)
    await ticking
    await start(rig)
    await rig.wait(HOUR)
    assert len(rig.pings) == 1


async def test_a_ping_overtaken_by_the_next_turn_is_recorded_and_changes_nothing(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    rig.sim.enqueue(gate := Gate())
    ticking = asyncio.create_task(rig.jump(280))
    await gate.reached
    rig.clock.advance(5)
    await rig.say(task)
    gate.release()
    await ticking
    current = await rig.current(task)
    assert current.health.warm_until == rig.clock.now + 300
    assert current.cost.total == approx(rig.sim.bill.total_cost)


async def test_the_timer_sends_a_ping_by_itself(rig: Rig) -> None:
    await rig.configure(
        rig.route("brief", "anthropic", "claude-sonnet-5-5", "anthropic-messages")
        + "facts = { ttl_seconds = 1 }\n",
        pings=True,
    )
    await start(rig, "brief")
    rig.clock.advance(0.95)
    assert (await rig.sim.arrived(2)).usage.read


@pytest.mark.parametrize(
    ("pause", "pings", "long_ttl"), [(20, False, False), (320, True, False), (3_000, False, True)]
)
async def test_the_record_decides_between_consents(rig: Rig, pause: int, pings: bool, long_ttl: bool) -> None:
    for _ in range(10):
        task = await rig.open()
        for _ in range(3):
            await rig.say(task, 5_000)
            await rig.jump(pause)
        await rig.jump(DAY)
    await rig.configure(pings=True, long_ttl=True)
    task = await start(rig)
    await rig.wait(pause)
    assert (await rig.say(task)).explanation.reason == "hit"
    await rig.wait(HOUR * 3)
    assert bool(long_writes(rig)) == long_ttl
    # One ping bridges the recorded pauses, so a conversation's end wastes only one.
    assert len(rig.pings) == 2 * pings


async def test_side_branches_that_are_never_resumed_get_no_pings(rig: Rig) -> None:
    async def branch(task: Task) -> None:
        fork = await rig.client.fork_thread(message_id=rig.answer.id)
        await rig.say(task, 10, fork.thread_id)

    task = await start(rig)
    for _ in range(10):
        await branch(task)
        await rig.jump(400)
        await rig.say(task, 10)
    await rig.configure(pings=True)
    await rig.say(task, 10)
    await branch(task)
    await rig.wait(HOUR)
    assert [ping.blocks for ping in rig.pings] == [rig.sim.requests[21].blocks]


async def test_a_warm_task_keeps_its_ttl_and_withdrawal_is_at_once(rig: Rig) -> None:
    task = await start(rig)
    await rig.configure(long_ttl=True)
    assert (await rig.say(task)).explanation.reason == "hit" and not long_writes(rig)
    await rig.wait(400)
    why = (await rig.say(task)).explanation
    assert why.lost_tokens and why.lost_cost == approx(why.lost_tokens * (HOUR_WRITE - READ))
    assert (await rig.current(task)).health.warm_until == rig.clock.now + HOUR
    await rig.configure()
    await rig.say(task)
    assert b'"ttl"' not in rig.sim.requests[-1].raw


async def test_a_switch_of_model_stops_the_old_models_pings(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await start(rig)
    await rig.client.update_task(task_id=task.task_id, inputs={"route": "haiku"})
    await rig.client.get_prompt(task_id=task.task_id)
    await rig.wait(600)
    assert rig.pings == []
