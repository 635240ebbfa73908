"""The official SDKs read the simulator's responses and streams, and its faults reach a real client."""

import asyncio
import gzip
import json

import aiohttp
import anthropic
import openai
import pytest

from tests.simulator import (
    ANTHROPIC,
    APIS,
    CHAT,
    RESPONSES,
    Drop,
    Gate,
    Reasoning,
    Reply,
    Simulator,
    StreamError,
    ToolCall,
    Unknown,
    cache_field_unsupported,
    overloaded,
    rate_limit,
    spend_cap,
)
from tests.simulator.samples import request, say, user
from tests.simulator.server import ENDPOINTS

TEXT = "Reading both files — déjà vu 🙂"
FULL = Reply(Reasoning("Two files matter here."), TEXT, ToolCall("read", {"path": "a.py"}), ToolCall("list"))
PATHS = {api: path for path, api in ENDPOINTS.items()}
HEADERS = {"x-api-key": "test", "anthropic-version": "2023-06-01"}


@pytest.fixture
async def http(sim):
    async with aiohttp.ClientSession(sim.url, headers=HEADERS) as session:
        yield session


def endpoint(sim, api):
    """The official SDK's resource for an API, validating whatever it reads."""
    maker = anthropic.Anthropic if api == ANTHROPIC else openai.OpenAI
    client = maker(
        base_url=sim.base_url(api), api_key="test", max_retries=0, _strict_response_validation=True
    )
    if api == ANTHROPIC:
        return client.messages
    return client.chat.completions if api == CHAT else client.responses


def assert_no_extra_fields(value):
    if isinstance(value, list):
        for item in value:
            assert_no_extra_fields(item)
    elif hasattr(value, "model_extra"):
        assert not value.model_extra, type(value)
        assert_no_extra_fields(list(vars(value).values()))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("reply", [FULL, Reply(Reasoning("", redacted=True), "Cut", stop="length")])
def test_responses_and_events_match_the_sdk_types(api, reply):
    with Simulator(responder=lambda record: reply) as sim:
        assert_no_extra_fields(endpoint(sim, api).create(**request(api)))
        events = list(endpoint(sim, api).create(**request(api, stream=True)))
    assert len(events) > 2
    assert_no_extra_fields(events)


def test_the_sdk_assembles_and_replays_a_messages_stream():
    with Simulator() as sim:
        sim.enqueue(FULL)
        body = request(ANTHROPIC)
        with endpoint(sim, ANTHROPIC).stream(**body) as stream:
            message = stream.get_final_message()
        thinking, text, *calls = message.content
        assert (thinking.thinking, text.text) == ("Two files matter here.", TEXT)
        assert [call.input for call in calls] == [{"path": "a.py"}, {}]
        assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", sim.bill.output)
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
        body["messages"] += [say("assistant", *message.content), user(*results)]
        assert endpoint(sim, ANTHROPIC).create(**body).usage.cache_read_input_tokens == 2000


def test_the_sdk_assembles_and_replays_a_chat_stream():
    with Simulator() as sim:
        sim.enqueue(FULL)
        body = request(CHAT)
        with endpoint(sim, CHAT).stream(**body, stream_options={"include_usage": True}) as stream:
            completion = stream.get_final_completion()
        message = completion.choices[0].message
        assert (message.content, completion.usage.prompt_tokens) == (TEXT, 2000)
        assert [call.function.arguments for call in message.tool_calls] == ['{"path":"a.py"}', "{}"]
        results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in message.tool_calls]
        body["messages"] += [message, *results]
        assert endpoint(sim, CHAT).create(**body).usage.prompt_tokens_details.cached_tokens == 2000


def test_the_sdk_assembles_and_replays_a_responses_stream():
    with Simulator() as sim:
        sim.enqueue(FULL)
        body = request(RESPONSES, store=False)
        with endpoint(sim, RESPONSES).stream(**body) as stream:
            deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
            output = stream.get_final_response().output
        assert "".join(deltas) == TEXT
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": ""} for call in output[2:]
        ]
        body["input"] += [*output, *results]
        assert endpoint(sim, RESPONSES).create(**body).usage.input_tokens_details.cached_tokens == 2000


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("after", ["start", "content"])
def test_the_sdks_raise_on_an_error_event(api, after):
    with Simulator() as sim:
        sim.enqueue(StreamError(after, form="nested"))
        with pytest.raises((anthropic.APIError, openai.APIError), match="Overloaded"):
            list(endpoint(sim, api).create(**request(api, stream=True)))
    assert (sim.requests[0].status, sim.bill.prompt, sim.bill.output) == (200, 2000, 0)


@pytest.mark.parametrize("api", APIS)
async def test_scripted_errors_are_not_rejections(sim, http, api):
    sim.enqueue(rate_limit(7), spend_cap(), overloaded(), cache_field_unsupported(), Reply("Hi", usage=False))
    limited, capped, busy, refused, silent = [
        await http.post(PATHS[api], json=request(api)) for _ in range(5)
    ]
    assert (limited.status, limited.headers["retry-after"]) == (429, "7")
    assert (capped.status, capped.headers.get("retry-after")) == (429, None)
    assert (
        "enforced_spend_limit_reached" if api == ANTHROPIC else "insufficient_quota"
    ) in await capped.text()
    assert busy.status == (529 if api == ANTHROPIC else 503)
    assert "prompt_cache_key is not supported" in await refused.text()
    assert not (await silent.json()).get("usage")
    assert (sim.rejections, sim.bill.prompt) == ([], 2000)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("after", "error"),
    [("request", aiohttp.ServerDisconnectedError), ("content", aiohttp.ClientPayloadError)],
)
async def test_a_dropped_connection(sim, http, stream, after, error):
    sim.enqueue(Drop(after))
    with pytest.raises(error):
        await (await http.post(PATHS[CHAT], json=request(CHAT, stream=stream))).read()


async def test_a_gate_holds_the_stream_and_sees_the_client_leave(sim, http):
    released, stalled = Gate(), Gate()
    sim.enqueue(released, stalled)
    response = await http.post(PATHS[CHAT], json=request(CHAT, stream=True))
    await released.reached
    assert b"This rep" in await response.content.readuntil(b"This rep")
    released.release()
    assert (await response.content.read()).endswith(b"data: [DONE]\n\n")
    assert not released.disconnected.is_set()
    (await http.post(PATHS[CHAT], json=request(CHAT, stream=True))).close()
    await stalled.disconnected


async def test_an_entry_is_readable_only_once_its_response_has_begun(sim, http):
    gate = Gate("request")
    sim.enqueue(gate)
    held = asyncio.ensure_future(http.post(PATHS[ANTHROPIC], json=request(ANTHROPIC)))
    await sim.arrived(1)
    await (await http.post(PATHS[ANTHROPIC], json=request(ANTHROPIC))).read()
    gate.release()
    await (await held).read()
    assert [record.usage.written for record in sim.requests] == [2000, 2000]


def test_leaving_ends_a_stalled_stream():
    with Simulator() as sim:
        sim.enqueue(Gate())
        stream = endpoint(sim, CHAT).create(**request(CHAT, stream=True))
    assert sim.requests[0].disconnected.is_set()
    stream.close()


async def test_an_unknown_block_is_streamed_as_it_is(sim, http):
    sim.enqueue(Unknown({"type": "hologram", "depth": 3}))
    response = await http.post("/v1/messages?beta=true", json=request(ANTHROPIC, stream=True))
    assert '"content_block":{"type":"hologram","depth":3}' in await response.text()
    assert sim.requests[0].path == "/v1/messages?beta=true"


async def test_a_compressed_body_is_read_and_logged_as_sent(sim, http):
    raw = gzip.compress(json.dumps(request(CHAT)).encode())
    await http.post(PATHS[CHAT], data=raw, headers={"content-encoding": "gzip"})
    assert (sim.requests[0].raw, sim.bill.prompt) == (raw, 2000)


async def test_other_paths(sim, http):
    counted = await http.post("/v1/messages/count_tokens?beta=true", json=request(ANTHROPIC))
    assert await counted.json() == {"input_tokens": 2000}
    assert (await http.head("/api/hello")).status == 200
    assert (await http.get("/v1/nothing")).status == 404
    with pytest.raises(aiohttp.WSServerHandshakeError, match="426"):
        await http.ws_connect("/v1/responses")
    assert (len(sim.other_requests), sim.requests) == (4, [])
