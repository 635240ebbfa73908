"""Encodes requests for Anthropic Messages."""

from collections.abc import Container, Sequence

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Facts, Route
from promptfreeze.providers import encoding
from promptfreeze.providers.compile.content import PDF, call_input, result_parts
from promptfreeze.providers.compile.tools import special_fields
from promptfreeze.providers.encoding import Block, Opening, Role, block, markable, present
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import NamedTool, Tool
from promptfreeze_protocol.models.parts import Part

LONGEST_CALL_ID = 64
KEEPS_OWN_CALL_IDS = False
# Fixed, not a share of the output limit: a change of budget costs a miss.
_DEFAULT_BUDGET = 4_096


def opening(kernel: Kernel, route: Route) -> Opening:
    # A deferred tool is not part of the prefix.
    tools = ((block if each.defer_loading else markable)(tool(each)) for each in kernel.tools)
    system = [markable({"type": "text", "text": kernel.system})] if kernel.system.strip() else []
    return Opening(
        [
            encoding.start(route.model),
            *encoding.list_field("tools", [*tools, *map(block, kernel.server_tools)]),
            *encoding.list_field("system", system),
            Block(b',"messages":['),
        ],
        role=None,
    )


def tool(tool: Tool) -> JsonObject:
    special = special_fields(tool, "Messages", "type", "strict", "defer_loading", "input_examples", "options")
    options = _native(special.pop("options", None))
    own = {"name": tool.name} if tool.type else encoding.definition(tool, "input_schema")
    return own | special | {name: value for name, value in options.items() if name not in own}


def blocks(role: Role, parts: Sequence[Part], facts: Facts, text_calls: Container[str]) -> list[Block]:
    return [
        block(_native(part.block)) if part.type == "opaque" else markable(_content(part, role))
        for part in parts
    ]


def _content(part: Part, role: Role) -> JsonObject:
    match part.type:
        case "text":
            return {
                "type": "text",
                "text": part.text,
                **_native(part.native if role == "assistant" else None),
            }
        case "image" if part.url:
            return {"type": "image", "source": {"type": "url", "url": part.url}}
        case "image":
            return {"type": "image", "source": _base64(part.media_type, part.data)}
        case "file":
            return {"type": "document", "source": _base64(PDF, part.data), "title": part.name or "file"}
        case "toolCall":
            call = {"type": "tool_use", "id": part.call_id, "name": part.name, "input": call_input(part)}
            return call | _native(part.native)
        case "toolResult":
            # A result that is marked as an error may hold only text.
            only_text = all(inner.type == "text" for inner in result_parts(part))
            return present(
                type="tool_result",
                tool_use_id=part.call_id,
                content=[_content(inner, role) for inner in result_parts(part, flags_error=not only_text)],
                is_error=(part.is_error and only_text) or None,
            )
    raise AssertionError(part.type)


def _native(fields: JsonObject | None) -> JsonObject:
    """An imported history may bring markers, which would count against our four."""
    return {name: value for name, value in (fields or {}).items() if name != "cache_control"}


def _base64(media_type: str | None, data: str | None) -> JsonObject:
    return {"type": "base64", "media_type": media_type, "data": data}


def joint(before: Role | None, after: Role | None) -> bytes:
    """Neighbours on the same side share a turn, so a turn stays open until the other side speaks."""
    closing = b"]}" if before not in (None, "late") else b""
    if after in (None, "late"):
        return closing + (b"," if after else b"]")
    if closing and (before == "assistant") == (after == "assistant"):
        return b","
    side = b"assistant" if after == "assistant" else b"user"
    return closing + (b"," if before else b"") + b'{"role":"' + side + b'","content":['


def fields(kernel: Kernel, spec: RequestSpec) -> JsonObject:
    params, route = spec.params, spec.route
    thinking = _thinking(spec)
    diagnoses = route.facts.diagnostics and encoding.sends(route, "diagnostics")
    return present(
        thinking=thinking,
        output_config={"effort": params.effort} if params.effort else None,
        tool_choice=_tool_choice(kernel, spec),
        stream=True,
        max_tokens=_max_tokens(spec, (thinking or {}).get("budget_tokens")),
        diagnostics={"previous_message_id": encoding.compared_response(spec, "msg")} if diagnoses else None,
    )


def _thinking(spec: RequestSpec) -> JsonObject | None:
    thinking, style = spec.params.thinking, spec.route.facts.thinking
    if thinking is None or isinstance(thinking, dict):
        return thinking
    if encoding.thinking_is_off(spec.params):
        return {"type": "disabled"}
    if thinking == "adaptive" or (thinking is True and style == "adaptive"):
        return {"type": "adaptive"}
    return {"type": "enabled", "budget_tokens": _DEFAULT_BUDGET if thinking is True else thinking}


def _max_tokens(spec: RequestSpec, budget: object) -> int:
    limit, default = spec.params.max_output_tokens, spec.route.facts.max_output_tokens
    if not isinstance(budget, int):
        return limit or default
    if limit and limit <= budget:
        raise Refusal(
            Reason.INVALID_PARAMS,
            f"maxOutputTokens ({limit}) includes the thinking budget ({budget}), and must be above it.",
        )
    return limit or max(default, budget + _DEFAULT_BUDGET)


def _tool_choice(kernel: Kernel, spec: RequestSpec) -> JsonObject | None:
    choice = spec.params.tool_choice
    if not encoding.has_tools(kernel) or (choice is None and kernel.parallel_tool_calls):
        return None
    if choice == "none":
        return {"type": "none"}
    serial = {} if kernel.parallel_tool_calls else {"disable_parallel_tool_use": True}
    if isinstance(choice, NamedTool):
        return {"type": "tool", "name": choice.name, **serial}
    return {"type": "any" if choice == "required" else "auto", **serial}
