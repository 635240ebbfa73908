"""An MCP server's `CallToolResult`, as parts that a model can read."""

import orjson
from pydantic.alias_generators import to_camel

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import FilePart, ImagePart, InputPart, TextPart, ToolResultPart

_IMAGES = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp")


def mcp_result(call_id: str, given: JsonObject) -> ToolResultPart:
    result = _in_camel_case(given)
    structured = result.get("structuredContent")
    try:
        blocks = result["content"] if structured is None else result.get("content") or []
        parts = [_part(_in_camel_case(block)) for block in blocks]
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Refusal(
            Reason.INVALID_PARAMS,
            f"The result of {call_id!r} is not an MCP CallToolResult, whose content is a list of text, "
            "image, audio, resource and resource_link blocks.",
        ) from None
    # A server that gives text has already said in it what its structured content holds.
    if structured is not None and not any(block["type"] == "text" and block["text"] for block in blocks):
        parts.append(TextPart(text=orjson.dumps(structured).decode()))
    return ToolResultPart(call_id=call_id, content=parts, is_error=bool(result.get("isError")))


def _in_camel_case(fields: JsonObject) -> JsonObject:
    """The Python SDK's objects may be dumped in either spelling."""
    return {to_camel(name): value for name, value in fields.items() if value is not None}


def _part(block: JsonObject) -> InputPart:
    match block["type"]:
        case "text":
            return TextPart(text=block["text"])
        case "image" | "audio":
            return _binary(block["type"], block["mimeType"], block["data"])
        case "resource":
            resource = _in_camel_case(block["resource"])
            if "text" in resource:
                return FilePart(name=resource["uri"], text=resource["text"])
            return _binary(resource["uri"], resource.get("mimeType", "unknown"), resource["blob"])
        case "resource_link":
            about = (block[name] for name in ("name", "description") if name in block)
            return TextPart(text=" - ".join([f"Resource: {block['uri']}", *about]))
    raise ValueError(block["type"])


def _binary(name: str, media_type: str, data: str) -> InputPart:
    """The call needs its result, so the model is told of what no API can carry."""
    if data and media_type.lower() in _IMAGES:
        return ImagePart(media_type=media_type, data=data)
    if data and media_type.lower() == "application/pdf":
        return FilePart(name=name, media_type=media_type, data=data)
    return TextPart(text=f"[The tool also returned {name} of type {media_type}, which cannot be shown.]")
