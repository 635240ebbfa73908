"""OpenAI Responses."""

from collections.abc import Mapping, Sequence

from promptfreeze.core.routes import Facts
from promptfreeze.providers.answers import Answer, AnswerStream, as_blocks
from promptfreeze.providers.api import Api, LateChange
from promptfreeze.providers.raw_request import RawRequest, read_parts, without
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import Part

from . import request
from .response import ResponsesStream, read

_OWN_TOOLS = ("function", "custom", "namespace")


class Responses(Api):
    name = "openai-responses"
    maker = "openai"
    encoder = request
    history_field = "input"
    text_type = "input_text"
    takes_cache_control = False

    def stream(self) -> AnswerStream:
        return ResponsesStream()

    def read_answer(self, response: JsonObject) -> Answer:
        return read(response)

    def read_replayed(self, items: list[JsonObject]) -> list[Part]:
        if any(item.get("tool_calls") for item in items):
            raise ValueError("another API's calls")
        output = [
            item | {"type": "message", "content": as_blocks(item["content"])} if "role" in item else item
            for item in items
        ]
        return read({"output": output}).parts

    def read_request(self, body: JsonObject, headers: Mapping[str, str]) -> RawRequest:
        earlier = body.get("previous_response_id")
        return read_parts(body, headers, system="instructions", messages="input", continues=earlier)

    def ping(self, body: JsonObject) -> JsonObject | None:
        if body.get("conversation") or body.get("background"):
            return None
        options = without(body.get("prompt_cache_options"), "comparison_response_id")
        return without(body, "stream", "stream_options") | {
            "prompt_cache_options": options | {"prewarm": True}
        }

    def late_instruction(self, text: str, facts: Facts) -> JsonObject | None:
        is_taken = facts.late_instructions and facts.caching != "markers"
        return {"role": "developer", "content": text} if is_taken else None

    def late_tools(self, tools: Sequence[JsonObject], facts: Facts, *, replaces: bool) -> LateChange | None:
        # Which models take a `configuration_update` of tools is not documented.
        if not facts.late_tools or replaces or any(t.get("type") not in _OWN_TOOLS for t in tools):
            return None
        return LateChange({"type": "additional_tools", "role": "developer", "tools": list(tools)})

    def late_effort(self, effort: str, facts: Facts) -> LateChange | None:
        item = {"type": "configuration_update", "reasoning": {"effort": effort}}
        return LateChange(item) if facts.late_effort else None

    def usable_facts(self, facts: Facts) -> Facts:
        return facts if facts.caching == "breakpoints" else super().usable_facts(facts)
