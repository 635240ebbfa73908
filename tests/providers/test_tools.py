"""Tools that are more than a name and a schema: sent as given, or refused by name."""

import pytest
from attrs import evolve

from promptfreeze.providers.decode.decoder import read_response
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.parts import ToolResultPart
from promptfreeze_protocol.models.tasks import PromptTool
from promptfreeze_protocol.models.threads import Origin
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, ToolCall
from tests.simulator.sdk_types import validate_request

from .conversation import KERNEL, READ, Conversation, body_of, compiled_once, route_for, said
from .test_decoding import chat_stream, decode

SCHEMA = {"type": "object", "properties": {}}
GRAMMAR = {"syntax": "lark", "definition": "start: /.+/"}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", **GRAMMAR}}
EDITOR = {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool", "max_characters": 9}
ALL = {"strict": True, "defer_loading": True, "input_examples": [{}], "eager_input_streaming": True}


def kernel_with(tool):
    # As the store gives it back.
    stored = PromptTool.model_validate(tool).model_dump()
    return evolve(KERNEL, tools=(READ, PromptTool.model_validate(stored)))


@pytest.mark.parametrize(
    ("api", "tool", "sent"),
    [
        (ANTHROPIC, {"name": "t", "input_schema": SCHEMA, **ALL}, None),
        (ANTHROPIC, {"type": "bash_20250124", "name": "bash"}, None),
        (ANTHROPIC, EDITOR | {"cache_control": {"type": "ephemeral"}}, EDITOR),
        (
            ANTHROPIC,
            {"type": "custom", "name": "t", "input_schema": SCHEMA},
            {"name": "t", "input_schema": SCHEMA},
        ),
        (RESPONSES, PATCH, None),
        (
            RESPONSES,
            {"type": "custom", "name": "t"},
            {"type": "custom", "name": "t", "format": {"type": "text"}},
        ),
        (
            RESPONSES,
            {"name": "t", "strict": True, "deferLoading": True},
            {"type": "function", "name": "t", "parameters": SCHEMA, "strict": True, "defer_loading": True},
        ),
        (
            CHAT,
            {"name": "t", "strict": True},
            {"type": "function", "function": {"name": "t", "parameters": SCHEMA, "strict": True}},
        ),
        (
            CHAT,
            PATCH,
            {
                "type": "custom",
                "custom": {"name": "patch", "format": {"type": "grammar", "grammar": GRAMMAR}},
            },
        ),
    ],
)
def test_a_tools_fields_are_sent_and_are_part_of_the_prefix(api, tool, sent):
    kernel = kernel_with(tool)
    body = body_of(route_for(api), kernel=kernel)
    validate_request(api, body)
    assert body["tools"][1] == (sent or tool)
    plain = compiled_once(route_for(api), kernel=kernel_with({"name": tool["name"]}))
    assert compiled_once(route_for(api), kernel=kernel).manifest.tools_hash != plain.manifest.tools_hash


@pytest.mark.parametrize(
    ("api", "tool", "field"),
    [
        (ANTHROPIC, PATCH, "format"),
        (CHAT, EDITOR, "type, max_characters"),
        (RESPONSES, {"type": "apply_patch", "name": "apply_patch"}, "type"),
        (CHAT, {"name": "t", "defer_loading": True}, "defer_loading"),
        (RESPONSES, {"name": "t", "input_examples": [{}]}, "input_examples"),
        (RESPONSES, {"name": "t", "allowed_callers": ["programmatic"]}, "allowed_callers"),
    ],
)
def test_a_field_that_the_api_lacks_is_refused(api, tool, field):
    with pytest.raises(Refusal, match=f"Tool '{tool['name']}' has {field}, which"):
        compiled_once(route_for(api), kernel=kernel_with(tool))


def test_a_typed_tool_works_through_a_turn():
    talk = Conversation(route_for(ANTHROPIC))
    talk.kernel = kernel_with({"type": "bash_20250124", "name": "bash"})
    talk.say("List the files.")
    talk.ask(ToolCall("bash", {"command": "ls"}))
    talk.give_results()
    talk.ask()
    assert talk.reply.stop_reason == "end_turn" and talk.reply.usage.read_tokens


def text_call(api):
    if api == CHAT:
        first = {"index": 0, "id": "call_1", "type": "custom", "custom": {"name": "patch", "input": "*** "}}
        deltas = ({"tool_calls": [piece]} for piece in (first, {"index": 0, "custom": {"input": "Begin"}}))
        return decode(CHAT, chat_stream(*deltas, finish="tool_calls"))[1]
    item = {
        "type": "custom_tool_call",
        "id": "ctc_1",
        "call_id": "call_1",
        "name": "patch",
        "input": "*** Begin",
    }
    return read_response(RESPONSES, {"status": "completed", "output": [item]})


@pytest.mark.parametrize("made_by", [CHAT, RESPONSES])
@pytest.mark.parametrize("api", [CHAT, RESPONSES])
def test_a_free_text_call_goes_back_with_its_result(made_by, api):
    reply = text_call(made_by)
    assert (reply.stop_reason, reply.parts[0].input) == ("tool_use", {"input": "*** Begin"})
    history = [
        said("user", "Patch it."),
        said("assistant", *reply.parts, origin=Origin(api=made_by, model=route_for(api).model)),
        said("tool", ToolResultPart(call_id="call_1", content="Done.")),
    ]
    body = body_of(
        route_for(api), *history, kernel=kernel_with(PATCH), params={"tool_choice": {"name": "patch"}}
    )
    validate_request(api, body)
    assert body["tool_choice"]["type"] == "custom"
    call = {"name": "patch", "input": "*** Begin"}
    if api == CHAT:
        assert body["messages"][2]["tool_calls"] == [{"id": "call_1", "type": "custom", "custom": call}]
    else:
        assert body["input"][2] == {"type": "custom_tool_call", "call_id": "call_1", **call}
        assert body["input"][3]["type"] == "custom_tool_call_output"
