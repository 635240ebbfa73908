"""Pings last only while their client stays, and while the next request would read what they keep."""

import asyncio

import pytest

from promptfreeze_protocol.models.tasks import Task
from tests.support.costs import Rig


@pytest.fixture
async def task(rig: Rig) -> Task:
    await rig.configure('[profiles.terse]\nproject_contract = "Be terse."', pings=True)
    task = await rig.open()
    await rig.say(task, 95_000)
    return task


@pytest.mark.parametrize(("leaver", "pings", "reason"), [("first", 2, "hit"), ("last", 0, "expired")])
async def test_pings_end_only_with_the_client_that_sent_the_last_turn(rig, task, leaver, pings, reason):
    first, last = rig.client, await rig.connect()
    rig.client = last
    await rig.say(task)
    gone, rig.client = (first, last) if leaver == "first" else (last, first)
    await gone.close()
    while (await rig.client.daemon_status()).clients > 1:
        await asyncio.sleep(0.01)
    await rig.wait(600)
    assert (len(rig.pings), (await rig.say(task)).explanation.reason) == (pings, reason)


@pytest.mark.parametrize("inputs", [{"route": "haiku"}, {"route": "gpt"}, {"profile": "terse"}])
async def test_a_cache_that_the_task_has_left_gets_no_pings(rig, task, inputs):
    await rig.client.update_task(task_id=task.task_id, inputs=inputs)
    await rig.wait(600)
    assert not rig.pings


async def test_a_model_changed_in_the_config_gets_no_more_pings(rig, task):
    await rig.wait(300)
    path = rig.home.config_path
    path.write_text(path.read_text().replace("claude-sonnet-5-5", "claude-haiku-5-5"))
    assert (await rig.current(task)).route.model == "claude-haiku-5-5"
    await rig.wait(600)
    assert len(rig.pings) == 1


@pytest.mark.parametrize(
    "changes", [[{"route": "haiku"}, {"route": "claude"}], [{"kernel": "Be brief."}], [{"mode": "plan"}]]
)
async def test_pings_go_on_after_changes_that_keep_the_cache(rig, task, changes):
    for inputs in changes:
        await rig.client.update_task(task_id=task.task_id, inputs=inputs)
    await rig.wait(600)
    assert (len(rig.pings), (await rig.say(task)).explanation.reason) == (2, "hit")
