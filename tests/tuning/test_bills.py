"""Follow the advice, do the same work again, and compare the simulator's bills."""

import json
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pytest
from pytest import approx

from promptfreeze_protocol.models.reports import Report
from tests.simulator import text_of
from tests.support.costs import Rig

from .senders import Agent, Converse, ask, cli, generate, host

HOUR = 3_600
END = 2.5 * HOUR
Work = Sequence[Sequence[float]]
"""For each conversation, the pause after each of its turns."""
SHORT: Work = [[20, 400, 30, 450, 10, 350, END]] * 3
LONG: Work = [[20, 2_500, 30, 3_000, 10, 1_800, END]] * 3
RAPID: Work = [[20, 30, 10, 40, END]] * 3
BUDGET = {"model": "claude-sonnet-4-6", "extra": {"thinking": {"type": "enabled", "budget_tokens": 1_024}}}
SUBSCRIBER = {"authorization": "Bearer sk-ant-oat-dummy"}


async def bill(rig: Rig, converse: Converse, work: Work) -> float:
    before = rig.sim.bill.total_cost
    for pauses in work:
        await converse(rig, pauses)
    spent = rig.sim.bill.total_cost - before
    await rig.jump(86_400)
    return spent


async def report(rig: Rig) -> Report:
    if (Path.home() / ".claude/projects").exists() or (Path.home() / ".local/share/opencode").exists():
        await rig.client.import_history(home=str(Path.home()), variables={})
    return await rig.client.get_report()


def promised(report: Report) -> dict[str, float]:
    return {action.id: action.saving for action in report.actions if action.saving}


async def follow(rig: Rig, converse: Converse, work: Work) -> Report:
    """Gives the report that was followed."""
    before = await bill(rig, converse, work)
    advised = await report(rig)
    applied = json.loads(await cli("tune", "--yes", "--json"))["applied"]
    assert promised(advised) and promised(advised).keys() <= set(applied)
    assert not promised(await report(rig))
    assert before - await bill(rig, converse, work) == approx(sum(promised(advised).values()), rel=0.2)
    assert not promised(await report(rig))
    return advised


def settings(report: Report) -> dict[str, object]:
    return {action.id: action.settings for action in report.actions if action.saving}


PINGS, OUR_HOUR = {"keep-warm": {"pings": True}}, {"keep-warm": {"long_ttl": True}}
CLAUDE_HOUR = {"claude-code-ttl": {"ttl": "1h"}}
CASES: dict[str, tuple[Converse, Work, object]] = {
    "generate, short pauses": (generate, SHORT, PINGS),
    "generate, long pauses": (generate, LONG, OUR_HOUR),
    "generate, hours away": (generate, [[END] * 3] * 2, {"keep-warm": {"pings": True, "long_ttl": True}}),
    "generate on OpenAI": (partial(generate, route="gpt"), LONG, PINGS),
    "ask": (ask, SHORT, OUR_HOUR),
    "a host that sends": (host, SHORT, OUR_HOUR),
    "gateway, short pauses": (Agent().gateway, SHORT, PINGS),
    "gateway, long pauses": (Agent().gateway, LONG, CLAUDE_HOUR),
    "gateway, from an hour to pings": (
        Agent(default_ttl="1h").gateway,
        SHORT,
        {"claude-code-ttl": {"ttl": "5m"}},
    ),
    "run -- claude -p": (Agent(stays=False).gateway, SHORT, CLAUDE_HOUR),
    "a thinking budget": (Agent(**BUDGET).gateway, SHORT, CLAUDE_HOUR),
    "Claude Code's transcript": (Agent().transcript, SHORT, CLAUDE_HOUR),
    "its subagents": (Agent(is_subagent=True).transcript, SHORT, {"claude-code-subagent-ttl": {"ttl": "1h"}}),
    "a needless hour": (Agent(default_ttl="1h").transcript, RAPID, {"claude-code-ttl": {"ttl": "5m"}}),
    "OpenCode's transcript": (
        Agent("OpenCode").transcript,
        SHORT,
        {"opencode-ttl:claude-sonnet-5-5": {"ttl": "1h"}},
    ),
}


@pytest.mark.parametrize("case", CASES)
async def test_the_saving_is_as_promised(rig: Rig, case: str) -> None:
    converse, work, expected = CASES[case]
    assert settings(await follow(rig, converse, work)) == expected


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("converse", [generate, Agent().gateway], ids=["generate", "gateway"])
async def test_on_irregular_pauses(rig: Rig, converse: Converse, seed: int) -> None:
    chance = random.Random(seed)
    work = [[*(chance.lognormvariate(4.8, 1.5) for _ in range(9)), END] for _ in range(4)]
    await follow(rig, converse, work)


@pytest.mark.parametrize("source", ["reported", "gateway"])
async def test_a_program_of_ones_own(rig: Rig, source: str) -> None:
    before = await bill(rig, getattr(Agent("Mine"), source), LONG)
    [action] = (await report(rig)).actions
    assert (action.id, action.settings) == ("program-ttl", {}) and '"ttl": "1h"' in action.title
    after = await bill(rig, getattr(Agent("Mine", default_ttl="1h"), source), LONG)
    assert before - after == approx(action.saving, rel=0.2)


async def test_an_action_brings_the_one_that_it_needs(rig: Rig) -> None:
    await bill(rig, Agent(default_ttl="1h").gateway, SHORT)
    pings, ttl = (await report(rig)).actions
    assert (pings.saving, ttl.after) == (None, [pings.id])
    assert json.loads(await cli(*ttl.command.split()[1:], "--yes", "--json"))["applied"] == [pings.id, ttl.id]


async def test_short_sessions_that_share_a_system_prompt(rig: Rig) -> None:
    agent = Agent(stays=False, system=text_of(30_000))
    assert settings(await follow(rig, agent.gateway, [[20], *[[600]] * 6, [END]])) == CLAUDE_HOUR


async def test_a_cap_that_is_too_low_is_raised_only_with_consent(rig: Rig) -> None:
    await rig.configure(pings=True, daily_cap_usd=0.005)
    advised = await follow(rig, Agent("Codex", headers={"user-agent": "codex"}).gateway, SHORT)
    assert (
        advised.actions[0].settings.keys() == {"daily_cap_usd"} and "nothing to gain" not in advised.headline
    )
    assert 0.005 < advised.actions[0].settings["daily_cap_usd"] <= 0.1


async def test_pings_that_lose_money_are_named_and_then_stop(rig: Rig) -> None:
    await rig.configure(pings=True)
    await bill(rig, generate, RAPID)
    found = await report(rig)
    [pings] = found.measured
    assert pings.saved == approx(-sum(ping.usage.total_cost for ping in rig.pings)) and pings.saved < 0
    assert "nothing to gain" not in found.headline and "warm lost" in found.headline
    assert f"`{pings.command}` switches that off" in await cli("report") and "--no-pings" in pings.command
    sent = len(rig.pings)
    await bill(rig, generate, RAPID)
    assert len(rig.pings) == sent


@pytest.mark.parametrize("work", [SHORT, RAPID], ids=["gain", "loss"])
@pytest.mark.parametrize("option", ["pings", "long_ttl"])
async def test_what_was_saved_is_measured(rig: Rig, option: str, work: Work) -> None:
    await rig.configure(**{option: True})
    with_it = await bill(rig, generate, work)
    [measured] = (await report(rig)).measured
    await rig.configure()
    assert await bill(rig, generate, work) - with_it == approx(measured.saved, rel=0.01)
    assert bool(measured.command) == (work is RAPID)


@pytest.mark.parametrize(
    ("converse", "work"),
    [
        (Agent(headers=SUBSCRIBER).gateway, SHORT),
        (Agent(default_ttl="1h").gateway, LONG),
        (Agent(default_ttl="1h").transcript, LONG),
        (Agent("OpenCode", default_ttl="1h").transcript, LONG),
        (Agent("Codex", headers={"user-agent": "codex"}, stays=False).gateway, SHORT),
        (Agent().transcript, RAPID),
        (ask, [[END] * 3]),
    ],
    ids=[
        "subscriber",
        "an hour already",
        "in a transcript",
        "in OpenCode's",
        "leaves",
        "rapid",
        "hours away",
    ],
)
async def test_nothing_is_promised_that_gives_none(rig: Rig, converse: Converse, work: Work) -> None:
    await rig.configure(pings=False)
    await bill(rig, converse, work)
    found = await report(rig)
    assert found.attempts and found.advice is None and not promised(found)
    assert all(policy.saving <= 0 for policy in found.policies)


async def test_a_consent_that_did_nothing_shows_no_saving(rig: Rig) -> None:
    await rig.configure(pings=True)
    await bill(rig, ask, SHORT)
    found = await report(rig)
    assert not found.measured and [each.saving for each in found.policies if each.consented] == [0]


async def test_a_subscriber_is_told_that_misses_cost_no_money(rig: Rig) -> None:
    for system in ("One.", "Two."):
        agent = Agent(headers=SUBSCRIBER | {"x-session-id": "s"}, system=system + text_of(5_000))
        await agent.gateway(rig, [5, 5])
    found = await report(rig)
    assert found.fixes and not found.actions and "quota and no money" in found.headline
