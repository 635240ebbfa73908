"""Whole conversations, judged by the simulator and the SDKs' types."""

import orjson
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.core.request import Kernel
from promptfreeze.providers.compile.compiler import Compiler
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import FilePart, ImagePart, TextPart, ToolCallPart
from tests.simulator import (
    ANTHROPIC,
    APIS,
    CHAT,
    RESPONSES,
    Provider,
    Reasoning,
    Record,
    Reseller,
    ToolCall,
    Unknown,
    text_of,
)
from tests.simulator.sdk_types import validate_request

from .conversation import IMAGE, KERNEL, PDF, Conversation, route_for, said

every_api = pytest.mark.parametrize("api", APIS)
CALL = ToolCall("read", {"path": "a"})


def reads_all_of(later: Record, earlier: Record) -> bool:
    return later.extends(earlier) and later.usage.read == earlier.prompt.tokens


def reasoning_in(record: Record) -> int:
    return sum(block.kind == "reasoning" for block in record.blocks)


@every_api
def test_each_request_reads_the_whole_one_before(api):
    chat = Conversation(route_for(api))
    chat.say("Look", IMAGE, ImagePart(url="https://example.com/a.png"), PDF, FilePart(name="a", text="x = 1"))
    records = [chat.ask(Reasoning("hm"), "Reading.", CALL, ToolCall("read", {"path": "b"}))]
    chat.give_results([TextPart(text="A picture"), IMAGE, PDF])
    records.append(chat.ask(Reasoning("so", redacted=True), CALL))
    chat.give_results("", is_error=True)
    records.append(chat.ask("That is all."))
    chat.say("Today is Monday.")
    chat.history.append(said("user", "More"))
    records.append(chat.ask())
    assert all(map(reads_all_of, records[1:], records))
    assert reasoning_in(records[-1]) == (0 if api == CHAT else 2)
    assert "x = 1" in records[-1].text
    assert chat.reply.usage.read_tokens == records[-1].usage.read


@every_api
def test_a_long_tool_loop_never_misses(api):
    chat = Conversation(route_for(api))
    chat.checks_types = False
    chat.say("Go")
    before = chat.ask(CALL)
    for step in range(30):
        chat.give_results()
        record = chat.ask(*["Next.", CALL] * (15 if step % 7 == 0 else 1))
        assert reads_all_of(record, before)
        before = record


def test_a_marker_reaches_back_to_the_warm_prefix_only_when_needed():
    for blocks, extra in ((18, False), (19, True)):
        chat = Conversation(route_for(ANTHROPIC))
        chat.say("Go")
        first = chat.ask(CALL)
        chat.give_results()
        before = chat.ask(*["Piece."] * (blocks - 1), CALL)
        chat.give_results()
        assert reads_all_of(chat.ask(), before) and before.extends(first)
        assert ("warm-prefix-end" in [marker.boundary for marker in chat.compiled.manifest.markers]) == extra


@pytest.mark.parametrize("api", [CHAT, RESPONSES])
@pytest.mark.parametrize("after_results", [False, True])
@pytest.mark.parametrize("notes", [18, 19, 20, 21, 60])
def test_gpt_finds_the_warm_prefix_behind_many_new_messages(api, after_results, notes):
    chat = Conversation(route_for(api))
    chat.checks_types = notes == 21
    chat.say("Go")
    before = chat.ask(CALL if after_results else "OK.")
    if after_results:
        chat.give_results()
        before = chat.ask()
    for number in range(notes):
        chat.say(f"Rule {number}")
    after = chat.ask()
    assert reads_all_of(after, before) and len(chat.compiled.manifest.markers) == 1 + (notes > 18)
    chat.say("More")
    assert reads_all_of(chat.ask(), after) and len(chat.compiled.manifest.markers) == 1


@every_api
@pytest.mark.parametrize("blocks", [1, 40])
def test_siblings_share_their_bytes_and_the_cache(api, blocks):
    parent = Conversation(route_for(api))
    parent.say(text_of(500))
    source = parent.ask(Reasoning("hm"), *["An answer."] * blocks)
    first, second = parent.fork(2), parent.fork(2)
    first.say("Why?")
    second.say("How so, exactly?")
    assert reads_all_of(first.ask(), source)
    record = second.ask()
    ends = [sibling.compiled.manifest.boundaries[1] for sibling in (first, second)]
    assert ends[0] == ends[1] and ends[0].name == "inherited-end"
    shared = first.compiled.body[: ends[0].byte_offset]
    assert second.compiled.body.startswith(shared)
    assert shared.count(b"An answer.") == blocks and b"Why?" not in shared
    assert record.usage.read > source.prompt.tokens if api == ANTHROPIC else reads_all_of(record, source)


def test_a_fork_deep_in_its_own_turn_keeps_within_four_markers():
    parent = Conversation(route_for(ANTHROPIC))
    parent.say("Hi")
    parent.ask()
    fork = parent.fork(2)
    fork.say("One")
    fork.ask()
    fork.say("Two")
    before = fork.ask(*["Piece."] * 30, CALL)
    fork.give_results()
    assert reads_all_of(fork.ask(), before)
    names = [marker.boundary for marker in fork.compiled.manifest.markers]
    assert names == ["inherited-end", "branch-history-end", "warm-prefix-end", "request-end"]


@every_api
def test_another_task_reads_the_kernel(api):
    first = Conversation(route_for(api))
    second = Conversation(first.route, first.provider)
    first.say("One")
    first.ask()
    second.say("Two")
    assert second.ask().usage.read > 1500


def test_a_compaction_reads_the_history_and_does_not_write_its_instruction():
    chat = Conversation(route_for(ANTHROPIC))
    chat.say("Hi")
    before = chat.ask()
    chat.say(text_of(300))
    record = chat.ask(throwaway=1)
    assert reads_all_of(record, before) and record.usage.uncached == 300


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_a_ping_keeps_the_prefix_alive_and_a_long_ttl_outlasts_the_short(api):
    pinged, patient = Conversation(route_for(api)), Conversation(route_for(api))
    gap = pinged.route.facts.ttl_seconds - 10
    for chat in (pinged, patient):
        chat.say("Hi")
        before = chat.ask(long_ttl=chat is patient)
        chat.provider.advance(gap)
        if chat is pinged:
            ping = chat.compiled.ping_body()
            validate_request(api, orjson.loads(ping))
            record = chat.provider.send(api, ping, chat.compiled.headers)
            assert reads_all_of(record, before) and record.usage.output == 0
        chat.provider.advance(gap)
        chat.say("Again")
        assert reads_all_of(chat.ask(long_ttl=chat is patient), before)


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_the_providers_diagnosis_is_asked_for_and_read(api):
    chat = Conversation(route_for(api))
    chat.say("Hi")
    chat.ask()
    chat.kernel = evolve(KERNEL, tools=())
    chat.route = evolve(chat.route, dropped_fields=("prompt_cache_key",))
    chat.say("Again")
    chat.ask()
    assert chat.reply.diagnosis.code in ("tools_changed", "prompt_cache_key_changed")
    assert chat.reply.diagnosis.missed_tokens > 1000


def test_bound_reasoning_is_left_out_for_good_after_a_rebuild():
    chat = Conversation(route_for(ANTHROPIC))
    chat.say("Hi")
    chat.ask(Reasoning("old"), CALL)
    chat.give_results()
    chat.kernel, chat.epoch = Kernel(KERNEL.system + " New rule.", KERNEL.tools), 1
    rebuilt = chat.ask(Reasoning("new"), "Done.")
    chat.say("More")
    after = chat.ask()
    assert (reasoning_in(rebuilt), reasoning_in(after)) == (0, 1) and reads_all_of(after, rebuilt)
    chat.kernel, chat.epoch = KERNEL, 2
    chat.say("The old kernel again")
    assert reasoning_in(chat.ask()) == 0


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, "claude-opus-5"), (RESPONSES, "gpt-6.1-sol")])
def test_unbound_reasoning_survives_a_rebuild(api, model):
    chat = Conversation(route_for(api, model=model))
    chat.say("Hi")
    chat.ask(Reasoning("old"), CALL)
    chat.give_results()
    chat.kernel, chat.epoch = Kernel("Another.", KERNEL.tools), 1
    assert reasoning_in(chat.ask()) == 1


@pytest.mark.parametrize(("api", "left"), [(ANTHROPIC, 1), (RESPONSES, 2)])
def test_reasoning_can_be_removed_from_one_message(api, left):
    chat = Conversation(route_for(api))
    for turn in range(3):
        chat.say("Hi")
        chat.ask(Reasoning(f"thought {turn}"), "Said.")
    chat.history[3] = evolve(chat.history[3], parts=chat.history[3].parts[1:])
    chat.say("More")
    assert reasoning_in(chat.ask()) == left


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_an_unknown_block_returns_only_to_its_model(api):
    chat = Conversation(route_for(api))
    chat.checks_types = False
    chat.say("Hi")
    chat.ask(Unknown({"type": "novelty", "z": 1, "a": [2]}), "Said.")
    chat.say("More")
    assert b'{"type":"novelty","z":1,"a":[2]}' in chat.ask().raw
    chat.route = route_for(api, model="claude-opus-5" if api == ANTHROPIC else "gpt-6-luna")
    chat.say("More")
    assert b"novelty" not in chat.ask().raw


@every_api
def test_an_awkward_imported_history_is_accepted(api):
    chat = Conversation(route_for(api))
    calls = [
        ToolCallPart(call_id="functions.read:0", name="read", arguments='{"path": '),
        ToolCallPart(call_id="x" * 200, name="read", arguments=""),
        ToolCallPart(call_id="same", name="read", input={"path": "a"}),
        ToolCallPart(call_id="same", name="read", input={"path": "b"}),
    ]
    for _ in range(2):
        chat.history.append(said("assistant", " \n", *calls))
        chat.give_results(" ")
    chat.history += [said("user", ""), said("assistant"), said("assistant", "Well?"), said("user", " ")]
    record = chat.ask()
    assert sum(block.kind == "call" for block in record.blocks) == 8
    assert "invalid_json" in record.text
    assert next(block.role for block in record.blocks if block.section == "messages") == "user"


def test_claude_through_a_reseller_is_marked_on_chat():
    route = route_for(CHAT, provider="openrouter", model="anthropic/claude-sonnet-5-5", rollout="enabled")
    chat = Conversation(route, Provider(reseller=Reseller()))
    chat.checks_types = False  # OpenAI's types have no `cache_control`
    chat.say("Hi")
    before = chat.ask(*[CALL] * 12)
    for _ in range(2):
        chat.give_results()
        record = chat.ask(*[CALL] * 12)
        assert reads_all_of(record, before)
        before = record


@every_api
@pytest.mark.parametrize("choice", ["auto", "none", "required", {"name": "read"}])
def test_params_are_accepted(api, choice):
    chat = Conversation(route_for(api, model="claude-sonnet-4-6" if api == ANTHROPIC else "gpt-5.5"))
    chat.kernel = evolve(KERNEL, parallel_tool_calls=False)
    chat.params = RequestParams(
        tool_choice=choice,
        effort="low",
        thinking=True,
        max_output_tokens=5,
        extra_body={"service_tier": "auto"},
    )
    chat.say("Hi")
    body = chat.ask().body
    assert body["service_tier"] == "auto" and body["tool_choice"] and '"low"' in orjson.dumps(body).decode()


ROUTES = [*map(route_for, APIS), route_for(ANTHROPIC, model="claude-opus-5")]
TEXTS = st.sampled_from(["", " ", "Hello", '"}]}', "日本語 🙂\n"])
ANSWERS = st.lists(st.one_of(TEXTS, st.just(CALL)), max_size=4)
ACTIONS = st.one_of(
    st.tuples(
        st.just("turn"), st.tuples(st.lists(TEXTS | st.just(IMAGE), max_size=2), st.booleans(), ANSWERS)
    ),
    st.tuples(st.just("switch"), st.sampled_from(ROUTES)),
    st.tuples(st.sampled_from(["rewind", "rebuild", "fork"]), st.integers(0, 9)),
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.sampled_from(ROUTES), st.lists(ACTIONS, min_size=6, max_size=25))
def test_requests_are_append_only_and_do_not_depend_on_the_memo(route, actions):
    chat, before, earlier = Conversation(route), None, None
    chat.checks_types = False
    for action, value in actions:
        if action == "switch":
            chat.route, before = value, before if value is chat.route else None
        elif action == "rebuild":
            chat.kernel, chat.epoch, before = Kernel(f"{value}" * value, KERNEL.tools), chat.epoch + 1, None
        elif action == "rewind":
            del chat.history[2 * value :]
            chat.inherited, chat.turn_start, before = 0, 0, None
        elif action == "fork":
            chat.inherited = len(chat.history)
        else:
            parts, thinks, answer = value
            if chat.history and any(part.type == "toolCall" for part in chat.history[-1].parts):
                chat.give_results(list(said("user", *parts).parts))
            else:
                chat.say(*parts)
            cold = Compiler().compile(chat.kernel, chat.history, chat.spec())
            record = chat.ask(*([Reasoning("hm")] if thinks else []), *answer)
            warm = chat.compiled
            assert (warm.body, warm.manifest, warm.prefix_hashes) == (
                cold.body,
                cold.manifest,
                cold.prefix_hashes,
            )
            if before:
                assert record.extends(before)
                assert warm.prefix_hashes[: len(earlier.prefix_hashes)] == earlier.prefix_hashes
            before, earlier = record, warm
