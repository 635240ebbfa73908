"""What the encoder of each API provides, and what they share."""

from collections.abc import Callable, Container, Sequence
from typing import Literal, NamedTuple, Protocol

import orjson

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Facts, Route
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RequestParams, Tool
from promptfreeze_protocol.models.parts import InputPart, Part, TextPart

from .compile.content import joined_text
from .compile.schemas import tool_schema
from .compile.tools import text_format

Role = Literal["system", "user", "assistant", "tool", "late"]
"""A `late` message is a whole item of the list, which no other joins."""


class Block(NamedTuple):
    """A piece of the body."""

    json: bytes
    slot: int = 0
    """A marker can be inserted this many bytes before the end. 0 where none is allowed."""
    positions: int = 1
    """How many content blocks the provider makes of it."""


class Opening(NamedTuple):
    """The body up to the first message."""

    blocks: list[Block]
    role: Role | None
    """`system` where the system prompt is itself in the list of messages."""


class Encoder(Protocol):
    LONGEST_CALL_ID: int
    KEEPS_OWN_CALL_IDS: bool
    """A model gets the ids that it made back, however they are spelt."""

    def opening(self, kernel: Kernel, route: Route) -> Opening: ...

    def tool(self, tool: Tool) -> JsonObject: ...

    def blocks(
        self, role: Role, parts: Sequence[Part], facts: Facts, text_calls: Container[str]
    ) -> list[Block]:
        """`text_calls` has the ids of the calls, here or just before, to tools that take free text."""

    def joint(self, before: Role | None, after: Role | None) -> bytes:
        """The bytes between two messages. None is the start, or the end, of the list."""

    def fields(self, kernel: Kernel, spec: RequestSpec) -> JsonObject:
        """All that follows the messages."""


def block(value: JsonObject) -> Block:
    return Block(orjson.dumps(value))


def markable(value: JsonObject) -> Block:
    return Block(orjson.dumps(value), len(b"}"))


def markable_inside(value: JsonObject, parts_field: str = "content") -> Block:
    """A message whose last field is a list of parts. The last part takes the marker."""
    return Block(orjson.dumps(value), len(b"}]}"), len(value[parts_field]))


def holding(
    head: JsonObject,
    name: str,
    parts: Sequence[InputPart],
    encode: Callable[[InputPart], JsonObject],
    *,
    takes_marker: bool,
) -> Block:
    """Text goes as a string, which every server takes, unless a marker needs a part to sit on."""
    if all(part.type == "text" for part in parts):
        if not takes_marker:
            return block(head | {name: joined_text(parts)})
        parts = [TextPart(text=joined_text(parts))]
    return markable_inside(head | {name: [*map(encode, parts)]}, name)


def start(model: str) -> Block:
    return Block(b'{"model":' + orjson.dumps(model))


def list_field(name: str, items: Sequence[Block]) -> list[Block]:
    """Nothing for an empty list, which some servers refuse."""
    if not items:
        return []
    separated = [piece for item in items for piece in (Block(b","), item)][1:]
    return [Block(f',"{name}":['.encode()), *separated, Block(b"]")]


def list_joint(before: Role | None, after: Role | None) -> bytes:
    return b"]" if after is None else b"," if before else b""


def definition(tool: Tool, schema_field: str) -> JsonObject:
    described = present(name=tool.name, description=tool.description or None)
    return described | {schema_field: tool_schema(tool.input_schema)}


def text_definition(tool: Tool, *, nested: bool) -> JsonObject:
    described = present(name=tool.name, description=tool.description or None)
    return described | {"format": text_format(tool.format or {}, nested=nested)}


def kind_of_tool(kernel: Kernel, name: str) -> str:
    """As OpenAI's APIs say it."""
    return "custom" if any(tool.name == name and tool.format for tool in kernel.tools) else "function"


def takes_markers(facts: Facts) -> bool:
    return facts.caching in ("markers", "breakpoints")


def has_tools(kernel: Kernel) -> bool:
    return bool(kernel.tools or kernel.server_tools)


def present(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def sends(route: Route, cache_field: str) -> bool:
    return (
        route.rollout == "enabled"
        and route.facts.caching != "none"
        and cache_field not in route.dropped_fields
    )


def sent_cache_key(spec: RequestSpec) -> str | None:
    route = spec.route
    return spec.cache_key if route.facts.cache_key != "none" and sends(route, "prompt_cache_key") else None


def uses_long_ttl(spec: RequestSpec) -> bool:
    return spec.long_ttl and spec.route.facts.long_ttl_seconds is not None


def compared_response(spec: RequestSpec, prefix: str) -> str | None:
    """The id to diagnose a miss against, unless another API made it."""
    earlier = spec.previous_response_id
    return earlier if earlier and earlier.startswith(prefix) else None


def thinking_is_off(params: RequestParams) -> bool:
    return params.thinking is False or params.thinking == "disabled"


def reasoning_effort(spec: RequestSpec) -> str | None:
    """OpenAI's models have no switch for thinking but the effort."""
    off = spec.route.facts.thinking == "effort" and thinking_is_off(spec.params)
    return "none" if off else spec.params.effort


def openai_tool_fields(kernel: Kernel, choice: object) -> JsonObject:
    if not has_tools(kernel):
        return {}
    return present(tool_choice=choice, parallel_tool_calls=None if kernel.parallel_tool_calls else False)
