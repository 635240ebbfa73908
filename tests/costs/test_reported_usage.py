"""`reportUsage` over the wire: the shapes that libraries give, and a request that a gateway saw as well."""

import pytest
from pytest import approx

from promptfreeze.core.observed.matching import short_hash
from promptfreeze_protocol.models.usage import Usage
from tests.support.costs import HOUR_WRITE, INPUT, OUTPUT, READ, WRITE, Rig

from .test_counting import observe
from .test_usage_shapes import SHAPES

SEEN = Usage(prompt_tokens=50_000, read_tokens=40_000, written_tokens=9_000, output_tokens=70)
LANGCHAIN = {
    "input_tokens": 50_000,
    "output_tokens": 70,
    "input_token_details": {"cache_read": 40_000, "cache_creation": 9_000},
}


async def test_a_librarys_usage_and_our_own_are_priced_alike(rig: Rig):
    task = {"taskId": (await rig.open()).task_id}
    for name in ("LangChain", "pydantic-ai", "AI SDK"):
        await rig.client.request("reportUsage", task | {"usage": SHAPES[name][0]})
        attempts = (await rig.client.request("listAttempts", task))["attempts"]
        await rig.client.request("reportUsage", task | {"usage": attempts[-1]["usage"]})
    attempts = (await rig.client.request("listAttempts", task))["attempts"]
    cost = 10 * INPUT + 70 * READ + 12 * WRITE + 8 * HOUR_WRITE + 5 * OUTPUT
    assert [attempt["cost"] for attempt in attempts] == approx([cost] * 6)


@pytest.mark.parametrize("gateway_first", [True, False])
async def test_a_report_with_no_id_and_the_gateways_record_count_once(rig: Rig, gateway_first):
    task = await rig.open()
    for turn in range(3):
        seen = observe(rig, turn, response=short_hash(f"msg_{turn}"), usage=SEEN)
        if gateway_first:
            await seen
            await rig.jump(200)
        await rig.client.report_usage(task_id=task.task_id, usage=LANGCHAIN)
        if not gateway_first:
            await seen
        await rig.jump(10)
    assert (await rig.client.get_report()).attempts == (await rig.current(task)).cost.attempts == 3


@pytest.mark.parametrize(("output", "seconds"), [(71, 0), (70, 30)])
async def test_another_request_of_the_same_size_is_not_taken_for_it(rig: Rig, output, seconds):
    await rig.client.report_usage(task_id=(await rig.open()).task_id, usage=LANGCHAIN)
    await rig.jump(seconds)
    await observe(rig, 0, usage=SEEN.model_copy(update={"output_tokens": output}))
    assert (await rig.client.get_report()).attempts == 2
