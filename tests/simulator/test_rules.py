"""The simulator refuses what the providers document as refused, and the SDK type check can fail."""

import pytest

from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES, Provider, Reasoning, Reply, ToolCall
from tests.simulator.samples import SCHEMA, chat, claude, part, request, responses, say, text, user
from tests.simulator.sdk_types import validate_request

HI, ASK = user(text(1)), user(part(1))
MARKER = {"type": "ephemeral"}
USE = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
FAILED_PICTURE = RESULT | {"is_error": True, "content": [{"type": "image", "source": {}}]}
CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
CALL = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}
NEW_EFFORT = {"type": "configuration_update", "reasoning": {"effort": "low"}}
REMINDER = say("system", text(1))

REFUSED = {
    ANTHROPIC: [
        (claude(user(*[text(1, ttl="5m")] * 5)), "maximum of 4 blocks with cache_control"),
        (claude(user(*[text(1, ttl="5m")] * 4, text(1)), cache_control=MARKER), "maximum of 4 blocks"),
        (claude(user(text(1, ttl="1h")), cache_control=MARKER), "another ttl"),
        (claude(user(text(1, ttl="5m"), text(1, ttl="1h"))), "must not come after a ttl='5m'"),
        (claude(user(text(0, ttl="5m"))), "cannot be set for empty text blocks"),
        (claude(user(text(0))), "must be non-empty"),
        (claude(user()), "non-empty content"),
        (claude(HI, say("assistant", text(1))), "must end with a user message"),
        (claude(HI, say("assistant", USE), HI), "ids were found without"),
        (claude(HI, say("assistant", USE), user(text(1), RESULT)), "ids were found without"),
        (claude(user(RESULT)), "unexpected `tool_use_id` found"),
        (claude(HI, *[say("assistant", USE), user(RESULT)] * 2), "ids must be unique"),
        (claude(HI, say("assistant", USE | {"id": "a.b"})), "should match pattern"),
        (claude(HI, tools=[{"name": "read", "input_schema": SCHEMA}] * 2), "names must be unique"),
        (claude(HI, tools=[{"name": "read", "input_schema": SCHEMA | {"anyOf": []}}]), "at the top level"),
        (claude(HI, say("assistant", USE), user(FAILED_PICTURE)), "must be type `text`"),
        (claude(REMINDER, HI), "must follow a user turn"),
        (claude(HI, REMINDER, HI), "an assistant turn must follow"),
        (claude(HI, REMINDER, model="claude-sonnet-4-6"), "role 'system' is not supported"),
        (claude(HI, REMINDER | {"clear_at": "next_user_message"}), "Extra inputs are not permitted"),
        (claude(HI, temperature=0), "temperature: Extra inputs"),
        (claude(HI, context_management={}), "context_management: Extra inputs"),
        (claude(HI, tool_choice={"type": "any"}), "not supported for this model"),
        (claude(HI, thinking={"type": "disabled"}), "not supported for this model"),
        (claude(HI, max_tokens=0, stream=True), "cannot be used with stream"),
    ],
    CHAT: [
        (chat(HI, {"role": "assistant", "tool_calls": [CHAT_CALL]}, HI), "must be followed by tool messages"),
        (chat(HI, {"role": "tool", "tool_call_id": "a", "content": ""}), "a preceeding message"),
        (chat(HI, {"role": "assistant", "tool_calls": [CHAT_CALL | {"id": "a" * 41}]}), "string too long"),
        (chat(HI, prompt_cache_key="k" * 65), "string_above_max_length"),
        (chat(HI, prompt_cache_options={"ttl": "12h"}), "Invalid value: '12h'"),
        (chat(HI, prompt_cache_options={"prewarm": True}), "Unknown parameter"),
        (chat(HI, prompt_cache_options={"mode": "implicit"}, model="gpt-5.5"), "not supported on this model"),
        (chat(HI, tools=[CHAT_CALL], reasoning_effort="low"), "Function tools with reasoning_effort"),
        (chat(HI, stream_options={"include_usage": True}), "only allowed when 'stream'"),
    ],
    RESPONSES: [
        (responses(ASK, CALL | {"name": "a.b"}, OUTPUT), "does not match pattern"),
        (responses(ASK, CALL | {"created_by": "me"}, OUTPUT), "Unknown parameter"),
        *(
            (responses(ASK, tools=[{"type": "function", "name": "read", "parameters": schema}]), problem)
            for schema, problem in (
                (SCHEMA | {"not": {}}, "at the top level"),
                ({"type": "object"}, "missing properties"),
                (SCHEMA | {"properties": {"a": {"type": "array"}}}, "missing items"),
            )
        ),
        (responses(ASK, NEW_EFFORT, model="gpt-5.6-sol"), "not supported on this model"),
        (responses(ASK, NEW_EFFORT, truncation="auto"), "automatic truncation"),
        (responses(ASK, CALL), "No tool output found for function call"),
        (responses(ASK, OUTPUT), "No tool call found for function call output"),
        (responses(ASK, CALL | {"id": "toolu_1"}, OUTPUT), "begins with 'fc'"),
        (responses(ASK, say("assistant", part(1))), "Invalid value: 'input_text'"),
        (responses(ASK, CALL | {"prompt_cache_breakpoint": {}}, OUTPUT), "Unknown parameter"),
        (responses(user(part(1) | {"cache_control": MARKER})), "Unknown parameter"),
        (responses(user(part(1, ttl="30m")), model="gpt-5.5"), "not supported on this model"),
        (responses(ASK, prompt_cache_retention="in_memory", model="gpt-5.5"), "not supported on this model"),
    ],
}


@pytest.mark.parametrize(("api", "body", "words"), [(api, *case) for api in APIS for case in REFUSED[api]])
def test_a_broken_rule_is_refused_and_not_billed(api, body, words):
    provider = Provider()
    record = provider.send(api, body)
    assert record.status == 400
    assert words in " ".join(map(str, record.response["error"].values()))
    assert provider.rejections == [record]
    assert provider.bill.total_cost == 0


@pytest.mark.parametrize("api", APIS)
def test_rules_that_every_api_has(api):
    provider = Provider(keys={"test"})
    provider.add_model("small", like=request(api)["model"], context=1999)
    assert provider.send(api, request(api)).key == "test"
    assert provider.send(api, request(api), {"Authorization": "Bearer wrong"}).status == 401
    assert provider.send(api, request(api, model="unheard-of")).status == 404
    assert "surprise" in provider.send(api, request(api, surprise=1)).rejection
    assert "1999" in provider.send(api, request(api, model="small")).rejection
    assert [provider.send(api, raw).status for raw in (b"{", b"[]", b"{}", b"\xff")] == [400] * 4


def test_what_agents_send_is_accepted():
    provider = Provider()
    headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "context-management", "x-api-key": "k"}
    for suffix in "ab":
        system = [{"type": "text", "text": f"x-anthropic-billing-header: {suffix}"}, text(600, ttl="5m")]
        body = claude(
            HI, say("system", text(1, ttl="5m")), system=system, temperature=1, context_management={}
        )
        record = provider.send(ANTHROPIC, body, headers)
    assert record.usage.read == 602
    tools = {"type": "additional_tools", "role": "developer", "tools": []}
    record = provider.send(RESPONSES, responses(tools, say("developer", part(1)), ASK, client_metadata={}))
    assert [block.section for block in record.blocks] == ["tools", "system", "messages"]


def thinking_history(provider, model):
    """Three turns, each answered with thinking and text."""
    provider.responder = lambda record: Reply(Reasoning(f"Thought {record.number}"), "Answer")
    history = [HI]
    for _ in range(3):
        reply = provider.send(ANTHROPIC, claude(*history, model=model)).response
        history += [say("assistant", *reply["content"]), HI]
    return history


@pytest.mark.parametrize(("model", "status"), [("claude-opus-5-5", 400), ("claude-opus-5", 200)])
def test_thinking_is_bound_to_its_prefix_on_newer_models(model, status):
    provider = Provider()
    history = thinking_history(provider, model)
    marked = [user(text(1, ttl="5m")), *history[1:]]
    assert provider.send(ANTHROPIC, claude(*marked, model=model)).status == 200
    assert provider.send(ANTHROPIC, claude(*history, model=model, system="New")).status == status
    history[1]["content"][0]["thinking"] = "Edited"
    assert "cannot be modified" in provider.send(ANTHROPIC, claude(*history, model=model)).rejection


@pytest.mark.parametrize(("turns", "status"), [([1], 200), ([5], 200), ([1, 3, 5], 200), ([3], 400)])
def test_thinking_may_be_dropped_except_from_the_middle(turns, status):
    provider = Provider()
    history = thinking_history(provider, claude()["model"])
    for turn in turns:
        del history[turn]["content"][0]
    assert provider.send(ANTHROPIC, claude(*history)).status == status


def test_the_server_drops_unbound_thinking_when_asked():
    provider = Provider()
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    body = claude(*thinking_history(provider, claude()["model"]), system="New", thinking=thinking)
    record = provider.send(ANTHROPIC, body, {"anthropic-beta": "thinking-binding-controls-2026-08-01"})
    assert [row["reason"] for row in record.response["input_transformations"]] == [
        "prefix_binding_mismatch"
    ] * 3


def test_a_reasoning_item_stays_whole_and_with_its_partner():
    provider = Provider()
    provider.enqueue(Reply(Reasoning("Hmm"), ToolCall("read", id="a")))
    reasoning, call = provider.send(RESPONSES, responses(ASK)).response["output"]

    def rejection(*items):
        return provider.send(RESPONSES, responses(ASK, *items, store=False)).rejection

    assert rejection(reasoning, call, OUTPUT) is None
    assert rejection(CALL, OUTPUT) is None
    assert "without its required 'reasoning' item" in rejection(call, OUTPUT)
    assert "without its required following item" in rejection(reasoning, ASK)
    assert "could not be verified" in rejection(reasoning | {"encrypted_content": "enc.1"}, call, OUTPUT)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        *((api, request(api, stream=stream)) for api in APIS for stream in (True, False)),
        (
            ANTHROPIC,
            claude(HI, say("assistant", USE), user(RESULT), tools=[{"name": "a", "input_schema": SCHEMA}]),
        ),
        (CHAT, chat(HI, {"role": "assistant", "content": None, "tool_calls": [CHAT_CALL]}, stop=["a"])),
        (
            RESPONSES,
            responses(user(part(1, ttl="12h")), CALL, OUTPUT, include=["reasoning.encrypted_content"]),
        ),
    ],
)
def test_sdk_types_accept_good_bodies(api, body):
    validate_request(api, body)


@pytest.mark.parametrize(
    ("api", "body", "where"),
    [
        (ANTHROPIC, claude(HI, betas=[]), "body.betas"),
        (ANTHROPIC, claude(HI, max_tokens=True), "body.max_tokens"),
        (ANTHROPIC, claude(HI, user(text(1) | {"id": 1})), "body.messages[1].content[0].id"),
        (ANTHROPIC, claude(user(text(1, ttl="2h"))), "content[0].cache_control.ttl"),
        (CHAT, chat({"role": "tool", "content": "ok"}), "body.messages[0].tool_call_id"),
        (CHAT, chat(user(text(1, ttl="5m"))), "content[0].cache_control"),
        (RESPONSES, responses(CALL | {"arguments": {}}), "body.input[0].arguments"),
        (RESPONSES, responses(ASK, surprise=1), "body.surprise"),
    ],
)
def test_sdk_types_name_the_bad_field(api, body, where):
    with pytest.raises(ValueError) as failure:
        validate_request(api, body)
    assert where in str(failure.value)


LATE_TOOL = {"type": "tool_definition", "definition": {"name": "read", "input_schema": SCHEMA}}


@pytest.mark.parametrize(
    ("role", "tool", "beta", "problem"),
    [
        ("system", LATE_TOOL, "inline-tools-2026-09-15", None),
        ("system", LATE_TOOL, "mid-conversation-tool-changes-2026-07-01", "Extra inputs"),
        ("user", LATE_TOOL, "inline-tools-2026-09-15", "only allowed in `system`"),
        ("system", {"type": "tool_reference", "name": "read"}, "inline-tools-2026-09-15", "no such tool"),
    ],
)
def test_a_late_tool_needs_its_beta_and_a_system_message(role, tool, beta, problem):
    body = claude(HI, say(role, {"type": "tool_addition", "tool": tool}))
    rejection = Provider().send(ANTHROPIC, body, {"anthropic-beta": beta}).rejection
    assert problem in rejection if problem else rejection is None
