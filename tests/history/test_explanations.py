"""What a transcript tells is used, and what it does not tell is unknown."""

import os
import time

import pytest

from tests.support import write_config
from tests.support.transcripts import AGENTS, OPUS, SONNET, ClaudeCode, Cline, Codex, OldClaudeCode, OpenCode

from .conftest import causes, counts, everything, import_history, sent


async def attempts_of(client):
    await import_history(client)
    return (await everything(client))[0][1]


def at_noon(session):
    """So that no date changes by chance."""
    session.now = time.mktime((*time.localtime(session.now)[:3], 12, 0, 0, 0, 0, -1)) + 86_400
    return session


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_pause_a_switch_and_a_miss_with_no_evidence(agent, client, user, workspace):
    session = at_noon(agent(user, workspace, days_ago=3)).turns(2)
    session.turn(after=3000)
    session.turn(model="gpt-6.1-terra" if session.model.startswith("gpt") else OPUS)
    session.turn(missed=True)
    attempts = await attempts_of(client)
    assert causes(attempts) == ["cold_start", "hit", "expired", "model_switch", "unknown"]
    expiry = attempts[2].explanation
    assert expiry.lost_tokens == 22_000 and expiry.idle_seconds == pytest.approx(3000, abs=0.01)
    if agent.model == SONNET:
        assert expiry.lost_cost == pytest.approx(22_000 * 3e-6 * (1.25 - 0.1))
        assert attempts[1].cost == pytest.approx((3 * 3 + 21_000 * 0.3 + 1000 * 3.75 + 101 * 15) / 1e6)


@pytest.mark.parametrize("agent", [ClaudeCode, OldClaudeCode, Codex])
async def test_a_switch_of_effort(agent, client, user, workspace):
    session = agent(user, workspace).turns(1)
    before, session.effort = session.effort, "low"
    session.turn(missed=True)
    cause = (await attempts_of(client))[1].explanation.cause
    assert (cause.kind, cause.before, cause.after) == ("effort_switch", before, "low")


@pytest.mark.parametrize("agent", [ClaudeCode, Codex, OpenCode])
async def test_a_compaction_is_paid_for_and_is_no_loss(agent, client, user, workspace):
    session = at_noon(agent(user, workspace, days_ago=3)).turns(2)
    session.compact()
    session.turns(2)
    attempts = await attempts_of(client)
    assert counts(attempts) == sent(session)
    assert [each.purpose for each in attempts] == ["turn", "turn", "compaction", "turn", "turn"]
    assert causes(attempts)[3:] == ["compacted", "hit"]
    assert not any(each.explanation.lost_tokens for each in attempts[3:])


async def test_claude_codes_request_records_name_the_tool_and_the_message(client, user, workspace):
    session = ClaudeCode(user, workspace).turns(2)
    await import_history(client)
    session.tools.append("mcp__tracker__search")
    session.turn(missed=True)
    session.messages[1] = "cleared"
    session.turn(missed=True)
    *_, tool, message = (each.explanation.cause for each in await attempts_of(client))
    assert (tool.kind, tool.added, tool.servers) == ("tools_added", ["mcp__tracker__search"], ["tracker"])
    assert (message.kind, message.message) == ("history_changed", 1)


async def test_the_providers_diagnosis_is_evidence(client, user, workspace):
    session = OldClaudeCode(user, workspace).turns(1)
    reason = {"type": "tools_changed", "cache_missed_input_tokens": 21_000}
    session.turn(missed=True, diagnostics={"cache_miss_reason": reason})
    why = (await attempts_of(client))[1].explanation
    assert (why.reason, why.evidence.missed_tokens) == ("tools_changed", 21_000)


async def test_a_one_hour_entry_outlasts_a_pause_and_costs_more(client, user, workspace):
    session = ClaudeCode(user, workspace)
    five_minutes = session.usage
    session.usage = lambda c: five_minutes(c) | {"cache_creation": {"ephemeral_1h_input_tokens": c.written}}
    session.append({"type": "api-request-route", "credential": "login"})
    session.turns(1)
    await import_history(client)
    [(task, [attempt])] = await everything(client)
    assert task.health.warm_until == pytest.approx(session.now + 3600, abs=0.01) and task.cost.api_equivalent
    assert attempt.cost == pytest.approx((3 * 3 + 21_000 * 6 + 100 * 15) / 1e6)


@pytest.mark.parametrize("agent", [OpenCode, Cline])
async def test_a_rule_edit_and_a_new_date_are_inferred(agent, client, user, workspace):
    session = at_noon(agent(user, workspace, days_ago=3)).turns(1)
    (rules := workspace / "AGENTS.md").write_text("Use tabs.")
    os.utime(rules, (session.now + 3, session.now + 3))
    session.turn(missed=True)
    session.turn(after=12 * 3600 - 70)
    session.turn(after=120, missed=True)
    _, edit, _, midnight = (each.explanation.cause for each in await attempts_of(client))
    assert (edit.kind, edit.files) == ("system_edited", ["AGENTS.md"])
    assert (midnight.kind, midnight.looks_like) == ("system_value", "date")


async def test_a_configured_route_prices_an_endpoint_of_the_users_own(client, home, user, workspace):
    route = 'provider = "vllm"\nmodel = "mine"\nbase_url = "http://127.0.0.1:1/v1"'
    write_config(home, f"[routes.lab]\n{route}\nprices = {{ input = 1, output = 0 }}\n")
    session = Cline(user, workspace)
    session.turn(model="mine")
    session.model = "claude"
    session.turn(model="unheard-of")
    priced, unpriced = await attempts_of(client)
    assert (priced.route, priced.cost, unpriced.cost) == ("lab", pytest.approx(21_003e-6), None)
