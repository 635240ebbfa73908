"""`tune` offers `--freeze` with what it would have saved."""

import json
from dataclasses import replace
from random import Random

from pytest import approx

from promptfreeze.adapters.config_file import parse_config
from tests.misses.drafts import CLAUDE
from tests.misses.faults import Scene, healthy, value_in_system
from tests.tuning.senders import cli

from .conftest import Rig


async def test_the_saving_is_as_promised(rig: Rig, client) -> None:
    async def bill() -> float:
        rig.freezes = parse_config(rig.home.config_path.read_text()).gateway.freeze
        rig.start_afresh()
        before = rig.sim.bill.total_cost
        await rig.play(CLAUDE.api, scene.spoiled)
        return rig.sim.bill.total_cost - before

    random = Random(1)
    value_in_system(scene := Scene(random, CLAUDE, healthy(random, CLAUDE), 3))
    plain = await bill()
    [action] = (await client.get_report()).actions
    assert json.loads(await cli("tune", "--yes", "--json")) == {"applied": ["freeze"]}
    assert plain - await bill() == approx(action.saving, rel=0.2)
    report = await client.get_report()
    assert not report.actions and any(note.startswith("Freezing saved about") for note in report.notes)


async def test_a_frozen_agent_is_given_the_longer_ttl(rig: Rig, client) -> None:
    async def bill() -> float:
        before = rig.sim.bill.total_cost
        for seed in range(3):
            rig.start_afresh()
            await rig.play(CLAUDE.api, [replace(each, pause=1_500) for each in healthy(Random(seed), CLAUDE)])
            rig.clock.advance(86_400)
        return rig.sim.bill.total_cost - before

    short = await bill()
    [action] = (await client.get_report()).actions
    assert action.settings == {"long_ttl": True}
    await cli("tune", "--yes")
    assert short - await bill() == approx(action.saving, rel=0.2)
