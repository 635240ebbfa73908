"""An agent's requests in no API's shape, and their bodies in each."""

import json
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal, NamedTuple

from tests.simulator import ANTHROPIC, CHAT, RESPONSES

Json = dict[str, Any]
MARKER = {"cache_control": {"type": "ephemeral"}}
_WORDS = ("parse", "the", "file", "then", "check", "each", "loan", "against", "a", "shelf", "and", "report")


class Target(NamedTuple):
    api: str
    model: str
    other_model: str

    @property
    def needs_markers(self) -> bool:
        return self.model.startswith("claude")

    @property
    def stores_intervals(self) -> bool:
        return self.model == "gpt-5.5"


CLAUDE = Target(ANTHROPIC, "claude-sonnet-4-6", "claude-opus-5")
GPT = Target(RESPONSES, "gpt-5.6-sol", "gpt-6.1-sol")
TARGETS = [
    CLAUDE,
    Target(CHAT, "claude-sonnet-4-6", "claude-opus-5"),
    Target(CHAT, "gpt-5.6-sol", "gpt-6.1-sol"),
    GPT,
    Target(RESPONSES, "gpt-5.5", "gpt-5.6-sol"),
]


class Block(NamedTuple):
    kind: Literal["text", "image", "call", "result"]
    text: str
    call_id: str = ""


@dataclass
class Message:
    role: Literal["user", "assistant"]
    blocks: list[Block]


@dataclass
class Draft:
    model: str
    tools: dict[str, str]
    """Descriptions by name."""
    system: list[str]
    messages: list[Message]
    marks: tuple[str, ...] = ("system", "end")
    also_marked: int | None = None
    """A message whose last block has a marker too."""
    fields: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    pause: float = 5


def prose(random: Random, tokens: int) -> str:
    sentence = " ".join(random.choices(_WORDS, k=14)).capitalize() + ". "
    return (sentence * (4 * tokens // len(sentence) + 1))[: 4 * tokens]


def user(text: str) -> Message:
    return Message("user", [Block("text", text)])


def assistant(text: str) -> Message:
    return Message("assistant", [Block("text", text)])


def body_of(api: str, draft: Draft) -> Json:
    return {"model": draft.model} | _BODIES[api](draft) | draft.fields


def place_of(api: str, messages: list[Message], index: int) -> int:
    """Where a message stands in the API's own list, which may split it."""
    return sum(len(_SPLITS[api](message)) for message in messages[:index])


def _marker(draft: Draft, place: str | int) -> Json:
    is_end = place == len(draft.messages) - 1 and "end" in draft.marks
    if not (place in draft.marks or is_end or place == draft.also_marked):
        return {}
    if draft.model.startswith("claude"):
        return MARKER
    # OpenAI marks the end by itself.
    return {} if is_end or draft.model == "gpt-5.5" else {"prompt_cache_breakpoint": {"mode": "explicit"}}


def _marked(draft: Draft, api: str) -> list[Json]:
    items = []
    for index, message in enumerate(draft.messages):
        items += _SPLITS[api](message)
        if marker := _marker(draft, index):
            (items[-1].get("content") or items[-1]["output"])[-1].update(marker)
    return items


def _schema() -> Json:
    return {"type": "object", "properties": {"path": {"type": "string"}}}


def _messages_body(draft: Draft) -> Json:
    tools = [
        {"name": name, "description": text, "input_schema": _schema()} for name, text in draft.tools.items()
    ]
    system = [{"type": "text", "text": "\n".join(draft.system), **_marker(draft, "system")}]
    return {"max_tokens": 100, "tools": tools, "system": system, "messages": _marked(draft, ANTHROPIC)}


def _messages_items(message: Message) -> list[Json]:
    def block(each: Block) -> Json:
        blocks: dict[str, Json] = {
            "text": {"type": "text", "text": each.text},
            "image": {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": each.text},
            },
            "call": {"type": "tool_use", "id": each.call_id, "name": "read", "input": {"path": each.text}},
            "result": {"type": "tool_result", "tool_use_id": each.call_id, "content": each.text},
        }
        return blocks[each.kind]

    return [{"role": message.role, "content": list(map(block, message.blocks))}]


def _functions(draft: Draft) -> list[Json]:
    return [
        {"name": name, "description": text, "parameters": _schema()} for name, text in draft.tools.items()
    ]


def _chat_body(draft: Draft) -> Json:
    system = [{"type": "text", "text": "\n".join(draft.system), **_marker(draft, "system")}]
    return {
        "tools": [{"type": "function", "function": function} for function in _functions(draft)],
        "messages": [{"role": "system", "content": system}, *_marked(draft, CHAT)],
    }


def _chat_items(message: Message) -> list[Json]:
    items: list[Json] = []
    parts, calls = [], []
    for kind, text, call_id in message.blocks:
        if kind == "result":
            items.append(
                {"role": "tool", "tool_call_id": call_id, "content": [{"type": "text", "text": text}]}
            )
        elif kind == "call":
            function = {"name": "read", "arguments": json.dumps({"path": text})}
            calls.append({"id": call_id, "type": "function", "function": function})
        else:
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{text}"}}
            parts.append({"type": "text", "text": text} if kind == "text" else image)
    if parts or calls:
        items.append(
            {"role": message.role, "content": parts or None} | ({"tool_calls": calls} if calls else {})
        )
    return items


def _responses_body(draft: Draft) -> Json:
    system = [{"type": "input_text", "text": "\n".join(draft.system), **_marker(draft, "system")}]
    return {
        "tools": [{"type": "function", **function} for function in _functions(draft)],
        "input": [{"role": "developer", "content": system}, *_marked(draft, RESPONSES)],
    }


def _responses_items(message: Message) -> list[Json]:
    items: list[Json] = []
    for kind, text, call_id in message.blocks:
        if kind == "result":
            output = [{"type": "input_text", "text": text}]
            items.append({"type": "function_call_output", "call_id": call_id, "output": output})
        elif kind == "call":
            arguments = json.dumps({"path": text})
            items.append(
                {"type": "function_call", "call_id": call_id, "name": "read", "arguments": arguments}
            )
        else:
            if not (items and "role" in items[-1]):
                items.append({"role": message.role, "content": []})
            words = {"type": "input_text" if message.role == "user" else "output_text", "text": text}
            image = {"type": "input_image", "image_url": f"data:image/png;base64,{text}"}
            items[-1]["content"].append(words if kind == "text" else image)
    return items


_BODIES = {ANTHROPIC: _messages_body, CHAT: _chat_body, RESPONSES: _responses_body}
_SPLITS = {ANTHROPIC: _messages_items, CHAT: _chat_items, RESPONSES: _responses_items}
