"""What follows from a probe: the route's rollout, and the choice from a group."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest

from promptfreeze.core.probes.evidence import ProbeEvidence, rolled_out
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.inputs import Inputs, RouteSpec
from promptfreeze_protocol.models.tasks import TasksChanged
from tests.simulator import CHAT, Gate, Simulator
from tests.support import wait_for

from .sellers import CLAUDE, KEY, configure, has_cache_fields, route_to, seller

DAY = 86_400


@pytest.fixture
async def start():
    async with AsyncExitStack() as stack:
        yield lambda **habits: stack.enter_async_context(seller(**habits))


@pytest.fixture
def new_task(client, workspace):
    return lambda route: client.open_task(workspace=workspace.as_uri(), inputs=Inputs(route=route))


async def first_route(client):
    return (await client.list_routes()).routes[0]


async def test_a_pass_reaches_open_tasks_and_the_probe_holds_none_of_their_text(
    client, home, workspace, start, new_task
):
    (workspace / "AGENTS.md").write_text("Our private rule.")
    configure(home, shop=route_to(sim := await start()))
    task = await new_task("shop")
    await wait_for(client, TasksChanged)
    assert "unverified" in task.view.notices[0]
    await client.probe_route(route="shop", api_key=KEY)
    await wait_for(client, TasksChanged)
    assert not any(b"private rule" in record.raw for record in sim.requests)
    task = await client.get_task(task_id=task.task_id)
    assert (task.route.rollout, task.view.notices, task.freshness.status) == ("enabled", [], "fresh")
    await client.add_message(thread_id=task.thread_id, content="Hi")
    await client.generate(thread_id=task.thread_id, api_key=KEY)
    assert has_cache_fields(sim.requests[-1])


async def test_no_probe_repeats_the_text_of_another(client, home, start):
    configure(home, shop=route_to(sim := await start()))
    for _ in range(2):
        await client.probe_route(route="shop", api_key=KEY)
    assert len({record.text for record in sim.requests}) == len(sim.requests) == 26


@pytest.mark.parametrize(
    "edit",
    [
        {"baseUrl": "http://127.0.0.1:9/v1"},
        {"api": CHAT},
        {"model": "claude-opus-5-5"},
        {"facts": {"caching": "implicit"}},
    ],
)
async def test_evidence_holds_only_for_what_was_probed(client, home, start, edit):
    route = route_to(await start())
    configure(home, shop=route)
    await client.probe_route(route="shop", api_key=KEY)
    configure(home, shop=route | edit)
    assert not (await first_route(client)).verified
    configure(home, renamed=route)
    assert (await first_route(client)).verified


async def test_evidence_of_another_version_is_ignored(app, client, home, start, clock):
    configure(home, shop=route_to(await start()))
    await client.probe_route(route="shop", api_key=KEY)
    with app.db.transaction():
        app.db.write("UPDATE probes SET version = 99, record = 'unreadable'")
    clock.advance(DAY)
    assert not (await first_route(client)).verified


@pytest.mark.parametrize(("rollout", "strips"), [("off", False), ("observe", False), ("enabled", True)])
async def test_the_users_rollout_wins(client, home, start, rollout, strips):
    configure(home, shop=route_to(await start(strips_markers=strips), rollout=rollout))
    result = await client.probe_route(route="shop", api_key=KEY)
    assert (result.verdict, result.route.rollout) == ("refused" if strips else "passed", rollout)


async def test_a_refusal_withdraws_an_earlier_pass(client, home, start):
    configure(home, shop=route_to(sim := await start()))
    await client.probe_route(route="shop", api_key=KEY)
    sim.reseller.charges_for_hits = True
    await client.probe_route(route="shop", api_key=KEY)
    assert (await first_route(client)).rollout == "observe"


@pytest.mark.parametrize(
    ("refusal", "rollout"), [("route_drift", "enabled"), ("quality_regressed", "observe")]
)
def test_a_makers_endpoint_loses_its_cache_fields_only_for_harm(refusal, rollout):
    route = resolve_route(RouteSpec(**CLAUDE))
    assert rolled_out(route, ProbeEvidence(0, "markers", refusal)).rollout == rollout


async def test_a_plan_does_not_carry_over_to_another_endpoint(client, home, start):
    agreed, other = await start(), await start()
    configure(home, shop=route_to(agreed))
    plan = await client.plan_probe(route="shop")
    configure(home, shop=route_to(other))
    with pytest.raises(Refusal, match="changed after"):
        await client.probe_route(route="shop", api_key=KEY, plan_id=plan.plan_id)
    assert not agreed.requests and not other.requests


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"route": "shpo"}, "Did you mean 'shop'"),
        ({"route": "all"}, "is a group"),
        ({"route": "plain"}, "has no cache"),
        ({"route": "local", "check_ttl": True}, "no known TTL"),
        ({"route": "shop", "compare_with": "shop"}, "under test"),
        ({"route": "shop", "api_key": None}, "needs an apiKey"),
        ({"route": "local", "compare_with": "shop"}, "needs an apiKey"),
    ],
)
async def test_a_probe_that_cannot_work_sends_nothing(client, home, start, params, cause):
    sim = await start()
    configure(
        home,
        {"all": ["shop"]},
        shop=route_to(sim, facts={"needs_key": True}),
        plain=route_to(sim, facts={"caching": "none"}),
        local=route_to(sim, {"provider": "vllm", "model": "m"}),
    )
    with pytest.raises(Refusal, match=cause):
        await client.probe_route(**{"api_key": KEY} | params)
    assert not sim.requests


async def test_a_store_that_cannot_be_written_refuses_before_sending(app, client, home, start):
    configure(home, shop=route_to(sim := await start()))
    app.db.query("PRAGMA query_only = ON")
    with pytest.raises(Refusal) as refused:
        await client.probe_route(route="shop", api_key=KEY)
    assert refused.value.reason == "storage_failed" and not sim.requests


async def test_a_repeated_command_pays_once(client, home, start):
    configure(home, shop=route_to(sim := await start()))
    first, second = [await client.probe_route(route="shop", api_key=KEY, command_id="c") for _ in range(2)]
    assert first == second and len(sim.requests) == first.requests


async def test_a_running_probe_holds_up_nothing_and_ends_with_its_client(app, client, connect, home, start):
    configure(home, shop=route_to(sim := await start()))
    sim.enqueue("OK", gate := Gate())
    leaver = await connect(start=False)
    probing = asyncio.create_task(leaver.probe_route(route="shop", api_key=KEY))
    await gate.reached
    assert app.busy and not (await first_route(leaver)).verified
    await leaver.close()
    await gate.disconnected
    with suppress(Refusal):
        await probing
    assert (await client.plan_probe(route="shop")).last_probe is None
    assert not app.busy and len(sim.requests) == 2


async def test_resolved_routes_follow_rollbacks_and_the_clock(app, client, home, start, clock):
    configure(home, shop=route_to(await start()))
    await client.list_routes()
    routes, db = app.routes, app.db
    route = routes.resolve("shop")
    assert routes.resolve("shop") is route
    with suppress(ZeroDivisionError), db.transaction():
        routes.drop_field(route, "diagnostics")
        assert routes.resolve("shop").dropped_fields
        raise ZeroDivisionError
    assert not routes.resolve("shop").dropped_fields
    with db.transaction():
        routes.drop_field(route, "diagnostics")
    began = clock.now
    for age in (DAY - 1, DAY, DAY + 1, DAY - 1, -DAY - 1, -DAY + 1, 0):
        clock.now = began + age
        assert bool(routes.resolve("shop").dropped_fields) == (abs(age) < DAY), age


async def test_a_new_task_takes_the_cheapest_verified_route_and_keeps_it(client, home, start, new_task):
    routes = {
        "stripping": route_to(await start(strips_markers=True, markup=0.1)),
        "unprobed": route_to(
            await start(markup=0.1), prices={"input": 0, "output": 0, "read": 0, "write": 0}
        ),
        "dear": route_to(await start(markup=1.3)),
        "with_fee": route_to(await start(markup=0.9), feePercent=30),
        "cheap": route_to(await start(markup=1.1)),
    }
    configure(home, {"sonnet": list(routes)}, **routes)
    tasks = []
    for name in ("stripping", "dear", "with_fee", "cheap"):
        await client.probe_route(route=name, api_key=KEY)
        tasks.append(await new_task("sonnet"))
    expected = ["unprobed", "dear", "with_fee", "cheap"]
    assert [task.route.name for task in tasks] == expected
    for task in tasks:
        await client.refresh_prompt(task_id=task.task_id)
    assert [(await client.get_task(task_id=task.task_id)).route.name for task in tasks] == expected


async def test_a_group_is_ranked_by_true_cost(client, home, new_task):
    def route(model="claude-sonnet-5-5", rollout="enabled", **more):
        return route_to(Simulator(), CLAUDE | {"model": model}, rollout=rollout, **more)

    # From the worst to the best.
    routes = {
        "unpriced": route("house-blend"),
        "uncached": route(rollout="off", prices={"input": 1}),
        "dear_reads": route(prices={"input": 1, "write": 1.25, "read": 0.5}),
        "with_fee": route(feePercent=5),
        "listed": route(),
        "cheap_output": route(prices={"output": 1}),
    }
    for count, best in enumerate(routes, 1):
        configure(home, {"sonnet": list(routes)[:count]}, **routes)
        assert (await new_task("sonnet")).route.name == best


async def test_a_route_that_a_probe_refused_loses_even_if_the_user_enabled_it(client, home, start, new_task):
    cheap = route_to(await start(charges_for_hits=True), rollout="enabled", prices={"output": 0})
    configure(
        home, {"sonnet": ["cheap", "fair"]}, cheap=cheap, fair=route_to(await start(), rollout="enabled")
    )
    assert (await new_task("sonnet")).route.name == "cheap"
    await client.probe_route(route="cheap", api_key=KEY)
    assert (await new_task("sonnet")).route.name == "fair"


async def test_a_task_that_is_moved_to_a_group_keeps_its_member(client, home, new_task):
    def route(fee):
        return route_to(Simulator(), CLAUDE, rollout="enabled", feePercent=fee)

    configure(home, {"sonnet": ["a", "b"]}, a=route(1), b=route(2), other=route(0))
    task = await new_task("other")
    assert (await client.update_task(task_id=task.task_id, inputs={"route": "sonnet"})).route.name == "a"
    configure(home, {"sonnet": ["a", "b"]}, a=route(3), b=route(2))
    assert (await client.get_task(task_id=task.task_id)).route.name == "a"
