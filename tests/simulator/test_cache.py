"""The simulator's caches, bill and diagnostics, against calculations by hand."""

import pytest

from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES, Provider, Reasoning, Reply, Reseller, text_of
from tests.simulator.samples import SCHEMA, chat, claude, part, request, responses, say, text, user

TOOL = {"name": "read", "input_schema": SCHEMA}
ANSWER = {"role": "assistant", "content": text_of(10)}


@pytest.fixture
def provider():
    return Provider()


def split(provider, body, api=ANTHROPIC):
    """Uncached, read and written tokens."""
    record = provider.send(api, body)
    assert record.status == 200, record
    return record.usage.uncached, record.usage.read, record.usage.written


def test_claude_reads_the_marked_prefix_and_bills_each_part(provider):
    assert split(provider, claude(user(text(1000, ttl="1h"), text(200, ttl="5m"), text(30)))) == (30, 0, 1200)
    assert split(provider, claude(user(text(1000), text(200), text(50, ttl="5m")))) == (0, 1200, 50)
    assert provider.bill.written_by_ttl == {"1h": 1000, "5m": 250}
    assert provider.bill.input_cost == pytest.approx((30 + 2000 + 250 * 1.25 + 1200 * 0.05) * 2e-6)
    assert provider.bill.output_cost == pytest.approx(2 * 10e-6)


def test_claude_stores_only_at_a_marker_past_the_minimum(provider):
    assert split(provider, claude(user(text(600)))) == (600, 0, 0)
    assert split(provider, claude(user(text(511, ttl="5m")))) == (511, 0, 0)
    assert split(provider, claude(user(text(600), text(10, "a", "5m")))) == (0, 0, 610)
    assert split(provider, claude(user(text(600), text(10, "b", "5m")))) == (0, 0, 610)


def test_automatic_marker_and_string_content(provider):
    split(provider, claude({"role": "user", "content": text_of(600)}, cache_control={"type": "ephemeral"}))
    assert split(provider, claude(user(text(600, ttl="5m")))) == (0, 600, 0)
    assert provider.requests[1].extends(provider.requests[0])


@pytest.mark.parametrize(("added", "read"), [(19, 600), (20, 0)])
def test_claude_looks_back_twenty_positions(provider, added, read):
    split(provider, claude(user(text(600, ttl="5m"))))
    assert split(provider, claude(user(text(600), *[text(1)] * (added - 1), text(1, ttl="5m"))))[1] == read


def test_parallel_calls_and_their_results_are_one_position_each(provider):
    split(provider, claude(user(text(600, ttl="5m"))))
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": call["id"]} for call in calls]
    body = claude(user(text(600)), say("assistant", *calls), user(*results, text(1, ttl="5m")))
    assert split(provider, body)[1] == 600


@pytest.mark.parametrize(("api", "ttl"), [(ANTHROPIC, 300), (CHAT, 1800), (RESPONSES, 1800)])
def test_a_hit_renews_the_entry_and_idleness_ends_it(provider, api, ttl):
    reads = []
    for gap in (0, ttl - 1, ttl - 1, ttl + 1):
        provider.advance(gap)
        reads.append(split(provider, request(api), api)[1])
    assert reads == [0, 2000, 2000, 0]


def test_claude_does_not_upgrade_a_short_entry(provider):
    split(provider, claude(user(text(600, ttl="5m"))))
    assert split(provider, claude(user(text(600, ttl="1h")))) == (0, 600, 0)
    assert split(provider, claude(user(text(600), text(10, ttl="1h")))) == (0, 0, 610)
    provider.advance(301)
    assert split(provider, claude(user(text(600, ttl="1h")))) == (0, 0, 600)


@pytest.mark.parametrize(
    ("change", "levels_kept"),
    [
        ({"model": "claude-opus-5-5"}, 0),
        ({"speed": "fast"}, 1),
        ({"system": [text(100, "z", "5m")]}, 1),
        ({"tool_choice": {"type": "none"}}, 2),
        ({"output_config": {"effort": "low"}}, 2),
        ({"thinking": {"type": "adaptive"}}, 2),
        ({"output_config": {"effort": "high"}, "max_tokens": 5, "tool_choice": {"type": "auto"}}, 3),
    ],
)
def test_what_breaks_which_level(provider, change, levels_kept):
    tool = TOOL | {"description": text_of(600), "cache_control": {"type": "ephemeral"}}
    body = claude(user(text(10, ttl="5m")), tools=[tool], system=[text(100, ttl="5m")])
    blocks = provider.send(ANTHROPIC, body).blocks
    assert split(provider, body | change)[1] == sum(block.tokens for block in blocks[:levels_kept])


def test_the_first_image_loses_the_messages_level(provider):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    system = [text(600, ttl="5m")]
    split(provider, claude(user(text(10, ttl="5m")), system=system))
    assert split(provider, claude(user(text(10, ttl="5m"), image), system=system)) == (1000, 600, 10)


def test_older_claude_discards_thinking_when_the_user_speaks(provider):
    provider.enqueue(Reply(Reasoning(text_of(500)), text_of(10)))
    first = claude(user(text(10)), model="claude-sonnet-4-5")
    answer = say("assistant", *provider.send(ANTHROPIC, first).response["content"])
    assert split(provider, first | {"messages": [user(text(10)), answer, user(text(10))]}) == (30, 0, 0)


@pytest.mark.parametrize(
    ("api", "prewarm"),
    [(ANTHROPIC, {"max_tokens": 0}), (RESPONSES, {"prompt_cache_options": {"prewarm": True}})],
)
def test_a_prewarm_writes_and_leaves_the_queued_answer(provider, api, prewarm):
    provider.enqueue(text_of(7))
    ping, real = provider.send(api, request(api, **prewarm)), provider.send(api, request(api))
    assert (ping.usage.written, ping.usage.output) == (2000, 0)
    assert (real.usage.read, real.usage.output) == (2000, 7)


def test_gpt_caches_whole_messages_implicitly_within_a_key(provider):
    def send(*items, **fields):
        return split(provider, responses(*items, **fields), RESPONSES)

    assert send(user(part(1023))) == (1023, 0, 0)
    assert send(user(part(2000))) == (0, 0, 2000)
    assert send(user(part(2000)), ANSWER, user(part(5))) == (0, 2000, 15)
    assert send(user(part(2000), part(5))) == (0, 0, 2005)
    assert send(user(part(2000)), prompt_cache_key="other") == (0, 0, 2000)
    assert send(user(part(2000)), reasoning={"effort": "low"}) == (0, 0, 2000)
    assert send(user(part(2000)), prompt_cache_options={"mode": "explicit"}) == (2000, 0, 0)


@pytest.mark.parametrize(("ttl", "read"), [(None, 0), ("30m", 2000)])
def test_gpt_shares_a_system_prompt_only_where_a_write_ended(provider, ttl, read):
    system = say("developer", part(2000, ttl=ttl))
    split(provider, responses(system, user(part(5, "a"))), RESPONSES)
    assert split(provider, responses(system, user(part(5, "b"))), RESPONSES)[1] == read


def test_gpt_long_ttl_is_a_full_new_write(provider):
    split(provider, responses(user(part(2000))), RESPONSES)
    long = responses(user(part(2000, ttl="12h")))
    assert provider.send(RESPONSES, long).usage.input_cost == pytest.approx(2000 * 2.5 * 2e-6)
    provider.advance(40_000)
    assert split(provider, long, RESPONSES) == (0, 2000, 0)


def test_newest_gpt_leaves_instructions_out_of_the_cache(provider):
    body = responses(user(part(2000)), instructions=text_of(100), model="gpt-6.2-sol")
    assert split(provider, body, RESPONSES) == (100, 0, 2000)


def test_older_gpt_caches_at_intervals_even_inside_a_message(provider):
    def send(tail):
        return split(provider, chat({"role": "user", "content": text_of(5000) + tail}, model="gpt-5.5"), CHAT)

    assert send("") == (5000, 0, 0)
    assert send("more") == (905, 4096, 0)


def test_a_long_context_reprices_the_whole_request(provider):
    def cost(tokens):
        return provider.send(ANTHROPIC, claude(user(text(tokens)), model="claude-haiku-5-5")).usage.input_cost

    assert cost(100_000) == pytest.approx(0.01)
    assert cost(100_001) == pytest.approx(100_001 * 0.5e-6)


def test_claude_diagnostics_name_the_first_difference(provider):
    def ask(previous, **fields):
        body = request(ANTHROPIC, diagnostics={"previous_message_id": previous}, **fields)
        return provider.send(ANTHROPIC, body).response

    first = ask(None)["id"]
    assert ask(first)["diagnostics"] is None
    assert ask("msg_other")["diagnostics"]["cache_miss_reason"] == {"type": "previous_message_not_found"}
    reason = ask(first, system="New")["diagnostics"]["cache_miss_reason"]
    assert reason == {"type": "system_changed", "cache_missed_input_tokens": 2000}


def test_gpt_diagnostics_name_the_changed_parameter(provider):
    options = {"comparison_response_id": provider.send(RESPONSES, request(RESPONSES)).response["id"]}
    changed = provider.send(RESPONSES, request(RESPONSES, prompt_cache_options=options, prompt_cache_key="k"))
    assert changed.response["prompt_cache_diagnostics"]["reason"] == "prompt_cache_key_changed"


@pytest.mark.parametrize(
    ("reseller", "read", "tokens_paid"),
    [
        (Reseller(), 2000, 100),
        (Reseller(markup=1.5), 2000, 150),
        (Reseller(strips_markers=True), 0, 2000),
        (Reseller(charges_for_hits=True), 2000, 2000),
        (Reseller(upstreams=2), 0, 2500),
    ],
)
def test_resellers_report_their_own_cost(reseller, read, tokens_paid):
    provider = Provider(reseller=reseller)
    body = chat(user(text(2000, ttl="5m")), model="anthropic/claude-sonnet-5-5")
    _, second = provider.send(CHAT, body), provider.send(CHAT, body)
    assert second.response["usage"]["prompt_tokens_details"]["cached_tokens"] == read
    assert second.response["usage"]["cost"] == second.usage.total_cost
    assert second.usage.input_cost == pytest.approx(tokens_paid * 2e-6)


@pytest.mark.parametrize("api", APIS)
def test_a_reseller_can_hide_usage_and_spoil_answers(api):
    provider = Provider(reseller=Reseller(hides_usage=True, rewrite=lambda reply: Reply("No idea")))
    record = provider.send(api, request(api))
    assert "cache" not in str(record.response["usage"])
    assert "No idea" in str(record.response)
    assert record.usage.written == 2000
