"""No saving is shown that was not made, and none is promised that cannot be had."""

import os
from pathlib import Path

import pytest
from pytest import approx

from tests.simulator import ANTHROPIC, CHAT, RESPONSES
from tests.support import transcripts

from .careless import Agent
from .conftest import Rig


@pytest.mark.parametrize(
    ("api", "model"), [(ANTHROPIC, "claude-sonnet-4-6"), (RESPONSES, "gpt-6.1-sol"), (CHAT, "gpt-5.5")]
)
@pytest.mark.parametrize("pause", [10, 200])
async def test_an_agent_that_goes_back_to_an_earlier_prompt(rig: Rig, client, api, model, pause) -> None:
    bills = []
    for rig.freezes in (False, True):
        rig.start_afresh()
        agent, before = Agent(api, model, headers={"x-session-id": str(rig.freezes)}), rig.sim.bill.total_cost
        for step in range(10):
            agent.system[0] = f"The mode is {('plan', 'act')[step % 2]}."
            await rig.observed(api, agent.ask(), agent.headers)
            agent.hear(rig.sim.requests[-1])
            rig.clock.advance(pause)
        bills.append(rig.sim.bill.total_cost - before)
    shown = sum(task.cost.saved_by_freezing or 0 for task in (await client.list_tasks()).tasks)
    saved = bills[0] - bills[1]
    # This model reads up to a multiple of 2,048 tokens, which the estimate leaves out, to our disadvantage.
    assert 0 < shown <= saved if model == "gpt-5.5" else shown == approx(saved, rel=0.2)


@pytest.mark.parametrize(("provider", "is_promised"), [("anthropic", True), ("github-copilot", False)])
async def test_only_an_agent_that_can_use_a_gateway(rig: Rig, client, provider, is_promised) -> None:
    session = transcripts.OpenCode(Path.home(), rig.workspace, days_ago=3)
    session.turn(providerID=provider)
    (rules := rig.workspace / "AGENTS.md").write_text("Use tabs.")
    os.utime(rules, (session.now + 3, session.now + 3))
    session.turn(missed=True, providerID=provider)
    await client.import_history(home=str(Path.home()), variables={})
    report = await client.get_report()
    assert report.avoidable and ("freeze" in [each.id for each in report.actions]) == is_promised
