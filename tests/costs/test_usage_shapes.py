"""Usage as proxies, libraries and server tools give it, from the answer to the verdict and the bill."""

from uuid import uuid4

import pytest
from pytest import approx

from promptfreeze.observe.fingerprint import read_prompt
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.decode.usage import read_usage, response_usage
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.observed import ObservedAnswer, Speaker
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, text_of
from tests.support.costs import HOUR_WRITE, INPUT, OUTPUT, READ, WRITE, Rig

SONNET, OPUS = "claude-sonnet-5-5", "claude-opus-5-5"  # Opus costs twice as much
PLAIN = {"prompt_tokens": 1_000, "completion_tokens": 10, "cached_tokens": 0, "cache_write_tokens": 0}
SEARCH_FEE = 0.01
PLAIN_COST = 1_000 * INPUT + 10 * OUTPUT


class Agent:
    """Reports a growing conversation as the gateway does."""

    def __init__(self, rig: Rig, api=ANTHROPIC, model=SONNET, base_url="https://proxy.example") -> None:
        self.rig, self.api, self.model, self.base_url = rig, api, model, base_url
        self.messages, self.marker = [], {"type": "ephemeral"}

    async def turn(self, tokens, usage, **response):
        self.messages.append({"role": "user", "content": text_of(tokens)})
        body = {"messages": self.messages, "input": self.messages, "cache_control": self.marker}
        self.rig.clock.advance(5)
        observed = await self.rig.client.observe_request(
            attempt_id=uuid4().hex,
            workspace=self.rig.workspace.as_uri(),
            api=self.api,
            base_url=self.base_url,
            model=self.model,
            speaker=Speaker(conversation="a" * 16),
            prompt=read_prompt(api_named(self.api).read_request(body, {})).outline,
            answer=ObservedAnswer(
                started_at=self.rig.clock(),
                usage=response_usage({"usage": usage, **response}),
                raw_usage=usage,
            ),
        )
        return observed.attempt


def run(plain, read, written, output=10, **more):
    counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": plain, "output_tokens": output, **counts, **more}


def cost(plain, read, written, output=10):
    return plain * INPUT + read * READ + written * WRITE + output * OUTPUT


def chat(prompt, **more):
    return {"prompt_tokens": prompt, "completion_tokens": 5, **more}


HOUR = {"ephemeral_5m_input_tokens": 12, "ephemeral_1h_input_tokens": 8}
CACHED = {"cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
SHAPES = {
    "top level": (chat(100, cached_tokens=70), (100, 70, None, None)),
    "beside a filler": (chat(100, prompt_tokens_details={"cached_tokens": 0}, **CACHED), (100, 70, 20, None)),
    "writes outside": (chat(80, **CACHED), (100, 70, 20, None)),
    "both outside": (chat(10, total_tokens=15, **CACHED), (100, 70, 20, None)),
    "outside, by the total": (chat(200, total_tokens=295, **CACHED), (290, 70, 20, None)),
    "hour on Chat": (chat(100, cache_creation=HOUR, **CACHED), (100, 70, 20, 8)),
    "hour in details": (
        chat(100, prompt_tokens_details={"cache_creation_token_details": HOUR}, **CACHED),
        (100, 70, 20, 8),
    ),
    "LangChain": (
        {
            "input_tokens": 100,
            "output_tokens": 5,
            "input_token_details": {"cache_read": 70, "cache_creation": 0, **HOUR},
        },
        (100, 70, 20, 8),
    ),
    "LangChain at a tier": (
        {"input_tokens": 100, "output_tokens": 5, "input_token_details": {"flex_cache_read": 70, "flex": 30}},
        (100, 70, None, None),
    ),
    "pydantic-ai": (
        {
            "input_tokens": 100,
            "output_tokens": 5,
            "cache_read_tokens": 70,
            "cache_write_tokens": 20,
            "cache_write_1h_tokens": 8,
        },
        (100, 70, 20, 8),
    ),
    "AI SDK": (
        {
            "inputTokens": 100,
            "outputTokens": 5,
            "inputTokenDetails": {"noCacheTokens": 10, "cacheReadTokens": 70, "cacheWriteTokens": 20},
            "raw": {"cache_creation": HOUR},
        },
        (100, 70, 20, 8),
    ),
    "AI SDK middleware": (
        {"inputTokens": {"total": 100, "cacheRead": 70, "cacheWrite": 20}, "outputTokens": {"total": 5}},
        (100, 70, 20, None),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_read_and_so_is_our_own_form_of_it(name):
    raw, counts = SHAPES[name]
    usage = read_usage(raw)
    assert (usage.prompt_tokens, usage.read_tokens, usage.written_tokens, usage.long_written_tokens) == counts
    assert (usage.output_tokens, usage.doubt) == (5, None)
    assert read_usage(usage.to_wire()) == read_usage(usage.model_dump(by_alias=False)) == usage


@pytest.mark.parametrize(
    ("usage", "named"),
    [
        ({"input_tokens": 100, "tokens_from_cache": 70}, "tokens_from_cache"),
        ({"promptTokens": 100, "promptTokensDetails": {"cachedTokens": 70}}, "cachedTokens"),
        ({"input_tokens": 100, "cache_read_tokens": 0, "requests": 3}, "3 requests"),
        ({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70}, "requests": 2}, "2 requests"),
        ({"inputTokens": 100, "inputTokensDetails": [{"cached_tokens": 70}]}, "cached_tokens"),
        ({"tokens": 100}, "no input token count"),
    ],
)
async def test_report_usage_refuses_what_it_would_misread(rig: Rig, usage, named):
    task = await rig.open()
    with pytest.raises(Refusal, match=named):
        await rig.client.report_usage(task_id=task.task_id, usage=usage)
    assert (await rig.current(task)).cost.attempts == 0


@pytest.mark.parametrize(
    "usage",
    [
        chat(100, cached_tokens=101),
        chat(100, prompt_tokens_details={"cached_tokens": 70, "cache_write_tokens": 90}),
        run(10, 70, 4, cache_creation=HOUR),
        run(0, 0, 0),
    ],
)
async def test_impossible_counts_are_flagged_and_not_priced(rig: Rig, usage):
    attempt = await Agent(rig, CHAT).turn(100, usage)
    assert (attempt.cost, attempt.explanation.reason) == (None, "usage_unavailable")
    assert attempt.usage.doubt in attempt.explanation.summary


async def test_the_hours_price_holds_on_chat(rig: Rig):
    attempt = await Agent(rig, CHAT).turn(100, chat(100, cache_creation=HOUR, **CACHED))
    assert attempt.cost == approx(cost(10, 70, 12, 5) + 8 * HOUR_WRITE)


@pytest.mark.parametrize("tokenizer", [0.9, 1.0, 1.35])
async def test_an_input_count_that_includes_the_cache_is_not_added_to_it(rig: Rig, tokenizer):
    agent, held, size = Agent(rig), 0, 0
    for tokens in (40_000, 30, 9_000, 500):
        size += round(tokens * tokenizer)
        attempt = await agent.turn(tokens, run(size, held, size - held - 3))
        assert (attempt.usage.prompt_tokens, attempt.explanation.lost_tokens) == (size, 0)
        assert attempt.cost == approx(cost(3, held, size - held - 3))
        held = size - 3


async def test_an_inclusive_count_is_seen_where_much_is_uncached(rig: Rig):
    agent = Agent(rig, model="deepseek-v4-pro")
    sizes = [
        (await agent.turn(tokens, run(size, read, 0))).usage.prompt_tokens
        for tokens, size, read in ((20_000, 26_000, 0), (10_000, 39_000, 25_984), (4_000, 44_200, 38_976))
    ]
    assert sizes == [26_000, 39_000, 44_200]


async def test_claude_with_no_markers_is_priced_without_a_count_of_writes(rig: Rig):
    agent = Agent(rig, CHAT)
    agent.marker = None
    assert (await agent.turn(9_000, chat(9_000, cached_tokens=0))).cost == approx(cost(9_000, 0, 0, 5))


async def test_a_long_uncached_tail_is_taken_at_its_word(rig: Rig):
    agent = Agent(rig)
    await agent.turn(10_000, run(0, 0, 10_000))
    for tokens, tail in ((10_050, 10_050), (20, 10_070), (15_000, 25_070)):
        attempt = await agent.turn(tokens, run(tail, 10_000, 0))
        assert attempt.usage.prompt_tokens == 10_000 + tail


@pytest.mark.parametrize("lists_runs", [True, False])
async def test_server_tool_runs_are_billed_together_and_cause_no_miss(rig: Rig, lists_runs):
    agent = Agent(rig)
    await agent.turn(20_000, run(3, 0, 20_000))
    runs = [run(3, 20_000, 100), run(3, 20_100, 3_000), run(3, 23_100, 3_000)]
    usage = run(9, 63_200, 6_100, 30, server_tool_use={"web_search_requests": 2})
    searched = await agent.turn(
        100, usage | ({"iterations": [r | {"type": "message"} for r in runs]} if lists_runs else {})
    )
    assert searched.cost == approx(cost(9, 63_200, 6_100, 30) + 2 * SEARCH_FEE)
    assert searched.usage.prompt_tokens == approx(26_103, abs=10)
    after = await agent.turn(6_100, run(3, 26_100, 100))
    assert [each.explanation.reason for each in (searched, after)] == ["hit", "hit"]


async def test_openais_searches_are_counted_from_its_output(rig: Rig):
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 10}
    usage["input_tokens_details"]["cache_write_tokens"] = 0
    calls = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    agent = Agent(rig, RESPONSES, "gpt-6.1-sol", "https://api.openai.com/v1")
    plain, searched = await agent.turn(50, usage), await agent.turn(50, usage, output=calls * 3)
    assert searched.cost == approx(plain.cost + 3 * SEARCH_FEE)


async def test_a_search_with_no_listed_fee_marks_the_sum(rig: Rig):
    agent = Agent(rig, model="claude-3-haiku")
    plain = await agent.turn(50, run(100, 0, 0))
    searched = await agent.turn(50, run(100, 0, 0, server_tool_use={"web_search_requests": 1}))
    (task,) = (await rig.client.list_tasks()).tasks
    assert searched.cost is None and task.cost.unpriced_attempts == 1
    assert task.cost.total == approx(2 * plain.cost)


async def test_later_runs_do_not_hide_the_first_ones_miss(rig: Rig):
    agent = Agent(rig)
    await agent.turn(20_000, run(3, 0, 20_000))
    runs = [run(3, 0, 20_100, type="message"), run(3, 20_100, 3_000, type="message")]
    attempt = await agent.turn(100, run(6, 20_100, 23_100, 20, iterations=runs))
    assert attempt.explanation.lost_tokens == 20_000


async def test_an_advisor_is_billed_at_its_own_price(rig: Rig):
    runs = [
        run(3, 0, 2_000, type="message"),
        run(2_100, 0, 0, 900, type="advisor_message", model=OPUS),
        run(3, 2_000, 900, type="message"),
    ]
    attempt = await Agent(rig).turn(2_000, run(6, 2_000, 2_900, 20, iterations=runs), model=SONNET)
    assert attempt.cost == approx(cost(6, 2_000, 2_900, 20) + 2 * cost(2_100, 0, 0, 900))
    assert attempt.usage.prompt_tokens == 2_903


async def test_the_providers_own_compaction_is_billed_and_loses_nothing(rig: Rig):
    agent = Agent(rig)
    await agent.turn(150_000, run(3, 0, 150_000))
    runs = [run(200, 150_000, 0, 3_000, type="compaction"), run(3, 0, 3_100, type="message")]
    compacted = await agent.turn(200, run(3, 0, 3_100, iterations=runs))
    assert compacted.cost == approx(cost(203, 150_000, 3_100, 3_010))
    after = await agent.turn(100, run(3, 3_100, 100))
    assert not compacted.explanation.lost_tokens and after.explanation.reason == "hit"


@pytest.mark.parametrize(("category", "output", "billed"), [("cyber", 0, 0), ("bio", 0, 1), ("cyber", 7, 1)])
async def test_a_fallback_is_billed_by_the_model_that_ran(rig: Rig, category, output, billed):
    runs = [
        run(900, 0, 0, output, type="message", model=OPUS),
        run(800, 0, 0, type="fallback_message", model=SONNET),
    ]
    block = {"type": "fallback", "trigger": {"category": category}}
    attempt = await Agent(rig, model=OPUS).turn(
        900, run(800, 0, 0, iterations=runs), model=SONNET, content=[block]
    )
    assert attempt.cost == approx(cost(800, 0, 0) + billed * 2 * cost(900, 0, 0, output))
    assert attempt.model == SONNET


async def test_a_refusal_before_any_output_is_free(rig: Rig):
    assert (await Agent(rig).turn(900, run(900, 0, 0, 0), stop_reason="refusal")).cost == 0


@pytest.mark.parametrize(
    ("api", "asked", "response", "factor"),
    [
        (CHAT, SONNET, {}, 1),
        (RESPONSES, "anthropic/claude-sonnet-5.5", {}, 1),
        (CHAT, "us.anthropic.claude-sonnet-5-5", {}, 1.1),
        (ANTHROPIC, "gpt-6.1-sol", {}, 1),
        (CHAT, "my-deployment", {"model": "gpt-6.1-sol"}, 1),
        (CHAT, SONNET, {"model": "team-alias"}, 1),
        (CHAT, SONNET, {"model": OPUS}, 2),
        (CHAT, "gpt-6.1-sol", {"service_tier": "flex"}, 0.5),
        (CHAT, "gpt-6.1-sol", {"service_tier": "ultrafast"}, None),
        (CHAT, "deepseek-r1:8b", {}, None),
    ],
)
async def test_the_price_is_that_of_the_model_and_not_the_api(rig: Rig, api, asked, response, factor):
    attempt = await Agent(rig, api, asked).turn(1_000, PLAIN, **response)
    assert attempt.cost == (factor and approx(PLAIN_COST * factor))


@pytest.mark.parametrize(
    ("model", "base_url", "labels", "factor"),
    [
        ("gpt-6.1-sol", "https://eu.api.openai.com/v1", {}, 1.1),
        ("gpt-6.1-sol", "https://jp.api.openai.com/v1", {}, None),
        (SONNET, "https://proxy.example", {"inference_geo": "not_available"}, 1),
        (SONNET, "https://proxy.example", {"inference_geo": "eu"}, None),
        (SONNET, "https://proxy.example", {"service_tier": "priority"}, None),
        (SONNET, "https://proxy.example", {"speed": "fast"}, None),
    ],
)
async def test_a_region_or_tier_with_no_price_is_unknown(rig: Rig, model, base_url, labels, factor):
    attempt = await Agent(rig, CHAT, model, base_url).turn(1_000, PLAIN | labels)
    assert attempt.cost == (factor and approx(PLAIN_COST * factor))
