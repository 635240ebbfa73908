"""What the ledger says that requests cost."""

import random

import pytest
from pytest import approx

from tests.simulator import Reseller, text_of
from tests.support.costs import INPUT, OUTPUT, READ, ROUTES, WRITE, Rig

USAGE = {
    "input_tokens": 1_000,
    "cache_read_input_tokens": 20_000,
    "cache_creation_input_tokens": 4_000,
    "output_tokens": 500,
}
LIST_PRICE = 1_000 * INPUT + 20_000 * READ + 4_000 * WRITE + 500 * OUTPUT


async def cost_of(rig: Rig, route: object, usage: dict[str, object]) -> float | None:
    task = await rig.open(route)
    await rig.client.report_usage(task_id=task.task_id, usage=usage)
    return (await rig.current(task)).cost.total


@pytest.mark.parametrize("consent", [{}, {"pings": True}, {"long_ttl": True}], ids=str)
@pytest.mark.parametrize("route", ROUTES)
async def test_totals_equal_the_bill(rig: Rig, route: str, consent: dict[str, bool]) -> None:
    """The last prompts pass the long-context tiers, at 100,000 and 272,000 tokens."""
    await rig.configure(**consent)
    seeded, task = random.Random(route), await rig.open(route)
    for tokens in (500, 3_000, 700, 110_000, 900, 170_000, 400):
        rig.sim.enqueue(text_of(seeded.randrange(1, 900)))
        await rig.say(task, tokens)
        await rig.wait(seeded.choice([5, 400, 2_000]))
    cost, report = (await rig.current(task)).cost, await rig.client.get_report()
    assert (cost.attempts, cost.unpriced_attempts) == (len(rig.sim.requests), 0)
    assert cost.total == approx(rig.sim.bill.total_cost, rel=1e-9)
    assert (report.cost, report.avoidable) == (approx(cost.total), approx(cost.avoidable))


async def test_a_resellers_own_figure_is_taken_with_its_fee(rig: Rig) -> None:
    rig.sim.reseller = Reseller(markup=1.2)
    await rig.configure(rig.route("shop", *ROUTES["claude"]) + "fee_percent = 5\n")
    task = await rig.open("shop")
    await rig.say(task)
    await rig.say(task)
    assert (await rig.current(task)).cost.total == approx(rig.sim.bill.total_cost * 1.05)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", LIST_PRICE),
        ("fee_percent = 10", LIST_PRICE * 1.1),
        ("prices = { output = 20 }", LIST_PRICE + 500 * OUTPUT),
        ("prices = { input = 0, output = 0, read = 0, write = 0 }", 0),
    ],
)
async def test_overrides_and_fees(rig: Rig, settings: str, expected: float) -> None:
    await rig.configure(rig.route("mine", *ROUTES["claude"]) + settings)
    assert await cost_of(rig, "mine", {**USAGE}) == approx(expected)


@pytest.mark.parametrize(
    ("label", "factor"),
    [({"speed": "fast"}, 2), ({"inference_geo": "us"}, 1.1), ({"service_tier": "batch"}, 0.5)],
)
async def test_service_tiers(rig: Rig, label: dict[str, str], factor: float) -> None:
    opus = {"provider": "anthropic", "model": "claude-opus-5-6"}
    assert await cost_of(rig, opus, {**USAGE, **label}) == approx(2 * LIST_PRICE * factor)


async def test_an_unknown_price_is_not_free_until_the_user_gives_one(rig: Rig) -> None:
    rig.sim.add_model("house-model", like="claude-sonnet-5-5")
    route = rig.route("house", "anthropic", "house-model", "anthropic-messages")
    await rig.configure(route, pings=True)
    task = await rig.open("house")
    await rig.say(task)
    await rig.wait(400)
    attempt = await rig.say(task)
    why = attempt.explanation
    assert why.lost_tokens and (attempt.cost, why.lost_cost) == (None, None) and "$" not in why.summary
    report = await rig.client.get_report()
    assert (report.cost, report.avoidable, report.unpriced_attempts) == (None, None, 2)
    assert "unknown price" in report.headline and not rig.pings

    await rig.configure(route + "prices = { input = 2, output = 10, read = 0.1 }\n")
    assert (await rig.say(task)).cost is None
    await rig.configure(route + "prices = { input = 2, output = 10, read = 0.1, write = 2.5 }\n")
    assert (await rig.say(task)).cost == approx(rig.sim.requests[-1].usage.total_cost)


@pytest.mark.parametrize(
    "missing", ["cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
)
async def test_a_missing_count_leaves_the_cost_unknown(rig: Rig, missing: str) -> None:
    task = await rig.open()
    await rig.client.report_usage(task_id=task.task_id, usage={**USAGE, missing: None})
    [attempt] = (await rig.client.list_attempts(task_id=task.task_id)).attempts
    cost = (await rig.current(task)).cost
    assert attempt.cost is None and cost.unpriced_attempts == 1
    assert cost.total == attempt.known_cost == (approx(0.014) if missing == "output_tokens" else None)


async def test_children_roll_up_until_they_are_deleted(rig: Rig) -> None:
    parent = await rig.open()
    child = await rig.open(parent=parent.task_id)
    grandchild = await rig.open(parent=child.task_id)
    for task in (parent, child, grandchild):
        await rig.client.report_usage(task_id=task.task_id, usage=USAGE)
    await rig.configure()
    totals = [(await rig.current(task)).cost.total for task in (parent, child, grandchild)]
    assert totals == approx([3 * LIST_PRICE, 2 * LIST_PRICE, LIST_PRICE])
    await rig.client.delete_task(task_id=grandchild.task_id)
    assert (await rig.current(parent)).cost.total == approx(2 * LIST_PRICE)


async def test_a_second_rebuild_before_any_request_adds_no_cost(rig: Rig) -> None:
    task, costs = await rig.open(), []
    await rig.say(task)
    for rule in ("One.", "Two."):
        (rig.workspace / "AGENTS.md").write_text(rule)
        costs.append((await rig.client.preview_refresh(task_id=task.task_id)).strategies[0].estimated_cost)
        await rig.client.refresh_prompt(task_id=task.task_id)
    assert costs[0] > 0.01 and costs[1] == 0


@pytest.mark.parametrize(
    ("field", "misses"), [({"metadata": {"user_id": "u"}}, False), ({"speed": "fast"}, True)]
)
async def test_a_refresh_is_priced_only_for_a_setting_that_costs_a_miss(
    rig: Rig, field: dict[str, object], misses: bool
) -> None:
    task = await rig.open()
    await rig.say(task)
    await rig.client.update_task(task_id=task.task_id, inputs={"params": {"extraBody": field}})
    preview = await rig.client.preview_refresh(task_id=task.task_id)
    assert bool(preview.strategies[0].estimated_cost) == misses
