"""Puts a frozen prompt, and what was appended to it, into an agent's request."""

from collections.abc import Sequence
from typing import Any

from promptfreeze.core.freezing.record import Addition, FrozenPrompt, Preamble
from promptfreeze.core.routes import Facts
from promptfreeze.providers.api import Api
from promptfreeze.providers.raw_edits import (
    marker_fields,
    read_exactly,
    replaced,
    unmarked,
    value_at,
    with_marker,
    without_thinking,
)
from promptfreeze.providers.raw_request import Located, field_of, without
from promptfreeze_protocol.models.base import JsonObject

from .reading import AgentRequest, billing_lines, head_of


def with_opening(request: AgentRequest, body: JsonObject, frozen: Preamble) -> JsonObject:
    """`body` is the agent's own, but for its markers. They stay where they are."""
    api, own = request.api, request.turn.opening
    if frozen.is_like(own):
        return body
    head = head_of(api, body, request.parts)
    history, body = body[api.history_field][len(head) :], body | {api.history_field: head}
    marked = api.read_request(body, {})
    if frozen.tools != own.tools:
        [holder] = {tool.path[:-1] for tool in marked.tools}
        deferred = [tool for tool in value_at(body, holder) if field_of(tool, "defer_loading")]
        tools = [read_exactly(tool.definition.encode()) for tool in frozen.tools]
        body = replaced(body, holder, tools + deferred)
        body = _with_markers_of(marked.tools, api, body, api.read_request(body, {}).tools)
    if not frozen.has_system_of(own):
        field, head = read_exactly(frozen.system_json.encode())
        if billing := billing_lines(api, body):
            field = billing + ([{"type": "text", "text": field}] if isinstance(field, str) else field or [])
        head = [item for item in body[api.history_field] if "tools" in item] + head
        body = body | {api.system_field: field, api.history_field: head}
        body = without(body, api.system_field) if field is None else body
        blocks = [each for each in api.read_request(body, {}).system if each.path != ("instructions",)]
        body = _with_markers_of(marked.system, api, body, blocks)
    return body | {api.history_field: body[api.history_field] + history}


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
        followed = _followed_by(items[at - 1], addition, api, facts)
        moves_marker = addition.after == len(request.turn.messages) and facts.caching == "markers"
        items[at - 1 : at] = _with_marker_last(items[at - 1], followed, api) if moves_marker else followed
    return body | {api.history_field: items}


def unreasoned(request: AgentRequest, body: JsonObject, count: int) -> JsonObject:
    """Without the thinking of the first messages. `body` has the agent's own messages."""
    messages, name = request.turn.messages, request.api.history_field
    if not any(message.has_reasoning for message in messages[:count]):
        return body
    end = len(body[name]) - len(messages) + count
    return body | {name: [*map(without_thinking, body[name][:end]), *body[name][end:]]}


def _with_marker_last(last: Any, items: list[Any], api: Api) -> list[Any]:
    """The marker that ended the agent's request goes to the end of what follows it."""
    blocks = last.get("content")
    if not (isinstance(blocks, list) and blocks and (marker := marker_fields(blocks[-1]))):
        return items
    items = replaced(items, (0, "content", len(blocks) - 1), unmarked(blocks[-1]))
    path = ("content",) if isinstance(items[-1]["content"], str) else ("content", -1)
    return [*items[:-1], with_marker(items[-1], path, marker, api.text_type)]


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
