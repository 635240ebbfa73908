"""Streams as the simulator sends them, as other servers spell them, and broken."""

import random
from itertools import pairwise
from typing import get_args
from urllib.request import ProxyHandler, Request, build_opener

import orjson
import pytest
from anthropic.types.beta import BetaStopReason

from promptfreeze.providers.decode import sse
from promptfreeze.providers.decode.decoder import Decoder, read_response
from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES, Reasoning, Reply, Simulator, ToolCall

from .conversation import compiled_once, route_for

every_api = pytest.mark.parametrize("api", APIS)
TEXT = "Reading 日本語 🙂\u2028 now, in several pieces."


@pytest.fixture(scope="module")
def streams():
    """For each API, a stream and the response that it stands for."""
    found = {}
    with Simulator() as sim:
        for api in APIS:
            calls = ToolCall("read", {"path": "a" * 40}), ToolCall("read", {})
            sim.enqueue(Reply(Reasoning("Let me think about it."), TEXT, *calls))
            request = compiled_once(route_for(api, base_url=sim.url + "/v1"))
            headers = request.headers | {"authorization": "Bearer test"}
            with build_opener(ProxyHandler({})).open(Request(request.url, request.body, headers)) as response:
                found[api] = response.read(), sim.requests[-1].response
    return found


def decode(api, *chunks):
    decoder = Decoder(api)
    events = [event for chunk in chunks for event in decoder.feed(chunk)]
    return events, decoder.reply()


def stream_of(*events) -> bytes:
    return b"".join(b"data: " + orjson.dumps(event) + b"\n\n" for event in events)


def chat_stream(*deltas, finish="stop") -> bytes:
    last = {"choices": [{"delta": {}, "finish_reason": finish}]}
    return stream_of(*({"choices": [{"delta": delta}]} for delta in deltas), last) + b"data: [DONE]\n\n"


def messages_stream(block, *deltas, stop="end_turn", **closing) -> bytes:
    return stream_of(
        {"type": "message_start", "message": {"usage": {"input_tokens": 3, "cache_read_input_tokens": 7}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0, **closing},
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"input_tokens": None, "output_tokens": 2},
        },
        {"type": "message_stop"},
    )


@every_api
def test_a_stream_gives_the_same_reply_as_the_whole_response(api, streams):
    stream, response = streams[api]
    events, reply = decode(api, stream)
    whole = read_response(api, response)
    assert (reply.parts, reply.usage, reply.response_id) == (whole.parts, whole.usage, whole.response_id)
    assert (reply.stop_reason, reply.failure) == ("tool_use", None) and reply.usage.prompt_tokens > 1500
    assert "".join(event.text for event in events if event.type == "text") == TEXT
    assert [event.call.input for event in events if event.type == "toolCall"] == [{"path": "a" * 40}, {}]
    assert any(event.type == "reasoning" for event in events) == (api != CHAT)


@every_api
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_chunks_line_ends_and_comments_change_nothing(api, line_end, streams):
    stream = streams[api][0]
    spelt = b"\xef\xbb\xbf" + stream.replace(b"\n\n", b"\n: wait\n\n").replace(b"\n", line_end)
    assert decode(api, *(spelt[n : n + 1] for n in range(len(spelt)))) == decode(api, stream)
    assert decode(api, stream.strip())[1] == decode(api, stream)[1]


@every_api
def test_a_stream_cut_anywhere_is_whole_or_says_that_it_is_not(api, streams):
    stream = streams[api][0]
    whole, decoder, texts = decode(api, stream)[1], Decoder(api), set()
    for start in range(0, len(stream), 7):
        reply = decoder.reply()
        if reply.failure:
            assert (reply.failure.kind, reply.failure.reason) == ("transient", "connection_failed")
            assert all(part in whole.parts for part in reply.parts if part.type == "toolCall")
            texts.add(text := "".join(part.text for part in reply.parts if part.type == "text"))
            assert TEXT.startswith(text) and (decoder.has_content or not text)
        else:
            assert reply.parts == whole.parts
        decoder.feed(stream[start : start + 7])
    assert decoder.finished and decoder.reply() == whole and len(texts) > 3


def mutated(value, rng):
    if rng.random() < 0.04:
        return rng.choice([None, 0, -1, 1.5, True, "", "x", [], [None], {}, {"type": []}])
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items() if rng.random() > 0.02}
    return [mutated(item, rng) for item in value] if isinstance(value, list) else value


@every_api
def test_no_stream_or_response_makes_a_decoder_raise(api, streams):
    rng, (stream, response), outcomes = random.Random(1), streams[api], set()
    events = [orjson.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]
    for _ in range(400):
        damaged = bytearray(stream)
        damaged[rng.randrange(len(stream))] = rng.randrange(256)
        reshaped = stream_of(*(mutated(event, rng) if rng.random() < 0.3 else event for event in events))
        shuffled = stream_of(*rng.sample(events, len(events)))
        replies = [decode(api, bytes(each))[1] for each in (damaged, reshaped, shuffled, rng.randbytes(99))]
        for reply in [
            *replies,
            read_response(api, {key: mutated(item, rng) for key, item in response.items()}),
        ]:
            assert (reply.failure is None) != (reply.stop_reason is None)
            outcomes.add(reply.failure and reply.failure.reason)
    assert outcomes >= {None, "connection_failed", "provider_error"}


@every_api
def test_any_chunking_of_any_bytes_gives_one_result(api, streams):
    rng, stream = random.Random(2), streams[api][0]
    noise = [b"", b"\n", b"\r", b"\r\n", b"\n\n", b":", b"data:", b"\xef\xbb\xbf", b"\xff", b"[DONE]"]
    for _ in range(300):
        spelt = bytearray(stream)
        for _ in range(rng.randrange(4)):
            at = spelt.find(b"\n", rng.randrange(len(spelt))) + rng.choice([0, 1, 1, 9])
            spelt[at : at + rng.randrange(2)] = rng.choice(noise)
        cuts = [0, *sorted(rng.choices(range(len(spelt)), k=rng.choice([1, 10, 300]))), len(spelt)]
        chunks = [bytes(spelt[start:end]) for start, end in pairwise(cuts)]
        assert decode(api, *chunks) == decode(api, bytes(spelt))


def with_each_value_replaced(value, new):
    yield new
    if isinstance(value, dict):
        yield value | {"unknown": new}
        for key, item in value.items():
            yield from (value | {key: each} for each in with_each_value_replaced(item, new))
    elif isinstance(value, list):
        for n, item in enumerate(value):
            yield from ([*value[:n], each, *value[n + 1 :]] for each in with_each_value_replaced(item, new))


@every_api
@pytest.mark.parametrize("depth", [300, 1010])
def test_a_reply_can_be_stored_however_deep_its_json(api, depth, streams):
    deep = b'{"a":' * depth + b"1" + b"}" * depth
    for response in with_each_value_replaced(streams[api][1], "DEEP"):
        if isinstance(response, dict):
            reply = read_response(api, orjson.loads(orjson.dumps(response).replace(b'"DEEP"', deep)))
            assert (reply.failure is None) != (reply.stop_reason is None)
            assert orjson.dumps([reply.raw_usage, *(part.model_dump() for part in reply.parts)])


@pytest.mark.parametrize(
    ("limit", "piece", "named"), [("LONGEST_EVENT", b"x", "an event"), ("LONGEST_STREAM", b"\n", "a stream")]
)
def test_an_endless_event_or_stream_is_a_failure(limit, piece, named, monkeypatch):
    monkeypatch.setattr(sse, limit, 1000)
    failure = decode(CHAT, b"data: ", *[piece * 100] * 20)[1].failure
    assert failure.kind == "permanent" and named in failure.detail


@pytest.mark.parametrize("stop", ["max_tokens", "tool_use"])
@pytest.mark.parametrize("api", APIS)
def test_broken_arguments_are_kept_unless_the_limit_cut_them(api, stop):
    broken, cut = '{"path": "a', stop == "max_tokens"
    item = {"type": "function_call", "call_id": "c", "name": "read", "arguments": broken}
    stream = {
        ANTHROPIC: messages_stream(
            {"type": "tool_use", "id": "c", "name": "read", "input": {}},
            {"type": "input_json_delta", "partial_json": broken},
            stop=stop,
        ),
        CHAT: chat_stream(
            {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "read", "arguments": broken}}]},
            finish="length" if cut else "tool_calls",
        ),
        RESPONSES: stream_of(
            {"type": "response.output_item.done", "item": item},
            {"type": "response.incomplete" if cut else "response.completed", "response": {"output": []}},
        ),
    }[api]
    events, reply = decode(api, stream)
    assert (reply.stop_reason, reply.failure) == (stop, None)
    assert [(part.input, part.arguments) for part in reply.parts] == ([] if cut else [({}, broken)])
    assert [event.call for event in events if event.type != "toolCallDelta"] == [*reply.parts]


def test_anthropic_citations_totals_and_withdrawn_blocks():
    deltas = {"type": "citations_delta", "citation": {"n": 1}}, {"type": "text_delta", "text": "Hi"}
    reply = decode(ANTHROPIC, messages_stream({"type": "text", "text": ""}, *deltas))[1]
    assert reply.parts[0].native == {"citations": [{"n": 1}]}
    assert (reply.usage.prompt_tokens, reply.usage.read_tokens, reply.usage.output_tokens) == (10, 7, 2)
    assert decode(ANTHROPIC, messages_stream({"type": "thinking"}, incomplete=True))[1].parts == ()


def test_a_withdrawn_block_leaves_nothing_in_the_one_that_takes_its_index():
    fallback = {"type": "fallback", "to": {"model": "other"}}
    withdrawn = messages_stream(
        {"type": "text", "text": ""}, {"type": "text_delta", "text": "No"}, stop=None, incomplete=True
    ).removesuffix(stream_of({"type": "message_stop"}))
    assert [part.block for part in decode(ANTHROPIC, withdrawn, messages_stream(fallback))[1].parts] == [
        fallback
    ]


def test_an_unknown_delta_adds_no_field_that_would_be_sent_back():
    deltas = {"type": "novel_delta", "novel": 1}, {"type": "signature_delta", "signature": "s"}
    reply = decode(ANTHROPIC, messages_stream({"type": "thinking", "thinking": ""}, *deltas))[1]
    assert reply.parts[0].block == {"type": "thinking", "thinking": "", "signature": "s"}


def test_every_stop_reason_of_anthropics_sdk():
    text = {"type": "text", "text": "Hi"}
    stops = {
        s: decode(ANTHROPIC, messages_stream(text, stop=s))[1].stop_reason for s in get_args(BetaStopReason)
    }
    assert {given: stop for given, stop in stops.items() if given != stop} == {
        "tool_use": "end_turn",  # there is no call
        "server_timeout": "pause_turn",
        "compaction": "pause_turn",
        "model_context_window_exceeded": "max_tokens",
        "schema_enforcement_failed": None,
    }


def test_calls_that_broke_their_schema_or_were_refused_are_not_announced():
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
    events, reply = decode(ANTHROPIC, messages_stream(use, stop="schema_enforcement_failed"))
    assert [event.type for event in events] == ["toolCallDelta"]
    assert reply.failure.kind == "permanent" and "schema" in reply.failure.detail
    call = {"index": 0, "id": "c", "function": {"name": "read", "arguments": "{}"}}
    events, reply = decode(CHAT, chat_stream({"tool_calls": [call]}, finish="content_filter"))
    assert [event.type for event in events] == ["toolCallDelta"]
    assert (reply.parts, reply.stop_reason) == ((), "refusal")


def test_chat_calls_without_ids_or_indexes_are_told_apart():
    call = {"function": {"name": "read", "arguments": "{}"}}
    for pieces in ([call | {"id": "a"}, call | {"id": "b"}], [call | {"index": 0}, call | {"index": 1}]):
        reply = decode(CHAT, chat_stream(*({"tool_calls": [piece]} for piece in pieces)))[1]
        assert len({part.call_id for part in reply.parts} - {""}) == 2 and reply.stop_reason == "tool_use"


def test_chat_reasoning_is_joined():
    detail = {"type": "reasoning.text", "index": 0}
    events, reply = decode(
        CHAT,
        chat_stream(
            {"reasoning_content": "a", "reasoning_details": [detail | {"text": "a", "signature": None}]},
            {"reasoning_content": "b", "reasoning_details": [detail | {"text": "b", "signature": "s"}]},
            {"content": "Hi"},
        ),
    )
    assert [event.type for event in events] == ["reasoning", "reasoning", "text"]
    joined = detail | {"text": "ab", "signature": "s"}
    assert reply.parts[0].block == {"reasoning_content": "ab", "reasoning_details": [joined]}


@pytest.mark.parametrize(
    ("finish", "stop"),
    [("stop", "end_turn"), ("content_filter", "refusal"), ("eos", "end_turn"), ("error", None)],
)
def test_chat_finish_reasons(finish, stop):
    assert decode(CHAT, chat_stream({"content": "Hi"}, finish=finish))[1].stop_reason == stop


@every_api
def test_another_apis_answer_is_not_taken_for_an_empty_one(api, streams):
    for other in set(APIS) - {api}:
        stream, response = streams[other]
        assert decode(api, stream)[1].failure and read_response(api, response).failure
