"""Encodes requests for OpenAI Responses. The whole history goes with each one."""

from collections.abc import Container, Sequence

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Facts, Route
from promptfreeze.providers import encoding
from promptfreeze.providers.compile.content import (
    call_arguments,
    data_url,
    is_thought,
    result_parts,
    user_parts,
)
from promptfreeze.providers.compile.tools import call_text, special_fields
from promptfreeze.providers.encoding import Block, Opening, Role, block, holding, markable_inside, present
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import NamedTool, Tool
from promptfreeze_protocol.models.parts import InputPart, Part, TextPart, ToolResultPart

LONGEST_CALL_ID = 64
KEEPS_OWN_CALL_IDS = False
_LEAST_OUTPUT_TOKENS = 16
joint = encoding.list_joint


def opening(kernel: Kernel, route: Route) -> Opening:
    tools = map(tool, kernel.tools)
    pieces = [
        encoding.start(route.model),
        *encoding.list_field("tools", [*map(block, [*tools, *kernel.server_tools])]),
        Block(b',"input":['),
    ]
    if not kernel.system.strip():
        return Opening(pieces, role=None)
    # A message and not `instructions`, which can take no marker.
    return Opening(
        [*pieces, _message(route.facts.system_role, [TextPart(text=kernel.system)])], role="system"
    )


def tool(tool: Tool) -> JsonObject:
    special = special_fields(tool, "Responses", "defer_loading", "format" if tool.format else "strict")
    if tool.format:
        return {"type": "custom", **special, **encoding.text_definition(tool, nested=False)}
    # Strict mode, the default here, refuses most schemas that were not written for it.
    return {"type": "function", **encoding.definition(tool, "parameters"), "strict": False, **special}


def blocks(role: Role, parts: Sequence[Part], facts: Facts, text_calls: Container[str]) -> list[Block]:
    if role == "assistant":
        return [block(item) for item in _output_items(parts, text_calls)]
    if role == "tool":
        return [_result(part, facts, text_calls) for part in parts if part.type == "toolResult"]
    return [_message("user", user_parts(parts))] if parts else []


def _message(role: str, parts: Sequence[InputPart]) -> Block:
    return markable_inside({"type": "message", "role": role, "content": [_content(part) for part in parts]})


def _content(part: InputPart) -> JsonObject:
    if part.type == "text":
        return {"type": "input_text", "text": part.text}
    if part.type == "image":
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": data_url(part)}


def _result(result: ToolResultPart, facts: Facts, text_calls: Container[str]) -> Block:
    kind = "custom_tool_call" if result.call_id in text_calls else "function_call"
    head = {"type": f"{kind}_output", "call_id": result.call_id}
    parts = result_parts(result, flags_error=True)
    return holding(head, "output", parts, _content, takes_marker=facts.caching == "breakpoints")


def _output_items(parts: Sequence[Part], text_calls: Container[str]) -> list[JsonObject]:
    """An item's id ties it to the reasoning before it: the two go back together, or neither does."""
    reasoning = [part.block for part in parts if part.type == "opaque" and is_thought(part)]
    # Reasoning that has only an id points into a store that we do not use.
    linked = bool(reasoning) and all(
        item.get("encrypted_content") or item.get("content") for item in reasoning
    )
    items: list[JsonObject] = []
    for part in parts:
        if part.type == "opaque":
            items += [part.block] if linked or not part.reasoning else []
        elif part.type == "toolCall":
            native = {key: value for key, value in (part.native or {}).items() if linked or key != "id"}
            is_text = part.call_id in text_calls
            kind = "custom_tool_call" if is_text else "function_call"
            given = {"input": call_text(part)} if is_text else {"arguments": call_arguments(part)}
            items.append({"type": kind, "call_id": part.call_id, "name": part.name, **given, **native})
        elif part.type == "text":
            _add_text(items, part, linked)
    return items


def _add_text(items: list[JsonObject], part: TextPart, linked: bool) -> None:
    native = dict(part.native or {})
    head = {"type": "message", "role": "assistant"}
    if not (linked and native.get("id")):
        items.append(head | present(phase=native.get("phase"), content=part.text))
        return
    content = {"type": "output_text", "text": part.text, "annotations": native.pop("annotations", [])}
    if native.pop("refusal", False):
        content = {"type": "refusal", "refusal": part.text}
    if items and items[-1].get("role") == "assistant" and items[-1].get("id") == native["id"]:
        items[-1] = items[-1] | {"content": [*items[-1]["content"], content]}
    else:
        items.append({**head, "status": "completed", **native, "content": [content]})


def fields(kernel: Kernel, spec: RequestSpec) -> JsonObject:
    params, facts = spec.params, spec.route.facts
    choice: object = params.tool_choice
    if isinstance(choice, NamedTool):
        choice = {"type": encoding.kind_of_tool(kernel, choice.name), "name": choice.name}
    reasoning = present(effort=encoding.reasoning_effort(spec))
    if isinstance(params.thinking, dict):
        reasoning |= params.thinking
    return present(
        **encoding.openai_tool_fields(kernel, choice),
        reasoning=reasoning or None,
        store=False if facts.stores_responses else None,
        include=["reasoning.encrypted_content"] if facts.encrypts_reasoning else None,
        stream=True,
        max_output_tokens=params.max_output_tokens and max(params.max_output_tokens, _LEAST_OUTPUT_TOKENS),
        prompt_cache_key=encoding.sent_cache_key(spec),
        prompt_cache_options=_cache_options(spec) or None,
    )


def _cache_options(spec: RequestSpec) -> JsonObject:
    route = spec.route
    if route.facts.caching != "breakpoints" or not encoding.sends(route, "prompt_cache_options"):
        return {}
    return present(
        ttl="12h" if encoding.uses_long_ttl(spec) else None,
        comparison_response_id=encoding.compared_response(spec, "resp") if route.facts.diagnostics else None,
    )
