"""Anthropic Messages."""

import re
from collections.abc import Mapping, Sequence

from attrs import evolve

from promptfreeze.core.routes import Facts, Route
from promptfreeze.providers.answers import Answer, AnswerStream, as_blocks
from promptfreeze.providers.api import Api, LateChange
from promptfreeze.providers.raw_request import BETAS, RawRequest, field_of, read_parts, without
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import Part

from . import request
from .response import MessagesStream, read

_VERSION = "2026-10-21"
_INLINE_TOOLS = "inline-tools-2026-09-15"
_LATE_EFFORT = "mid-conversation-output-config-2026-07-01"
_BETA = re.compile(r"[\w.,-]+", re.ASCII)


class Messages(Api):
    name = "anthropic-messages"
    maker = "anthropic"
    encoder = request
    version_path = "/v1"
    system_field = "system"

    def headers(self, route: Route, params: RequestParams) -> dict[str, str]:
        headers = super().headers(route, params)
        headers["anthropic-version"] = route.facts.anthropic_version or _VERSION
        if params.betas:
            if not all(map(_BETA.fullmatch, params.betas)):
                raise Refusal(Reason.INVALID_PARAMS, "A name in betas takes only letters, digits and dashes.")
            headers[BETAS] = ",".join(sorted(set(params.betas)))
        return headers

    def stream(self) -> AnswerStream:
        return MessagesStream()

    def read_answer(self, response: JsonObject) -> Answer:
        return read(response)

    def read_replayed(self, items: list[JsonObject]) -> list[Part]:
        if any(item.get("tool_calls") for item in items):
            raise ValueError("another API's calls")
        return read({"content": [block for item in items for block in as_blocks(item["content"])]}).parts

    def read_request(self, body: JsonObject, headers: Mapping[str, str]) -> RawRequest:
        earlier = field_of(body.get("thread"), "previous_message_id")
        return read_parts(body, headers, system="system", messages="messages", continues=earlier)

    def ping(self, body: JsonObject) -> JsonObject | None:
        refused = (
            field_of(body.get("thinking"), "type") == "enabled"
            or field_of(body.get("output_config"), "format")
            or field_of(body.get("tool_choice"), "type") in ("any", "tool")
            or body.get("compaction") is not None
            # A repeat would add its messages to the provider's copy of the history.
            or body.get("thread") is not None
        )
        return None if refused else without(body, "stream", "diagnostics") | {"max_tokens": 0}

    def late_instruction(self, text: str, facts: Facts) -> JsonObject | None:
        return {"role": "system", "content": text} if facts.late_instructions else None

    def late_tools(self, tools: Sequence[JsonObject], facts: Facts, *, replaces: bool) -> LateChange | None:
        if not facts.late_tools or any(tool.get("type") not in (None, "custom") for tool in tools):
            return None
        blocks = [
            {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": t}} for t in tools
        ]
        return LateChange({"role": "system", "content": blocks}, _INLINE_TOOLS)

    def late_effort(self, effort: str, facts: Facts) -> LateChange | None:
        item = {"role": "system", "content": [], "output_config": {"effort": effort}}
        return LateChange(item, _LATE_EFFORT) if facts.late_effort else None

    def usable_facts(self, facts: Facts) -> Facts:
        facts = evolve(facts, cache_key="none")
        if facts.caching == "breakpoints":
            facts = evolve(facts, caching="implicit")
        return facts if facts.caching == "markers" else super().usable_facts(facts)
