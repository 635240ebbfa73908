"""The blocks of a message, in any of the three APIs, and what a request's tools and settings are called."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.observed.outlines import OutlinedBlock, note_of, outline_message, tag, text_tags
from promptfreeze.providers.compile.content import json_object
from promptfreeze.providers.raw_request import attachment_tokens, field_of, is_image, without
from promptfreeze_protocol.models.causes import BlockKind
from promptfreeze_protocol.models.observed import ToolPrint
from promptfreeze_protocol.models.parts import Part, ToolCallPart

# By the end of a block's or an item's type.
_KINDS: dict[tuple[str, ...], BlockKind] = {
    ("tool_use", "_call"): "call",
    ("_result", "_output"): "result",
    ("thinking", "reasoning"): "reasoning",
    ("document", "file"): "file",
}
_HOSTED_TOOLS = re.compile(
    "web_search|file_search|tool_search|code_interpreter|computer|image_generation|(local_)?shell|apply_patch"
)
_NAME = re.compile(r"[\w.:/-]{1,128}", re.ASCII)


def outline_of(message: object) -> str:
    """`message` is plain: without markers, and with each text block as a string."""
    if not isinstance(message, dict):
        return outline_message("user", _blocks([message]))
    role, content = message.get("role"), message.get("content") or []
    if role == "tool":
        return outline_message("tool", _with_images(_block("result", message), content))
    if role is None or _kind(message) != "other":
        blocks = list(_blocks([message]))
        return outline_message("tool" if blocks[0].kind == "result" else "assistant", blocks)
    blocks = list(_blocks(content))
    calls = message.get("tool_calls")
    blocks += [_block("call", call) for call in calls] if isinstance(calls, list) else []
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        blocks.append(_block("reasoning", reasoning))
    return outline_message("system" if role == "developer" else str(role), blocks)


def outline_of_calls(parts: Iterable[Part]) -> str | None:
    """Of an answer."""
    calls = [part.arguments or part.input for part in parts if isinstance(part, ToolCallPart)]
    blocks = [_block("call", {"arguments": arguments}) for arguments in calls]
    return outline_message("assistant", blocks) if blocks else None


def tool_prints(tools: Iterable[object]) -> Iterator[ToolPrint]:
    """A namespace, such as Codex makes of each MCP server, is followed by the tools in it."""
    for tool in tools:
        members = field_of(tool, "tools")
        if not (isinstance(tool, dict) and isinstance(members, list)):
            yield tool_print(tool)
            continue
        yield (namespace := tool_print(without(tool, "tools")))
        for member in map(tool_print, members):
            yield member.model_copy(update={"name": f"{namespace.name.removesuffix('__')}__{member.name}"})


def tool_print(tool: object) -> ToolPrint:
    return ToolPrint(
        name=_tool_name(tool),
        hash=short_hash(orjson.dumps(tool)),
        sorted_hash=short_hash(orjson.dumps(tool, option=orjson.OPT_SORT_KEYS)),
    )


def _tool_name(tool: object) -> str:
    kind = field_of(tool, "type")
    server = field_of(tool, "server_label") or field_of(tool, "mcp_server_name")
    holder = field_of(tool, "function") or field_of(tool, "custom") or tool
    hosted = _HOSTED_TOOLS.match(kind) if isinstance(kind, str) else None
    name = f"mcp__{server}" if server else field_of(holder, "name") or (hosted and hosted[0])
    return name if isinstance(name, str) and _NAME.fullmatch(name) else "(unnamed)"


def _blocks(content: Iterable[Any]) -> Iterator[OutlinedBlock]:
    for value in content:
        block = _block(_kind(value), value)
        if block.kind == "result":
            yield from _with_images(block, value.get("content") or value.get("output") or [])
        else:
            yield block


def _with_images(result: OutlinedBlock, content: Iterable[Any]) -> list[OutlinedBlock]:
    images = [part for part in content if isinstance(part, dict) and is_image(part)]
    nested = [_block("image", image)._replace(nested=True) for image in images]
    tokens = result.tokens - sum(estimate_tokens(orjson.dumps(image)) for image in images)
    return [result._replace(tokens=max(0, tokens)), *nested]


def _kind(value: object) -> BlockKind:
    if not isinstance(value, dict):
        return "text"
    if is_image(value):
        return "image"
    name = str(value.get("type"))
    return next((kind for endings, kind in _KINDS.items() if name.endswith(endings)), "other")


def _block(kind: BlockKind, value: Any) -> OutlinedBlock:
    encoded, inner = orjson.dumps(value), ""
    if kind == "text":
        inner = text_tags(str(value))
    elif kind == "call":
        holder = field_of(value, "function") or value
        arguments = field_of(holder, "arguments") or field_of(holder, "input") or {}
        parsed = json_object(arguments) if isinstance(arguments, str) else None
        written = arguments if isinstance(arguments, str) else orjson.dumps(arguments)
        inner = tag(written) + tag(orjson.dumps(parsed or arguments, option=orjson.OPT_SORT_KEYS))
    tokens = attachment_tokens(value) if kind in ("image", "file") else None
    note = note_of(str(value)) if kind == "text" else None
    return OutlinedBlock(kind, tokens or estimate_tokens(encoded), tag(encoded), inner, note=note)
