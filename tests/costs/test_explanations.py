"""Each cause of a miss, against the simulator's own token counts and the makers' price lists."""

import pytest
from pytest import approx

from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import Reply, Reseller, text_of
from tests.support.conversations import PNG
from tests.support.costs import INPUT, READ, WRITE, Rig


def assert_lost(attempt: Attempt, reason: str, tokens: int, paid_rate: float = WRITE) -> None:
    why = attempt.explanation
    assert (why.reason, why.lost_tokens) == (reason, tokens)
    assert why.lost_cost == approx(tokens * (paid_rate - READ))


def prompt_tokens(rig: Rig, index: int) -> int:
    return rig.sim.requests[index].usage.prompt


@pytest.mark.parametrize("route", ["claude", "gpt", "gpt-chat", "older-gpt"])
async def test_a_steady_conversation_loses_nothing(rig: Rig, route: str) -> None:
    task = await rig.open(route)
    attempts = [await rig.say(task, 1_500) for _ in range(5)]
    assert [attempt.explanation.reason for attempt in attempts] == ["cold_start"] + ["hit"] * 4
    task = await rig.current(task)
    assert (task.health.status, task.health.last_miss, task.cost.avoidable) == ("healthy", None, 0)
    assert all(attempt.first_token_ms is not None and attempt.raw_usage for attempt in attempts)


@pytest.mark.parametrize(("route", "ttl"), [("claude", 300), ("gpt", 1_800)])
async def test_expiry(rig: Rig, route: str, ttl: int) -> None:
    task = await rig.open(route)
    await rig.say(task, 95_000)
    assert (await rig.current(task)).health.warm_until == rig.clock.now + ttl
    await rig.wait(ttl + 120)
    attempt = await rig.say(task)
    assert_lost(attempt, "expired", prompt_tokens(rig, 0))
    why = attempt.explanation
    assert (why.warmth, why.idle_seconds) == ("expired", ttl + 120)
    assert why.summary == (
        f"This request cost $0.24 extra because the cache expired after {ttl // 60 + 2} minutes idle."
    )
    miss = (await rig.current(task)).health.last_miss
    assert miss and (miss.reason, miss.lost_tokens, miss.lost_cost) == (
        "expired",
        why.lost_tokens,
        why.lost_cost,
    )


async def test_another_tasks_system_prompt_is_partly_warm(rig: Rig) -> None:
    await rig.say(await rig.open(kernel=text_of(5_000)))
    assert_lost(await rig.say(await rig.open(kernel=text_of(5_000)), 2_000), "partly_warm", 0)


async def test_a_first_image_is_named_as_the_cause(rig: Rig) -> None:
    task, reasons = await rig.open(), []
    await rig.say(task, 3_000)
    for _ in range(2):
        image = {"type": "image", "mediaType": "image/png", "data": PNG}
        await rig.client.add_message(thread_id=task.thread_id, content=[image])
        reasons.append((await rig.send(task)).explanation)
    assert [why.reason for why in reasons] == ["params_changed", "hit"]
    assert "first image" in reasons[0].summary


async def test_a_fork_reads_what_its_source_wrote(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    source = rig.answer.id
    await rig.say(task, 9_000)
    fork = await rig.client.fork_thread(message_id=source)
    attempt = await rig.say(task, thread=fork.thread_id)
    assert_lost(attempt, "hit", 0)
    assert attempt.explanation.reusable_tokens == rig.sim.requests[-1].usage.read >= prompt_tokens(rig, 0)


async def test_a_rebuild_costs_what_its_preview_said_and_names_the_file(rig: Rig) -> None:
    rules = rig.workspace / "AGENTS.md"
    rules.write_text("Use tabs.\n")
    task = await rig.open()
    await rig.say(task, 40_000)
    rules.write_text("Use spaces.\n")
    preview = await rig.client.preview_refresh(task_id=task.task_id)
    prices = {choice.strategy: choice.estimated_cost for choice in preview.strategies}
    await rig.client.refresh_prompt(task_id=task.task_id)
    attempt = await rig.say(task)
    assert_lost(attempt, "rebuilt", prompt_tokens(rig, 0))
    assert attempt.explanation.sources == ["AGENTS.md"]
    assert prices["rebuild"] == approx(attempt.explanation.lost_cost, rel=0.001)
    assert 0 < (prices["append"] or 0) < 0.001 and not preview.cache_expired


async def test_a_rebuild_names_the_line_or_the_tool(rig: Rig) -> None:
    rules = rig.workspace / "AGENTS.md"
    rules.write_text("Use tabs.\n")
    task = await rig.open()
    await rig.say(task)
    rules.write_text("Use spaces.\n")
    await rig.client.refresh_prompt(task_id=task.task_id)
    why = (await rig.say(task)).explanation
    system = "".join(block["text"] for block in rig.sim.requests[-1].body["system"])
    line = system.split("\n").index("Use spaces.") + 1
    assert why.summary.endswith(f"was rebuilt: the system prompt changed at line {line} (AGENTS.md).")

    tool = {"name": "search", "description": "Searches.", "inputSchema": {"type": "object"}}
    await rig.client.update_task(task_id=task.task_id, inputs={"tools": [tool]})
    await rig.client.refresh_prompt(task_id=task.task_id)
    assert "was rebuilt: the tool search was added" in (await rig.say(task)).explanation.summary


async def test_an_append_loses_nothing_and_a_rebuild_after_expiry_is_free(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    (rig.workspace / "AGENTS.md").write_text("Use spaces.\n")
    await rig.client.refresh_prompt(task_id=task.task_id, strategy="append")
    assert_lost(await rig.say(task), "hit", 0)
    await rig.wait(301)
    (rig.workspace / "AGENTS.md").write_text("Use tabs.\n")
    preview = await rig.client.preview_refresh(task_id=task.task_id, strategy="rebuild")
    assert preview.cache_expired and not preview.strategies[0].estimated_cost


async def test_overridden_params(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task, 8_000)
    attempt = await rig.say(task, params={"effort": "low"})
    assert_lost(attempt, "params_changed", prompt_tokens(rig, 0) - rig.sim.requests[1].usage.read)


async def test_an_edit_loses_only_what_came_before_it(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    await rig.say(task, 3_000)
    await rig.client.edit_latest_turn(thread_id=task.thread_id, content="Another question.")
    attempt = await rig.send(task)
    assert_lost(attempt, "history_changed", 0)
    assert attempt.explanation.position == 2

    rig.sim.evict()
    await rig.client.edit_latest_turn(thread_id=task.thread_id, content="A third question.")
    assert_lost(await rig.send(task), "history_changed", prompt_tokens(rig, 0))


async def test_an_evicted_prefix_is_the_providers_miss(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    rig.sim.evict()
    attempt = await rig.say(task)
    assert_lost(attempt, "provider_miss", prompt_tokens(rig, 0))
    assert (attempt.explanation.warmth, attempt.explanation.eligibility) == ("warm", "eligible")


async def test_a_switch_of_model_is_a_rebuild(rig: Rig) -> None:
    await rig.configure(rig.route("newer", "anthropic", "claude-sonnet-5-6", "anthropic-messages"))
    task = await rig.open()
    await rig.say(task)
    await rig.client.update_task(task_id=task.task_id, inputs={"route": "newer"})
    assert_lost(await rig.say(task), "rebuilt", prompt_tokens(rig, 0))


async def test_a_reseller_that_alternates_upstreams(rig: Rig) -> None:
    rig.sim.reseller = Reseller(upstreams=2)
    task = await rig.open()
    attempts = [await rig.say(task, 3_000) for _ in range(4)]
    assert_lost(attempts[1], "provider_miss", prompt_tokens(rig, 0))
    for index in (2, 3):
        lost = prompt_tokens(rig, index - 1) - prompt_tokens(rig, index - 2)
        assert_lost(attempts[index], "route_drift", lost)
    health = (await rig.current(task)).health
    assert health.warning_reason == "repeated_loss" and (health.hit_rate or 0) > 0.3


async def test_a_short_prompt_is_below_the_minimum(rig: Rig) -> None:
    task = await rig.open(kernel="Be brief.")
    for _ in range(2):
        assert_lost(await rig.say(task, 20), "below_minimum", 0)


@pytest.mark.parametrize("stripped", [False, True])
async def test_markers_that_are_not_sent_or_are_stripped(rig: Rig, stripped: bool) -> None:
    rig.sim.reseller = Reseller(strips_markers=True) if stripped else None
    route = {"provider": "anthropic", "model": "claude-sonnet-5-5", "baseUrl": rig.sim.url}
    task = await rig.open("claude" if stripped else route)
    assert_lost(await rig.say(task), "no_markers", 0)
    for index in range(3):
        why = (await rig.say(task)).explanation
        assert (why.reason, why.lost_tokens) == ("no_markers", prompt_tokens(rig, index))
    assert why.remedy and ("The markers were sent" if stripped else "probe") in why.remedy.summary
    # With markers, each request would have read the one before, and written the rest.
    sizes = [prompt_tokens(rig, index) for index in range(4)]
    mended = sum(sizes[:-1]) * READ + sizes[-1] * WRITE
    assert (await rig.current(task)).cost.avoidable == approx(sum(sizes) * INPUT - mended)
    health = (await rig.current(task)).health
    assert (health.warning_reason, health.warm_until) == ("cache_not_improving", None)


async def test_missing_counts_are_unknown(rig: Rig) -> None:
    task = await rig.open("gpt-chat")
    rig.sim.enqueue(Reply("OK.", usage=False))
    without_usage = await rig.say(task)
    rig.sim.reseller = Reseller(hides_usage=True)
    for attempt in (without_usage, await rig.say(task)):
        why = attempt.explanation
        assert why.reason == "usage_unavailable"
        assert (why.lost_tokens, why.lost_cost, attempt.cost) == (None, None, None)
    cost = (await rig.current(task)).cost
    assert (cost.unpriced_attempts, cost.total, cost.avoidable) == (2, None, None)


async def test_low_rates_raise_no_alarm_when_nothing_reusable_was_lost(rig: Rig) -> None:
    task = await rig.open(compactAtTokens=5_000)
    for tokens in (1_000, 30_000, 130_000):
        await rig.say(task, tokens)
        assert (await rig.current(task)).health.status == "warming"
    for edit in range(3):
        (rig.workspace / "AGENTS.md").write_text(f"Rule {edit}.\n")
        await rig.client.refresh_prompt(task_id=task.task_id)
        await rig.say(task)
        assert (await rig.current(task)).health.status == "warming"


async def test_repeated_loss_clears_as_the_losses_age(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task)
    warnings = []
    for idle in (400, 0, 400, 0, 400, 0):
        await rig.wait(idle)
        await rig.say(task)
        warnings.append((await rig.current(task)).health.warning_reason)
    assert warnings == [None, None, None, None, "repeated_loss", None]
