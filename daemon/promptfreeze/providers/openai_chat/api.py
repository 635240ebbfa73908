"""OpenAI Chat Completions."""

from collections.abc import Mapping

from attrs import evolve

from promptfreeze.core.routes import Facts
from promptfreeze.providers.answers import Answer, AnswerStream, as_blocks
from promptfreeze.providers.api import Api
from promptfreeze.providers.raw_request import RawRequest, read_parts
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import Part

from . import request
from .response import ChatStream, read


class Chat(Api):
    name = "openai-chat"
    maker = "openai"
    encoder = request

    def stream(self) -> AnswerStream:
        return ChatStream()

    def read_answer(self, response: JsonObject) -> Answer:
        return read(response)

    def read_replayed(self, items: list[JsonObject]) -> list[Part]:
        blocks = (block for item in items for block in as_blocks(item.get("content") or []))
        if any(block["type"] not in ("text", "refusal", "thinking") for block in blocks):
            raise ValueError("another API's blocks")
        return [part for item in items for part in read({"choices": [{"message": item}]}).parts]

    def read_request(self, body: JsonObject, headers: Mapping[str, str]) -> RawRequest:
        return read_parts(body, headers, system="instructions", messages="messages", continues=None)

    def late_instruction(self, text: str, facts: Facts) -> JsonObject | None:
        # A reseller moves Claude's system messages to the start.
        is_taken = facts.late_instructions and facts.caching != "markers"
        return {"role": facts.system_role, "content": text} if is_taken else None

    def usable_facts(self, facts: Facts) -> Facts:
        # Resellers pass Anthropic's markers on, with their TTL.
        long_ttl = facts.long_ttl_seconds if facts.caching == "markers" else None
        return evolve(super().usable_facts(facts), long_ttl_seconds=long_ttl)
