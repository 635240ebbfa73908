"""Encodes requests for OpenAI Chat Completions, and for the many servers that imitate it."""

from collections.abc import Container, Sequence

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Facts, Route
from promptfreeze.providers import encoding
from promptfreeze.providers.compile.content import call_arguments, data_url, result_parts, user_parts
from promptfreeze.providers.compile.tools import call_text, special_fields
from promptfreeze.providers.encoding import Block, Opening, Role, block, holding, present
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import NamedTool, Tool
from promptfreeze_protocol.models.parts import InputPart, Part, TextPart, ToolCallPart, ToolResultPart

from .response import THINKING

LONGEST_CALL_ID = 40
# Some open models rely on reading their own odd ids back.
KEEPS_OWN_CALL_IDS = True
# What Gemini takes for a call that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
joint = encoding.list_joint


def opening(kernel: Kernel, route: Route) -> Opening:
    facts = route.facts
    tools = map(tool, kernel.tools)
    pieces = [
        encoding.start(route.model),
        *encoding.list_field("tools", [*map(block, [*tools, *kernel.server_tools])]),
        Block(b',"messages":['),
    ]
    if not kernel.system.strip():
        return Opening(pieces, role=None)
    system = _message(
        {"role": facts.system_role}, [TextPart(text=kernel.system)], encoding.takes_markers(facts)
    )
    return Opening([*pieces, system], role="system")


def tool(tool: Tool) -> JsonObject:
    special = special_fields(tool, "Chat Completions", "format" if tool.format else "strict")
    if tool.format:
        return {"type": "custom", "custom": encoding.text_definition(tool, nested=True)}
    return {"type": "function", "function": encoding.definition(tool, "parameters") | special}


def blocks(role: Role, parts: Sequence[Part], facts: Facts, text_calls: Container[str]) -> list[Block]:
    takes_marker = encoding.takes_markers(facts)
    if role == "assistant":
        return _assistant(parts, facts, text_calls)
    if role == "tool":
        return _results([part for part in parts if part.type == "toolResult"], takes_marker)
    return [_message({"role": "user"}, user_parts(parts), takes_marker)] if parts else []


def _message(head: JsonObject, parts: Sequence[InputPart], takes_marker: bool) -> Block:
    return holding(head, "content", parts, _content, takes_marker=takes_marker)


def _content(part: InputPart) -> JsonObject:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    if part.type == "image":
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}


def _results(results: list[ToolResultPart], takes_marker: bool) -> list[Block]:
    """A tool message takes only text, so images and PDFs follow the results in one user message."""
    messages: list[Block] = []
    attachments: list[InputPart] = []
    for result in results:
        parts = result_parts(result, flags_error=True)
        texts: list[InputPart] = [part for part in parts if part.type == "text"]
        if media := [part for part in parts if part.type != "text"]:
            texts.append(TextPart(text="(see the attachments that follow)"))
            attachments += [TextPart(text=f"Attached to the result of {result.call_id}:"), *media]
        messages.append(_message({"role": "tool", "tool_call_id": result.call_id}, texts, takes_marker))
    return [*messages, _message({"role": "user"}, attachments, takes_marker)] if attachments else messages


def _call(call: ToolCallPart, is_text: bool) -> JsonObject:
    kind = "custom" if is_text else "function"
    given = {"input": call_text(call)} if is_text else {"arguments": call_arguments(call)}
    return {"id": call.call_id, "type": kind, kind: {"name": call.name, **given}, **(call.native or {})}


def _assistant(parts: Sequence[Part], facts: Facts, text_calls: Container[str]) -> list[Block]:
    text = "".join(part.text for part in parts if part.type == "text")
    calls = [_call(part, part.call_id in text_calls) for part in parts if part.type == "toolCall"]
    if not text and not calls:
        return []
    if calls and facts.signs_calls:
        calls[0].setdefault("extra_content", _UNSIGNED)
    own: JsonObject = {"reasoning_content": ""} if facts.requires_reasoning else {}
    for part in parts:
        own |= part.block if part.type == "opaque" else {}
    content: object = text or None
    if thought := own.pop(THINKING, None):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        content = [thinking, {"type": "text", "text": text}] if text else [thinking]
    message = own | {"role": "assistant", "content": content} | present(tool_calls=calls or None)
    return [block(message)._replace(positions=len(parts))]


def fields(kernel: Kernel, spec: RequestSpec) -> JsonObject:
    params, facts = spec.params, spec.route.facts
    choice: object = params.tool_choice
    if isinstance(choice, NamedTool):
        kind = encoding.kind_of_tool(kernel, choice.name)
        choice = {"type": kind, kind: {"name": choice.name}}
    return present(
        **encoding.openai_tool_fields(kernel, choice),
        reasoning_effort=encoding.reasoning_effort(spec),
        thinking=_thinking(spec),
        stream=True,
        stream_options={"include_usage": True},
        **{facts.max_tokens_field: params.max_output_tokens},
        prompt_cache_key=encoding.sent_cache_key(spec),
    )


def _thinking(spec: RequestSpec) -> JsonObject | None:
    thinking = spec.params.thinking
    if isinstance(thinking, dict):
        return thinking
    if thinking is None or spec.route.facts.thinking != "switch":
        return None
    return {"type": "disabled" if encoding.thinking_is_off(spec.params) else "enabled"}
