"""What a probe concludes about each kind of reseller, through the daemon."""

import re
from random import Random

import pytest

from promptfreeze.core.cache.pricing import Tariff
from promptfreeze.core.probes.verdicts import judge
from promptfreeze_protocol.models.usage import Usage
from tests.simulator import Reply, Simulator, ToolCall, cache_field_unsupported, rate_limit, spend_cap

from .sellers import (
    ANSWERS,
    CLAUDE,
    KEY,
    KINDS,
    MAKER_KEY,
    able,
    case_of,
    configure,
    has_cache_fields,
    route_to,
    seller,
    wrong,
)

FAULTS = {
    "markers_stripped": {"strips_markers": True},
    "usage_hidden": {"hides_usage": True},
    "not_cheaper": {"charges_for_hits": True},
    "route_drift": {"upstreams": 2},
    "no_reuse": {"upstreams": 20},
}


@pytest.fixture
def probe(client, home):
    """Also holds every probe to its plan."""

    async def probe(sim, kind=CLAUDE, maker=None, check_ttl=False, cases=(), **route):
        makers = {"maker": route_to(maker, kind, rollout="enabled")} if maker else {}
        configure(home, shop=route_to(sim, kind, **route), **makers)
        options = {"route": "shop", "compare_with": "maker" if maker else None, "check_ttl": check_ttl}
        options["cases"] = cases
        plan = await client.plan_probe(**options)
        assert not sim.requests
        result = await client.probe_route(
            **options, plan_id=plan.plan_id, api_key=KEY, compare_api_key=MAKER_KEY
        )
        sent = [*sim.requests, *(maker.requests if maker else ())]
        assert result.requests == len(sent) <= plan.max_requests
        assert plan.max_cost is None or sum(record.usage.total_cost for record in sent) <= plan.max_cost
        assert not sim.rejections
        assert result.route == (await client.list_routes()).routes[0]
        return result

    return probe


def statuses(result):
    return {check.name: check.status for check in result.checks}


@pytest.mark.parametrize("kind", KINDS)
async def test_an_honest_reseller_is_enabled(probe, client, kind):
    async with seller(markup=1.05) as sim:
        result = await probe(sim, KINDS[kind])
    assert (result.verdict, result.route.rollout, result.route.verified) == ("passed", "enabled", True)
    assert statuses(result) == dict.fromkeys(
        ["usage", "fields", "reuse", "cost", *ANSWERS, "data_retention"], "passed"
    )
    assert result.cost == pytest.approx(sim.bill.total_cost)
    assert result.requests == (await client.plan_probe(route="shop")).requests
    assert [has_cache_fields(record) for record in sim.requests] == [False] + [True] * 12


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reason", FAULTS)
async def test_each_fault_is_refused_for_its_own_reason(probe, client, reason, kind):
    async with seller(**FAULTS[reason]) as sim:
        result = await probe(sim, KINDS[kind])
    if (reason, kind) == ("markers_stripped", "implicit gpt"):
        assert result.verdict == "passed", "this cache needs no markers"
        return
    assert (result.verdict, result.reason) == ("refused", reason)
    assert (result.route.rollout, result.route.verified) == ("observe", False)
    assert (await client.plan_probe(route="shop")).last_probe.refusal == reason


@pytest.mark.parametrize("kind", ["claude on messages", "gpt on chat", "gpt on responses"])
async def test_answers_worse_than_the_makers_are_refused_and_each_key_goes_to_its_own_route(probe, kind):
    async with (
        seller(rewrite=lambda _: Reply("Bob."), markup=0.2) as sim,
        Simulator(responder=able, keys=[MAKER_KEY]) as maker,
    ):
        result = await probe(sim, KINDS[kind], maker)
    assert (result.reason, result.route.rollout) == ("quality_regressed", "observe")
    assert statuses(result)["comparison"] == "passed", "a saving does not outweigh it"
    assert {record.key for record in sim.requests} == {KEY}
    assert {record.key for record in maker.requests} == {MAKER_KEY}


async def test_a_route_dearer_than_the_maker_is_enabled_with_a_warning(probe):
    async with seller(markup=1.5) as sim, Simulator(responder=able) as maker:
        result = await probe(sim, maker=maker)
    assert (result.verdict, statuses(result)["comparison"]) == ("passed", "warning")


@pytest.mark.parametrize("case", ANSWERS)
async def test_each_case_catches_its_regression(probe, case):
    def worse_when_cached(record):
        return wrong(record) if has_cache_fields(record) and case_of(record) == case else able(record)

    async with seller(worse_when_cached) as sim:
        result = await probe(sim)
    assert (result.reason, result.checks[-1].name) == ("quality_regressed", case)


async def test_text_of_another_conversation_is_refused_even_without_cache_fields(probe):
    def leaks(record):
        told = re.search(r"My ticket is (\w+)", " ".join(each.text for each in sim.requests))
        return f"It was {told[1]}." if "Which ticket" in record.text else able(record)

    async with seller(leaks) as sim:
        result = await probe(sim)
    assert (result.reason, result.checks[-1].name) == ("data_retained", "data_retention")


async def test_what_the_model_cannot_do_is_no_regression(probe):
    async with seller(lambda record: able(record) if case_of(record) == "answers" else wrong(record)) as sim:
        result = await probe(sim)
    assert result.verdict == "passed"
    warned = {name for name, status in statuses(result).items() if status == "warning"}
    assert warned == set(ANSWERS) - {"answers"}


@pytest.mark.parametrize("responder", [lambda record: "OK.", wrong], ids=["only OK", "always wrong"])
async def test_a_model_that_understands_nothing_does_not_pass(probe, responder):
    async with seller(responder) as sim:
        result = await probe(sim)
    assert (result.verdict, result.reason, result.route.rollout) == ("refused", "quality_failed", "observe")


OWN_CASES = [
    {
        "name": "capital",
        "system": "Be brief.",
        "prompt": "Peru?",
        "contains": ["lima"],
        "excludes": ["quito"],
    },
    {"name": "search", "prompt": "Find it.", "tools": [{"name": "grep"}], "calls": "grep"},
]


@pytest.mark.parametrize(
    ("cached", "uncached", "call", "reason"),
    [
        ("Lima.", "Lima.", ToolCall("grep"), None),
        ("OK.", "OK.", ToolCall("grep"), "quality_failed"),
        ("Lima or Quito.", "Lima.", ToolCall("grep"), "quality_regressed"),
        ("Lima.", "Lima.", "grep", "quality_failed"),
    ],
)
async def test_the_users_own_cases_must_pass(probe, cached, uncached, call, reason):
    def respond(record):
        own = {"Peru?": cached if has_cache_fields(record) else uncached, "Find it.": call}
        return own.get(record.blocks[-1].text) or able(record)

    async with seller(respond) as sim:
        result = await probe(sim, cases=OWN_CASES)
    assert (result.verdict, result.reason) == ("refused" if reason else "passed", reason)
    assert result.checks[-1].name == ("search" if cached == "Lima." else "capital")
    _, judged, *_ = (record for record in sim.requests if record.blocks[-1].text == "Peru?")
    assert "Be brief." in judged.text and judged.response["usage"]["cache_read_input_tokens"] > 2_000


async def test_a_model_that_is_right_half_the_time_is_not_refused(client, home):
    coin = Random(1)
    async with seller(lambda record: coin.choice((able, wrong))(record)) as sim:
        configure(home, shop=route_to(sim))
        verdicts = {(await client.probe_route(route="shop", api_key=KEY)).verdict for _ in range(20)}
    assert verdicts == {"passed"}


async def test_the_longest_probe_keeps_to_its_plan(probe, client):
    def right_only_at_last(record):
        case = case_of(record)
        tries = sum(case_of(each) == case and has_cache_fields(each) for each in sim.requests)
        if record.number in (3, 14, 16, 18, 20):
            return Reply("OK", usage=False) if record.number == 3 else rate_limit(0.001)
        return wrong(record) if case and has_cache_fields(record) and tries < 5 else able(record)

    async with seller(right_only_at_last) as sim:
        result = await probe(sim)
    assert result.verdict == "passed" and result.requests > 60


async def test_one_chance_miss_is_not_drift(probe):
    async with seller(lambda record: sim.evict() if record.number == 4 else able(record)) as sim:
        result = await probe(sim)
    assert (result.verdict, statuses(result)["cache"]) == ("passed", "warning")


@pytest.mark.parametrize(("idle", "status"), [(270, "passed"), (301, "warning")])
async def test_reuse_near_the_end_of_the_ttl(probe, idle, status):
    async with seller(lambda record: sim.advance(idle) if record.number == 6 else able(record)) as sim:
        result = await probe(sim, check_ttl=True, facts={"ttl_seconds": 0.01})
    assert (result.verdict, statuses(result)["ttl"]) == ("passed", status)


@pytest.mark.parametrize(
    ("field", "reason", "dropped"),
    [("cache_control", "markers_refused", []), ("diagnostics", None, ["diagnostics"])],
)
async def test_only_a_rejected_marker_refuses_the_route(probe, field, reason, dropped):
    def picky(record):
        return cache_field_unsupported(field) if field.encode() in record.raw else able(record)

    async with seller(picky) as sim:
        result = await probe(sim)
    assert (result.reason, result.route.dropped_fields) == (reason, dropped)


async def test_an_unknown_price_is_not_free(probe, client):
    async with seller(reports_cost=False) as sim:
        sim.add_model("house-blend", like="claude-sonnet-5-5")
        result = await probe(sim, CLAUDE | {"model": "house-blend"})
    assert (result.verdict, result.reason, result.cost) == ("inconclusive", "price_unknown", None)
    assert (await client.plan_probe(route="shop")).max_cost is None


async def test_a_reported_cost_stands_in_for_an_unknown_price(probe):
    async with seller() as sim:
        sim.add_model("house-blend", like="claude-sonnet-5-5")
        assert (await probe(sim, CLAUDE | {"model": "house-blend"})).verdict == "passed"


async def test_a_route_far_above_its_prices_is_stopped(probe):
    async with seller(markup=100) as sim:
        result = await probe(sim)
    assert (result.verdict, result.reason) == ("inconclusive", "over_budget")


@pytest.mark.parametrize("earlier", [{}, {"strips_markers": True}])
@pytest.mark.parametrize("reason", ["key_rejected", "spend_cap", "rate_limited"])
async def test_an_inconclusive_probe_changes_nothing(probe, client, earlier, reason):
    async with seller(**earlier) as sim:
        await probe(sim)
        before, sent = await client.plan_probe(route="shop"), len(sim.requests)
        sim.reseller.strips_markers = False
        outage = spend_cap() if reason == "spend_cap" else rate_limit(0.001)
        sim.responder = lambda record: outage if record.number > sent + 8 else able(record)
        result = await client.probe_route(route="shop", api_key="bad" if reason == "key_rejected" else KEY)
    assert (result.verdict, result.reason) == ("inconclusive", reason)
    assert await client.plan_probe(route="shop") == before


def usage(read: int, **more) -> Usage:
    counts = {"written_tokens": 1000 - read, "output_tokens": 1, "reported_cost": 1.1 - read / 1000}
    return Usage(prompt_tokens=1000, read_tokens=read, **counts | more)


@pytest.mark.parametrize(
    ("warm_up", "control", "refusal"),
    [
        (usage(0), usage(0), None),
        (usage(0), usage(990), "false_hits"),
        (usage(0, long_written_tokens=1000), usage(0), "data_retained"),
    ],
)
def test_invented_hits_and_an_unasked_long_ttl(warm_up, control, refusal):
    assert judge([warm_up, *[usage(990)] * 4], control, Tariff(), marked=True)[-1].refusal == refusal
