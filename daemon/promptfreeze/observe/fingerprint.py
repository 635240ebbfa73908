"""An agent's request as the model's cache sees it: without markers, item ids and other such noise."""

from collections.abc import Iterator
from typing import Any

import orjson
from attrs import frozen

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import ApiFormat
from promptfreeze_protocol.models.observed import ObservedPrompt, Piece

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_LONG_TTLS = ("1h", "12h")
_TEXT_TYPES = ("text", "input_text", "output_text")
_IMAGE_TYPES = ("image", "image_url", "input_image")
_HOLDERS_OF_BLOCKS = ("content", "output")
_UNSEEN_IN_ITEMS = ("id", "internal_chat_message_metadata_passthrough")
_SYSTEM_ROLES = ("system", "developer")
# Claude Code opens its system prompt with a line for the provider's billing, which the model never sees.
_BILLING_LINE = "x-anthropic-billing-header:"
_PARAMS_THAT_COST_A_MISS = [
    "output_config",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "service_tier",
    "speed",
    "text",
    "thinking",
    "tool_choice",
    "verbosity",
]


@frozen
class Prompt:
    outline: ObservedPrompt
    """All that leaves the gateway."""
    contents: list[tuple[str, object]]
    """Each piece's hash and plain form: tools, system prompt, then messages."""


def read_prompt(api: ApiFormat, body: JsonObject, betas: str) -> Prompt:
    plain = _Plainer()
    plain.note_marker(body)
    tools = [plain.block(tool) for tool in _items(body.get("tools")) if not _field(tool, "defer_loading")]
    system = plain.blocks(body.get("system" if api == "anthropic-messages" else "instructions"))
    system = [block for block in system if not (isinstance(block, str) and block.startswith(_BILLING_LINE))]
    messages: list[object] = []
    for item in _items(body.get("input" if api == "openai-responses" else "messages")):
        if not messages and _field(item, "type") == "additional_tools":
            tools += map(plain.block, _items(item.get("tools")))
        elif not messages and _field(item, "role") in _SYSTEM_ROLES:
            system += plain.blocks(item.get("content"))
        else:
            messages.append(plain.message(item))
    contents = [tools, system, *messages]
    pieces = [_piece(content) for content in contents]
    params = [body.get(name) for name in _PARAMS_THAT_COST_A_MISS]
    params.append(sorted(beta.strip() for beta in betas.split(",")))
    stored = body.get("previous_response_id")
    outline = ObservedPrompt(
        tools=pieces[0],
        system=pieces[1],
        messages=pieces[2:],
        tool_count=len(tools),
        params_hash=short_hash(orjson.dumps(params, option=orjson.OPT_SORT_KEYS)),
        marked=plain.marked,
        long_ttl=plain.long_ttl or _field(body.get("prompt_cache_options"), "ttl") in _LONG_TTLS,
        has_images=plain.has_images,
        continues=short_hash(stored) if isinstance(stored, str) else None,
    )
    return Prompt(outline, [(piece.hash, content) for piece, content in zip(pieces, contents, strict=True)])


def strings(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list | dict):
        for value in content.values() if isinstance(content, dict) else content:
            yield from strings(value)


class _Plainer:
    """Takes the markers out, and remembers them. Schemas and tool arguments stay as they are."""

    def __init__(self) -> None:
        self.marked = False
        self.long_ttl = False
        self.has_images = False

    def note_marker(self, holder: JsonObject) -> None:
        for name in _MARKERS:
            if marker := holder.get(name):
                self.marked = True
                self.long_ttl |= _field(marker, "ttl") in _LONG_TTLS

    def message(self, item: object) -> object:
        if not isinstance(item, dict):
            return item
        if item.get("type") != "item_reference":
            item = {name: value for name, value in item.items() if name not in _UNSEEN_IN_ITEMS}
        return self.block(item)

    def blocks(self, content: object) -> list[object]:
        return [self.block(block) for block in _items(content)]

    def block(self, block: object) -> object:
        if not isinstance(block, dict):
            return block
        self.note_marker(block)
        self.has_images |= block.get("type") in _IMAGE_TYPES
        if block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str):
            return block["text"]
        return {
            name: self.blocks(value) if name in _HOLDERS_OF_BLOCKS else value
            for name, value in sorted(block.items())
            if name not in _MARKERS and value is not None and (name, value) != ("type", "message")
        }


def _items(value: object) -> list[Any]:
    """A string stands for one block of text."""
    return value if isinstance(value, list) else [value] if value else []


def _field(holder: object, name: str) -> object:
    return holder.get(name) if isinstance(holder, dict) else None


def _piece(content: object) -> Piece:
    encoded = orjson.dumps(content)
    return Piece(hash=short_hash(encoded), tokens=estimate_tokens(encoded))
