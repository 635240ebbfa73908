"""Tools and histories that are valid for a host, and that an API would refuse on every later request."""

from base64 import b64encode
from struct import pack

import orjson
import pytest
from attrs import evolve

from promptfreeze.core.request import Kernel
from promptfreeze.providers.compile.attachments import cleaned, require_carried
from promptfreeze.providers.compile.schemas import tool_schema
from promptfreeze.providers.decode.decoder import read_response
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.parts import ImagePart, OpaquePart, TextPart, ToolCallPart
from promptfreeze_protocol.models.tasks import PromptTool
from promptfreeze_protocol.models.threads import Origin
from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES, Reasoning, ToolCall, Unknown
from tests.simulator.sdk_types import validate_request

from .conversation import IMAGE, PDF, READ, Conversation, body_of, compiled_once, route_for, said

every_api = pytest.mark.parametrize("api", APIS)
STRING = {"type": "string"}
SEARCH = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "cats"}}
UNION = {
    "description": "A pet.",
    "oneOf": [{"$ref": "#/$defs/cat"}, {"properties": {"kind": {"const": "dog"}, "name": STRING}}],
    "$defs": {"cat": {"properties": {"kind": {"const": "cat"}, "name": STRING, "toys": {"type": "array"}}}},
}
ODD_SCHEMAS = [
    {},
    {"type": "object"},
    UNION,
    {"properties": {"a": STRING, "b": STRING}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"allOf": [True, {"$ref": "#/nowhere/at/all"}, {"$ref": 1}, {"properties": []}], "anyOf": 1, "not": {}},
]


@every_api
def test_schemas_as_mcp_servers_write_them_are_accepted(api):
    chat = Conversation(route_for(api))
    tools = [PromptTool(name=f"tool_{n}", input_schema=schema) for n, schema in enumerate(ODD_SCHEMAS)]
    chat.kernel = Kernel("Hi", tuple(tools))
    chat.say("Hi")
    assert sum(block.kind == "tool" for block in chat.ask().blocks) == len(tools)


def test_a_union_offers_every_branchs_properties_and_still_says_its_rule():
    given = orjson.dumps(UNION)
    sent = tool_schema(UNION)
    assert sent["properties"] == {
        "kind": {"anyOf": [{"const": "cat"}, {"const": "dog"}]},
        "name": STRING,
        "toys": {"type": "array", "items": {}},
    }
    assert sent["description"].startswith("A pet.")
    assert sent["description"].endswith(orjson.dumps({"oneOf": UNION["oneOf"]}).decode())
    assert orjson.dumps(UNION) == given


def test_a_schema_that_every_api_takes_is_sent_byte_for_byte():
    lookalike = {"default": {"type": "array"}, "anyOf": [{"items": STRING, "type": "array"}, STRING]}
    schema = {"required": ["z"], "properties": {"z": lookalike, "oneOf": STRING}, "type": "object"}
    assert orjson.dumps(tool_schema(schema)) == orjson.dumps(schema)


@every_api
@pytest.mark.parametrize("attachment", [IMAGE, PDF], ids=["image", "pdf"])
def test_a_failed_tool_can_return_an_attachment(api, attachment):
    chat = Conversation(route_for(api))
    chat.say("Go")
    chat.ask(ToolCall("read"))
    chat.give_results([TextPart(text="No such button."), attachment], is_error=True)
    sent = chat.ask().raw
    assert b"The tool failed." in sent and attachment.data.encode() in sent


@every_api
@pytest.mark.parametrize("name", ["multi_tool_use.parallel", "read file", "x" * 300, ""])
def test_a_call_to_an_impossible_name_does_not_block_the_thread(api, name):
    chat = Conversation(route_for(api))
    chat.say("Go")
    chat.ask(ToolCall(name))
    assert chat.reply.parts[0].name == name
    chat.give_results("There is no such tool.", is_error=True)
    assert sum(block.kind == "call" for block in chat.ask().blocks) == 1


def test_a_call_keeps_the_name_that_its_tool_is_offered_under():
    chat = Conversation(route_for(CHAT))
    chat.say("Go")
    chat.ask(ToolCall("fs.read"))
    kernel = Kernel("Hi", (READ.model_copy(update={"name": "fs.read"}),))
    assert compiled_once(chat.route, *chat.history, kernel=kernel).body.count(b'"fs.read"') == 2


@pytest.mark.parametrize("ending", [["Found."], []])
@pytest.mark.parametrize("reasons", [True, False])
def test_a_hosted_call_returns_with_its_reasoning_or_not_at_all(reasons, ending):
    chat = Conversation(route_for(RESPONSES))
    chat.say("Search")
    chat.ask(*[Reasoning("hm")] * reasons, Unknown(SEARCH), *ending)
    chat.say("More")
    assert b"web_search_call" in chat.ask().raw
    answer = chat.history[1]
    kept = tuple(part for part in answer.parts if not (part.type == "opaque" and part.reasoning))
    chat.history[1] = evolve(answer, parts=kept)
    chat.say("More")
    assert (b"web_search_call" in chat.ask().raw) != reasons


def test_output_items_become_valid_input_items():
    run = {"type": "code_interpreter_call", "id": "ci_1", "container_id": "c", "status": "completed"}
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    picture = {"type": "image_generation_call", "id": "ig_1", "status": "failed", "result": None}
    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}
    output = [
        summary | {"created_by": "someone"},
        run | {"code": "1", "outputs": None},
        picture | {"size": None},
        call | {"parsed_arguments": {}, "id": None},
    ]
    route = route_for(RESPONSES)
    reply = read_response(RESPONSES, {"status": "completed", "output": output})
    answer = said("assistant", *reply.parts, origin=Origin(api=RESPONSES, model=route.model))
    body = body_of(route, said("user", "Hi"), answer)
    validate_request(RESPONSES, body)
    assert body["input"][2:] == [summary, run | {"code": "1", "outputs": None}, picture, call]


def test_an_imported_blocks_marker_is_not_sent():
    route = route_for(ANTHROPIC, rollout="off")
    marked = OpaquePart(block={"type": "server_tool_use", "cache_control": {"type": "ephemeral"}})
    answer = said("assistant", marked, origin=Origin(api=ANTHROPIC, model=route.model))
    body = compiled_once(route, said("user", "Hi"), answer).body
    assert b"server_tool_use" in body and b"cache_control" not in body


def test_gemini_gets_its_own_signature_back_and_a_placeholder_for_other_models():
    route = route_for(CHAT, provider="gemini", model="gemini-4-argon")
    signed = ToolCallPart(
        call_id="a", name="read", native={"extra_content": {"google": {"thought_signature": "s"}}}
    )
    calls = signed, ToolCallPart(call_id="b", name="read")

    def signatures(model):
        answer = said("assistant", *calls, origin=Origin(api=CHAT, model=model))
        sent = body_of(route, said("user", "Hi"), answer)["messages"][-1]["tool_calls"]
        return [
            call["extra_content"]["google"]["thought_signature"] for call in sent if "extra_content" in call
        ]

    assert (signatures(route.model), signatures("other")) == (["s"], ["skip_thought_signature_validator"])


HEADERS = {
    "png": lambda side: b"\x89PNG\r\n\x1a\n" + pack(">I4sII", 13, b"IHDR", 10, side),
    "gif": lambda side: b"GIF89a" + pack("<HH", side, 10),
    "jpeg": lambda side: (
        b"\xff\xd8\xff\xe2\xff\xff" + bytes(65_533) + b"\xff\xc0" + pack(">HBHHB", 17, 8, side, 10, 3)
    ),
    "webp": lambda side: b"RIFF\xff\0\0\0WEBPVP8X" + pack("<III", 10, 0, side - 1),
}


def picture(kind="png", side=10, size=100):
    data = b64encode((HEADERS[kind](side) + bytes(64)).ljust(size, b"\0")).decode()
    return cleaned([ImagePart(media_type=f"image/{kind}", data=data)])


@pytest.mark.parametrize(
    ("kind", "measure", "most", "named"),
    [
        *((kind, "side", 8000, "8,000 pixels") for kind in HEADERS),
        ("png", "size", 7_864_320, "10,485,760 bytes"),
    ],
)
def test_an_image_past_claudes_limits_is_refused_or_if_stored_left_out(kind, measure, most, named):
    claude, too_large = route_for(ANTHROPIC), picture(kind, **{measure: most + 1})
    require_carried(picture(kind, **{measure: most}), lambda: claude)
    require_carried(too_large, lambda: route_for(RESPONSES))
    with pytest.raises(Refusal, match=named):
        require_carried(too_large, lambda: claude)
    assert named in body_of(claude, said("user", *too_large))["messages"][0]["content"][0]["text"]
