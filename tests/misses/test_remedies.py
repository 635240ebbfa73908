"""The same remedy wherever a miss is shown, and deliberate switches apart from waste."""

import asyncio
import json
from pathlib import Path
from random import Random
from typing import Any, get_args

import pytest
from pytest import approx

from promptfreeze.core.cache.causes import describe
from promptfreeze.core.cache.remedies import Situation, remedy_for
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.gateway.analysis.summary import Summary
from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.usage import Diagnosis, Usage
from tests.probes.sellers import able
from tests.simulator import ANTHROPIC, Reseller
from tests.support import run_cli
from tests.support.costs import KEY, ROUTES, Rig, running_rig

from .conftest import Bench
from .drafts import CLAUDE, Json
from .faults import Scene, healthy, model_switched, value_in_system


@pytest.fixture
async def rig(home: Any, workspace: Path) -> Any:
    async with running_rig(home, workspace) as rig:
        yield rig


def scene() -> Scene:
    return Scene(Random(1), CLAUDE, healthy(Random(1), CLAUDE)[:5], 3)


async def cli(*words: str) -> str:
    result = await asyncio.to_thread(run_cli, *words)
    assert result.returncode == 0, result
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("kind", get_args(CauseKind))
def test_every_cause_has_words_and_a_remedy(kind: CauseKind) -> None:
    assert describe(Cause(kind=kind)) and remedy_for(kind, Situation()).summary.endswith(".")


async def test_one_remedy_in_the_banner_explain_the_report_and_the_summary(bench: Bench) -> None:
    value_in_system(spoiled := scene())
    attempts, summary = await bench.play(ANTHROPIC, spoiled.spoiled), Summary()
    for attempt in attempts:
        summary.add(attempt, subscription=False)
    task = await bench.client.get_task(task_id=attempts[0].task_id)
    explained = await cli("explain", "--task", task.task_id, "--misses", "-n", "2")
    for text in (task.view.banner.remedy or "", explained, await cli("report"), " ".join(summary.lines())):
        assert (
            text.count(
                "Move that line from the system prompt to a new message after the history, and keep it."
            )
            == 1
        )
    assert "#4 This request" in explained and "#3" not in explained and CLAUDE.model in explained
    listed = json.loads(await cli("explain", "--task", task.task_id, "--misses", "--json"))["attempts"]
    assert [attempt["number"] for attempt in listed] == [2, 3, 4, 5]


async def test_a_switch_of_model_is_priced_apart_from_waste(bench: Bench) -> None:
    model_switched(spoiled := scene())
    attempts = await bench.play(ANTHROPIC, spoiled.spoiled)
    why, report = attempts[3].explanation, await bench.client.get_report()
    assert why.reason == "model_changed" and "from claude-opus-5 to claude-sonnet-4-6" in why.summary
    task = await bench.client.get_task(task_id=attempts[0].task_id)
    for sums in (task.cost, report):
        assert why.lost_cost and (sums.avoidable, sums.switches) == (0, approx(why.lost_cost))
    assert report.advice is None and "Switching the model or the effort cost $" in report.headline


async def test_a_managed_switch_is_not_answered_with_an_append(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    await rig.client.update_task(task_id=task.task_id, inputs={"route": "older-claude"})
    assert (await rig.say(task)).explanation.deliberate
    why = (await rig.say(task, params={"effort": "low"})).explanation
    assert why.deliberate and "the setting effort went from unset to low" in why.summary
    assert (await rig.client.get_report()).advice is None


@pytest.mark.parametrize("strips", [True, False])
async def test_a_probe_is_advised_once(rig: Rig, strips: bool) -> None:
    await rig.configure(rig.route("shop", *ROUTES["claude"]).replace('rollout = "enabled"', ""))
    rig.sim.reseller = Reseller(strips_markers=strips)
    task = await rig.open("shop")
    for _ in range(3):
        await rig.say(task)
    advice = (await rig.client.get_report()).advice
    assert advice and advice.command == "promptfreeze probe shop"
    rig.sim.responder = able
    await rig.client.probe_route(route="shop", api_key=KEY)
    report = await rig.client.get_report()
    assert ("Use another route" if strips else "has since switched on") in report.fixes[0].remedy.summary
    assert (report.advice is not None) == strips and "probe shop" not in report.model_dump_json()


RULES = Cause(kind="system_edited", files=["AGENTS.md"])
SERVER = Cause(kind="tools_added", added=["mcp__db__query"], servers=["db"])


@pytest.mark.parametrize(
    ("known", "reason", "words"),
    [
        ({}, "unknown", "of an unknown cause"),
        ({"settings": {"effort": "low"}}, "params_changed", "effort went from high to low"),
        ({"hints": (RULES,)}, "system_changed", "the system prompt changed (AGENTS.md)"),
        ({"diagnosis": Diagnosis(code="tools_changed")}, "tools_changed", "according to the provider"),
        (
            {"diagnosis": Diagnosis(code="tools_changed"), "hints": (RULES, SERVER)},
            "tools_changed",
            "MCP server db",
        ),
        ({"hints": (Cause(kind="own_prompt"),)}, "cold_start", "Nothing of this conversation"),
    ],
)
async def test_a_request_that_was_not_seen_is_explained_by_what_is_known(
    rig: Rig, known: Json, reason: str, words: str
) -> None:
    task, ledger = await rig.open(), rig.app.ledger
    await ledger.ready()
    usage = Usage(prompt_tokens=50_000, read_tokens=0, written_tokens=50_000, output_tokens=1)
    common: Json = {"source": "transcript", "can_ping": False, "can_choose_ttl": False, "usage": usage}
    with rig.app.db.transaction():
        for number, facts in enumerate(({"settings": {"effort": "high"}}, known)):
            route = rig.app.routes.resolve("claude")
            request = SentRequest(str(number), task.task_id, rig.clock.now + number, route, **common, **facts)
            why = ledger.record(request).explanation
    assert why.reason == reason and words in why.summary
