"""How answers end, and what errors ask for, in the words of less common servers."""

import pytest

from promptfreeze.core.retry import retry_delay
from promptfreeze.providers.decode.decoder import read_error, read_response
from promptfreeze_protocol.models.threads import Origin
from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES

from .conversation import body_of, route_for, said
from .test_decoding import chat_stream, decode


def ending_with(api, word):
    text = {"type": "text", "text": "Half"}
    responses = {
        ANTHROPIC: {"content": [text], "stop_reason": word},
        CHAT: {"choices": [{"message": {"content": "Half"}, "finish_reason": word}]},
        RESPONSES: {
            "output": [{"type": "message", "content": [text]}],
            "status": "incomplete",
            "incomplete_details": {"reason": word},
        },
    }
    return read_response(api, responses[api])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("word", "stop", "failure"),
    [
        ("aborted", None, "transient"),
        ("network_error", None, "transient"),
        ("never_heard_of", None, "permanent"),
        ("model_length", "max_tokens", None),
        ("model_context_window_exceeded", "max_tokens", None),
        ("sensitive", "refusal", None),
    ],
)
def test_only_a_known_good_ending_is_a_complete_answer(api, word, stop, failure):
    reply = ending_with(api, word)
    assert (reply.stop_reason, reply.failure and reply.failure.kind) == (stop, failure)
    assert reply.parts[0].text == "Half" and (not failure or word in reply.failure.detail)


def test_an_unknown_status_is_no_answer():
    assert read_response(RESPONSES, {"output": [], "status": "expired"}).failure


def test_no_call_is_announced_from_an_aborted_stream():
    call = {"tool_calls": [{"id": "c", "function": {"name": "read", "arguments": "{}"}}]}
    events, reply = decode(CHAT, chat_stream(call, finish="aborted"))
    assert reply.failure and [event.type for event in events] == ["toolCallDelta"]


def test_content_as_a_list_is_read_and_its_thinking_goes_back_in_place():
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    answer = {"type": "text", "text": "Four."}
    deltas = [{"content": [thinking("Two and ")]}, {"content": [thinking("two."), answer | {"text": "Fo"}]}]
    events, reply = decode(CHAT, chat_stream(*deltas, {"content": "ur."}))
    assert [event.type for event in events] == ["reasoning", "reasoning", "text", "text"]
    content = [thinking("Two and two."), answer]
    whole = read_response(CHAT, {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})
    assert whole.parts == reply.parts
    route = route_for(CHAT, model="magistral-medium")
    own = said("assistant", *reply.parts, origin=Origin(api=CHAT, model=route.model))
    sent = body_of(route, said("user", "Hi"), own, said("user", "More"))["messages"]
    assert sent[2] == {"role": "assistant", "content": content}


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
        "Your request exceeded model token limit: 262144",
        "Please reduce the length of the messages or completion.",
        "invalid params, context window exceeds limit",
    ],
)
def test_overflow_wordings(message):
    assert read_error(CHAT, 400, {}, {"error": {"message": message}}, 0).kind == "overflow"


@pytest.mark.parametrize(
    ("error", "delay"),
    [
        ({"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}]}, 34),
        ({"message": "Quota exceeded. Please retry in 7.5s."}, 7.5),
        ({"message": "Please retry in 250ms."}, 0.25),
        ({"details": [{"retryDelay": "3s"}, {"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]}, None),
    ],
)
def test_geminis_wait_is_in_the_body(error, delay):
    assert retry_delay(read_error(CHAT, 429, {}, {"error": error}, 0), tries=1, jitter=0) == delay
