"""Each request counts once, at its own time, for what is known of its cost, whichever source told of it."""

from itertools import count, permutations

import pytest
from pytest import approx

from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.observed.matching import short_hash
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.usage import Usage
from tests.simulator import ANTHROPIC, Gate, HttpError, rate_limit, text_of
from tests.support.conversations import Chat
from tests.support.costs import NOON, READ, WRITE

PAUSE = 400
NUMBERS = count()


def chat_of(rig, task):
    return Chat(rig.client, rig.sim, task.task_id, task.thread_id)


def written(tokens, read=0):
    return Usage(prompt_tokens=tokens, read_tokens=read, written_tokens=tokens - read, output_tokens=0)


async def observe(rig, turn, *, can_ping=True, speaker=None, response=None, usage=None):
    def piece(name, tokens):
        return {"hash": short_hash(name), "tokens": tokens}

    prompt = {
        "tools": piece("t", 0),
        "system": piece("s", 50_000),
        "paramsHash": short_hash("p"),
        "marked": True,
    }
    return await rig.client.observe_request(
        attempt_id=f"seen {next(NUMBERS)}",
        workspace=rig.workspace.as_uri(),
        api=ANTHROPIC,
        base_url=rig.sim.url,
        model="claude-sonnet-5-5",
        speaker={"conversation": short_hash("c")} | (speaker or {}),
        prompt=prompt | {"messages": [piece(str(index), 1) for index in range(turn + 1)]},
        answer={"startedAt": rig.clock.now, "usage": usage or written(50_000), "response": response},
        can_ping=can_ping,
    )


async def record(rig, task, source, at=NOON, response=None, usage=None, can_ping=False):
    await rig.app.ledger.ready()
    request = SentRequest(
        f"told {next(NUMBERS)}",
        task.task_id,
        at,
        rig.app.routes.resolve("claude"),
        source=source,
        can_ping=can_ping,
        can_choose_ttl=False,
        usage=usage or written(50_000),
        response_hash=response,
    )
    with rig.app.db.transaction():
        return rig.app.ledger.record(request)


@pytest.mark.parametrize(
    ("way", "pings_help", "ttl_helps"),
    [
        ("generate", True, True),
        ("generate with a thinking budget", False, True),
        ("host", False, True),
        ("reported", False, False),
        ("gateway", True, False),
        ("gateway that cannot ping", False, False),
        ("gateway's subagent", False, False),
        ("transcript", False, False),
    ],
)
async def test_the_report_promises_only_what_could_have_been_done(rig, way, pings_help, ttl_helps):
    params = {"thinking": 2000} if "budget" in way else {}
    task = await rig.open("older-claude" if params else "claude", kernel=text_of(50_000), params=params)
    chat = chat_of(rig, task)
    for turn in range(4):
        if way.startswith("generate"):
            await rig.say(task)
        elif way == "host":
            await chat.say()
            await chat.send(await chat.prepare())
        elif way == "reported":
            usage = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 50_000}
            await rig.client.report_usage(task_id=task.task_id, usage=usage | {"output_tokens": 1})
        elif way == "transcript":
            await record(rig, task, way, rig.clock.now)
        else:
            parent = {"parent": short_hash("parent")} if "subagent" in way else {}
            await observe(rig, turn, can_ping="cannot" not in way, speaker=parent)
        await rig.jump(PAUSE)
    report = await rig.client.get_report()
    savings = {(each.pings, each.long_ttl): each.saving for each in report.policies}
    assert report.avoidable > 0.3
    assert (savings.get((True, False), 0) > 0, savings.get((False, True), 0) > 0) == (pings_help, ttl_helps)
    assert pings_help or "--pings" not in (report.advice.command if report.advice else "")


async def test_pauses_that_cannot_be_pinged_do_not_teach_keep_warm_to_send_none(rig):
    await rig.configure(pings=True)
    hosted = chat_of(rig, await rig.open())
    for _ in range(12):
        await hosted.say()
        await hosted.send(await hosted.prepare())
        await rig.jump(PAUSE)
    await rig.say(await rig.open())
    await rig.wait(PAUSE)
    assert rig.pings


@pytest.mark.parametrize("sources", list(permutations(["transcript", "gateway", "generate"], 2)), ids=str)
async def test_a_request_that_two_sources_saw_counts_once(rig, sources):
    tasks = {source: await rig.open() for source in sources}
    for source, task in tasks.items():
        await record(rig, task, source, response=short_hash("msg_1"))
    report = await rig.client.get_report()
    assert (report.attempts, report.cost) == (1, approx(50_000 * WRITE))
    costs = {source: (await rig.current(task)).cost for source, task in tasks.items()}
    counted = costs.pop("generate" if "generate" in sources else "gateway")
    assert (counted.attempts, counted.total) == (1, approx(report.cost))
    assert [(cost.attempts, cost.total) for cost in costs.values()] == [(0, None)]


async def test_a_generated_request_that_passed_a_gateway_counts_once(rig):
    attempt = await rig.say(await rig.open())
    seen = await observe(
        rig, 0, response=short_hash(rig.sim.requests[-1].response["id"]), usage=attempt.usage
    )
    # Only a listing numbers its attempts.
    assert seen.attempt == attempt.model_copy(update={"number": None})
    assert (await rig.client.get_report()).attempts == 1
    assert len((await rig.client.list_tasks()).tasks) == 1


async def test_reported_usage_has_its_own_time_and_counts_once(rig):
    task = await rig.open()
    await observe(rig, 0, response=short_hash("msg_1"))
    await rig.jump(90)
    usage = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 50_000}
    health = await rig.client.report_usage(
        task_id=task.task_id, usage=usage, started_at=NOON, response_id="msg_1"
    )
    assert health.warm_until == NOON + 300 and (await rig.client.get_report()).attempts == 1


async def test_a_server_that_repeats_an_id_loses_no_request(rig):
    for turn in range(2):
        await observe(rig, turn, response=short_hash("chatcmpl-1"))
    await record(rig, await rig.open(), "transcript", response=short_hash("chatcmpl-1"), usage=written(7))
    assert (await rig.client.get_report()).attempts == 3


async def test_a_transcript_repeats_nothing_with_or_without_ids(rig):
    task = await rig.open()
    await observe(rig, 0)
    await record(rig, task, "transcript", NOON + 2)
    for _ in range(2):
        await record(rig, task, "transcript", NOON + PAUSE, response=short_hash("msg_2"))
    assert (await rig.client.get_report()).attempts == 2


async def test_latest_means_by_the_requests_own_time(rig):
    task = await rig.open()
    await record(rig, task, "transcript", NOON - 1000)
    await record(rig, task, "transcript", NOON, usage=written(52_000, read=51_000))
    health = (await rig.current(task)).health
    late = await record(rig, task, "transcript", NOON - 900, usage=written(51_000, read=50_000))
    assert (late.explanation.reason, late.explanation.idle_seconds) == ("hit", 100)
    attempts = (await rig.client.list_attempts(task_id=task.task_id, limit=2)).attempts
    assert [attempt.started_at for attempt in attempts] == [NOON - 900, NOON]
    assert (await rig.current(task)).health == health and (await rig.current(task)).cost.attempts == 3


async def test_a_miss_costs_no_more_than_the_reseller_charged(rig):
    for turn in range(2):
        await observe(rig, turn, usage=written(50_000).model_copy(update={"reported_cost": 0.001}))
    report = await rig.client.get_report()
    assert report.lost_tokens and report.avoidable <= report.cost == approx(0.002)


async def test_a_stopped_stream_counts_its_input(rig):
    chat = chat_of(rig, task := await rig.open())
    for _ in range(3):
        await chat.say()
        running = await chat.held(Gate())
        await chat.call("stop")
        await running
        await rig.jump(PAUSE)
    billed = sum(each.usage.written * WRITE + each.usage.read * READ for each in rig.sim.requests)
    report, cost = await rig.client.get_report(), (await rig.current(task)).cost
    assert (report.cost, cost.total) == (approx(billed), approx(billed))
    assert 0 < report.avoidable == approx(cost.avoidable) and report.avoidable < report.cost
    assert report.unpriced_attempts == cost.unpriced_attempts == 3


@pytest.mark.parametrize(
    ("fault", "unpriced"),
    [(HttpError(401), 0), (rate_limit(0), 0), (HttpError(504, headers={"retry-after": "0"}), 1)],
)
async def test_a_rejected_request_costs_nothing(rig, fault, unpriced):
    task = await rig.open()
    rig.sim.enqueue(fault)
    try:
        await rig.say(task)
    except Refusal:
        await rig.send(task)
    report = await rig.client.get_report()
    assert (report.attempts, report.unpriced_attempts) == (2, unpriced)
    assert report.cost == approx(rig.sim.requests[-1].usage.total_cost)
    assert (await rig.current(task)).cost.unpriced_attempts == unpriced


@pytest.mark.parametrize("order", list(permutations(["gateway", "transcript"])))
async def test_a_count_that_the_server_left_out_is_a_zero_in_a_transcript(rig, order):
    task = await rig.open()
    for source in order:
        read = 0 if source == "transcript" else None
        await record(rig, task, source, usage=Usage(prompt_tokens=9000, read_tokens=read, output_tokens=5))
    assert (await rig.client.get_report()).attempts == 1
