"""What the APIs' tool definitions and free-text calls have in common."""

from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import Tool
from promptfreeze_protocol.models.parts import ToolCallPart

from .content import unsupported

TEXT_CALLS = ("custom", "custom_tool_call")
"""The type of a free-text call, on Chat and on Responses."""


def special_fields(tool: Tool, api: str, *taken: str) -> JsonObject:
    """Refuses a field that the API has no place for: without it, this would be another tool."""
    fields = tool.special_fields()
    if lost := [name for name in fields if name not in taken]:
        names = [
            *(name for name in lost if name != "options"),
            *(fields["options"] if "options" in lost else ()),
        ]
        hint = " A tool that the provider runs goes in runtime.serverTools." if "type" in lost else ""
        raise unsupported(
            f"Tool {tool.name!r} has {', '.join(names)}, which cannot be sent by {api}. "
            f"Remove that and refresh the prompt, or use a route with another API.{hint}"
        )
    return fields


def text_format(given: JsonObject, *, nested: bool) -> JsonObject:
    """Chat nests a grammar's fields, and Responses does not. Either spelling is taken."""
    if given.get("type") != "grammar":
        return given
    inner = given.get("grammar")
    grammar = inner if isinstance(inner, dict) else {k: v for k, v in given.items() if k != "type"}
    return {"type": "grammar", **({"grammar": grammar} if nested else grammar)}


def call_text(call: ToolCallPart) -> str | None:
    """What a call to a free-text tool holds, if this can be one."""
    text = call.input.get("input")
    return text if isinstance(text, str) and len(call.input) == 1 else None
