"""Puts a frozen prompt, and what was appended to it, into an agent's request."""

from collections.abc import Sequence
from typing import Any

from promptfreeze.core.freezing.record import Addition, FrozenPrompt, Opening
from promptfreeze.core.routes import Facts
from promptfreeze.providers.api import Api
from promptfreeze.providers.raw_edits import (
    marker_fields,
    read_exactly,
    replaced,
    value_at,
    with_marker,
    without_thinking,
)
from promptfreeze.providers.raw_request import Located, field_of, without
from promptfreeze_protocol.models.base import JsonObject

from .reading import AgentRequest, billing_lines, head_of


def with_opening(request: AgentRequest, frozen: Opening) -> JsonObject:
    """The agent's markers stay where they were."""
    api, body, own = request.api, request.body, request.turn.opening
    if frozen.tools != own.tools:
        [holder] = {tool.path[:-1] for tool in request.parts.tools}
        deferred = [tool for tool in value_at(body, holder) if field_of(tool, "defer_loading")]
        tools = [read_exactly(tool.definition.encode()) for tool in frozen.tools]
        body = replaced(body, holder, tools + deferred)
        places = [Located((*holder, at), tool) for at, tool in enumerate(tools)]
        body = _with_markers_of(request.parts.tools, api, body, places)
    if not frozen.has_system_of(own):
        field, head = read_exactly(frozen.system_json.encode())
        if billing := billing_lines(api, body):
            field = billing + ([{"type": "text", "text": field}] if isinstance(field, str) else field or [])
        own_head = head_of(api, body, request.parts)
        head = [item for item in own_head if "tools" in item] + head
        body = body | {
            api.system_field: field,
            api.history_field: head + body[api.history_field][len(own_head) :],
        }
        body = without(body, api.system_field) if field is None else body
        body = _with_markers_of(request.parts.system, api, body, api.read_request(body, {}).system)
    return body


def with_history(request: AgentRequest, body: JsonObject, prompt: FrozenPrompt, facts: Facts) -> JsonObject:
    """`body` has the agent's own messages."""
    api = request.api
    body = unreasoned(request, body, prompt.unreasoned)
    own_key, parents_key = prompt.cache_keys or (None, None)
    if body.get("prompt_cache_key") == own_key != parents_key:
        body = body | {"prompt_cache_key": parents_key}
    if not any(addition.text or addition.tools for addition in prompt.additions):
        return body
    items = list(body[api.history_field])
    start = len(items) - len(request.turn.messages)
    for addition in reversed(prompt.additions):
        at = start + addition.after
        items[at - 1 : at] = _followed_by(items[at - 1], addition, api, facts)
    return body | {api.history_field: items}


def unreasoned(request: AgentRequest, body: JsonObject, count: int) -> JsonObject:
    """Without the thinking of the first messages."""
    if not any(message.has_reasoning for message in request.turn.messages[:count]):
        return body
    return without_thinking(body, request.api.read_request(body, {}).messages[:count])


def _followed_by(last: Any, addition: Addition, api: Api, facts: Facts) -> list[Any]:
    items = [last]
    if addition.text and (message := api.late_instruction(addition.text, facts)):
        items.append(message)
    elif addition.text:
        block = {"type": api.text_type, "text": addition.text}
        # Some chat templates refuse two user messages in a row.
        content = last.get("content") if last.get("role") == "user" else None
        if isinstance(content, list):
            items = [last | {"content": [*content, block]}]
        elif content and facts.caching == "implicit":
            items = [last | {"content": f"{content}\n\n{addition.text}"}]
        elif content:
            items = [last | {"content": [{"type": api.text_type, "text": content}, block]}]
        else:
            items.append({"role": "user", "content": addition.text})
    if addition.tools:
        tools = [read_exactly(tool.definition.encode()) for tool in addition.tools]
        late = api.late_tools(tools, facts, replaces=False)
        assert late, "a change of model rebuilds the prompt"
        items.append(late.item)
    return items


def _with_markers_of(own: Sequence[Located], api: Api, body: JsonObject, places: list[Located]) -> JsonObject:
    for at, block in enumerate(own):
        if places and (marker := marker_fields(block.value)):
            place = places[-1 if at == len(own) - 1 else min(at, len(places) - 1)]
            body = with_marker(body, place.path, marker, api.text_type)
            if isinstance(place.value, str):
                places = [Located((*place.path, 0), marker) if each is place else each for each in places]
    return body
