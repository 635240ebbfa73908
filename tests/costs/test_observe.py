"""The rollout `observe` says what `enabled` would have added and saved. The simulator's bills must agree."""

import json

import pytest
from pytest import approx

from promptfreeze.core.wording import dollars
from tests.support.costs import ROUTES, Rig

ROLLOUTS = ("observe", "off", "enabled")
# Each turn's tokens, and the seconds before it.
CONVERSATIONS = {
    "one request": [(1_000, 0)],
    "steady": [(1_000, 20)] * 8,
    "large results": [(200, 5), (30_000, 5), (500, 60), (12_000, 5), (100, 5)],
    "with a pause": [(1_000, 10)] * 3 + [(1_000, 900)] + [(1_000, 10)] * 3,
    "ending in pauses": [(1_000, 10)] * 3 + [(1_000, 900)] * 2,
    "only pauses": [(1_000, 900)] * 4,
}


async def configure(rig: Rig, name: str) -> None:
    routes = (rig.route(each, *ROUTES[name]).replace('"enabled"', f'"{each}"') for each in ROLLOUTS)
    await rig.configure("".join(routes))


@pytest.mark.parametrize("name", CONVERSATIONS)
async def test_the_saving_comes_true(rig: Rig, name):
    await configure(rig, "claude")
    bills, tasks = {}, {}
    for rollout in ("observe", "enabled"):
        task, first = await rig.open(rollout), len(rig.sim.requests)
        for tokens, seconds in CONVERSATIONS[name]:
            await rig.jump(seconds)
            await rig.say(task, tokens)
        bills[rollout] = sum(record.usage.total_cost for record in rig.sim.requests[first:])
        tasks[rollout] = await rig.current(task)
    saved, promised = bills["observe"] - bills["enabled"], tasks["observe"].cost.markers_would_save
    assert promised == approx(saved, rel=0.02)
    [notice] = tasks["observe"].view.notices
    assert dollars(abs(promised)) in notice and ("saved" in notice) == (saved > 0)
    assert tasks["enabled"].view.notices == []


@pytest.mark.parametrize("name", ["claude", "gpt", "gpt-chat", "older-gpt"])
async def test_the_manifest_lists_what_enabled_sends(rig: Rig, name):
    await configure(rig, name)
    requests = []
    for rollout in ROLLOUTS:
        task = await rig.open(rollout)
        await rig.client.add_message(thread_id=task.thread_id, content="Hello.")
        requests.append(await rig.client.prepare_request(thread_id=task.thread_id))
    observed, off, enabled = requests
    assert observed.body == off.body and off.manifest.withheld is enabled.manifest.withheld is None
    withheld = observed.manifest.withheld
    assert withheld.markers == enabled.manifest.markers and (withheld.markers or withheld.fields)
    assert set(withheld.fields) == json.loads(enabled.body).keys() - json.loads(off.body).keys()


async def test_no_saving_is_claimed_where_the_route_caches_by_itself(rig: Rig):
    await configure(rig, "older-gpt")
    task = await rig.open("observe")
    for _ in range(2):
        await rig.say(task)
    task = await rig.current(task)
    assert task.cost.markers_would_save is None and "unknown" in task.view.notices[0]
