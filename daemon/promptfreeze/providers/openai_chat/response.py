"""Reads responses of OpenAI Chat Completions, with the reasoning fields that other servers add."""

from collections import defaultdict

import orjson

from promptfreeze.providers.answers import (
    Answer,
    AnswerStream,
    TextKind,
    ended_by,
    other_fields,
    string,
    tool_call,
)
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import OpaquePart, Part, TextPart

THINKING = "thinking_in_content"
"""Our name for reasoning that came, and goes back, as an item of `content`."""
_TEXTS: dict[str, TextKind] = {
    "reasoning_content": "reasoning",
    "reasoning": "reasoning",
    THINKING: "reasoning",
    "content": "text",
    "refusal": "text",
}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


def read(completion: JsonObject) -> Answer:
    choice = completion["choices"][0]
    message = _with_plain_content(choice["message"])
    reasoning = {name: message[name] for name in (*_REASONING_FIELDS, THINKING) if message.get(name)}
    parts: list[Part] = [OpaquePart(block=reasoning, reasoning=True)] if reasoning else []
    parts += [TextPart(text=message[name]) for name in ("content", "refusal") if message.get(name)]
    parts += map(_call, message.get("tool_calls") or [])
    answer = ended_by(choice.get("finish_reason"), parts)
    if answer.error:
        return answer._replace(error=choice.get("error") or answer.error)
    return answer._replace(stop="refusal") if answer.stop and message.get("refusal") else answer


def _call(call: JsonObject) -> Part:
    native = other_fields(call, "id", "type", "function", "custom", "index")
    if custom := call.get("custom"):
        given = {"input": string(custom.get("input"))}
        return tool_call(call.get("id"), custom["name"], given, {"type": "custom", **(native or {})})
    return tool_call(call.get("id"), call["function"]["name"], call["function"].get("arguments"), native)


def _with_plain_content(message: JsonObject) -> JsonObject:
    """Mistral's reasoning models send a list, in which thinking is an item with a list of its own."""
    content = message.get("content")
    if not isinstance(content, list):
        return message
    thoughts = (_text_of(item["thinking"]) for item in content if item["type"] == "thinking")
    return message | {"content": _text_of(content), THINKING: "".join(thoughts)}


def _text_of(content: str | list[JsonObject]) -> str:
    if isinstance(content, str):
        return content
    return "".join(item[item["type"]] for item in content if item["type"] in ("text", "refusal"))


class ChatStream(AnswerStream):
    def __init__(self) -> None:
        super().__init__()
        self._completion: JsonObject = {}
        self._choice: JsonObject = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._calls: list[tuple[JsonObject, list[str]]] = []
        self._call_at: dict[object, int] = {}
        self._details: list[tuple[JsonObject, dict[str, list[str]]]] = []

    def take(self, event: JsonObject) -> None:
        self._completion |= other_fields(event, "choices") or {}
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                # Kimi gives its usage in the last choice.
                if choice.get("usage"):
                    self._completion.setdefault("usage", choice["usage"])
                self._take_delta(_with_plain_content(choice.get("delta") or {}))
                if choice.get("finish_reason"):
                    self._choice, self.stopped = choice, True

    def _take_delta(self, delta: JsonObject) -> None:
        for name, kind in _TEXTS.items():
            text = string(delta.get(name))
            self._texts[name] += [text] if text else []
            # Some servers send the same reasoning under both names.
            if name != "reasoning" or not delta.get("reasoning_content"):
                self._show(kind, text)
        for piece in delta.get("tool_calls") or []:
            self._take_call(piece)
        for piece in delta.get("reasoning_details") or []:
            self._take_detail(piece)

    def _take_call(self, piece: JsonObject) -> None:
        self.has_content = True
        index, function = piece.get("index"), piece.get("function") or piece.get("custom") or {}
        at = self._call_at.get(index)
        # Some servers give every call the same index, or none: then a new id with a name starts the next.
        if at is None or (
            function.get("name") and piece.get("id") not in (None, "", self._calls[at][0].get("id"))
        ):
            at = self._call_at[index] = len(self._calls)
            self._calls.append(({}, []))
        call, arguments = self._calls[at]
        for name, value in (piece | {"name": function.get("name")}).items():
            if value and name != "function":
                call.setdefault(name, value)
        given = function.get("arguments", function.get("input"))
        arguments.append(orjson.dumps(given).decode() if isinstance(given, dict) else string(given))
        self._show_call(at, call.get("id"), call.get("name"), arguments[-1])

    def _take_detail(self, piece: JsonObject) -> None:
        """OpenRouter streams a block of reasoning as pieces with one type and index."""
        last = self._details[-1][0] if self._details else {}
        continues = all(piece.get(name) == last.get(name) for name in ("type", "index"))
        if not self._details or not continues or "data" in piece:
            self._details.append(({}, defaultdict(list)))
        detail, texts = self._details[-1]
        for name, value in piece.items():
            if name in ("text", "summary"):
                texts[name].append(string(value))
            elif value or name not in detail:
                detail[name] = value

    def response(self) -> JsonObject:
        message = {
            **_joined(self._texts),
            "reasoning_details": [detail | _joined(texts) for detail, texts in self._details],
            "tool_calls": [_whole_call(call, "".join(pieces)) for call, pieces in self._calls],
        }
        return self._completion | {"choices": [self._choice | {"message": message}]}


def _whole_call(call: JsonObject, given: str) -> JsonObject:
    kind, field = ("custom", "input") if "custom" in call else ("function", "arguments")
    return (other_fields(call, "name") or {}) | {kind: {"name": call.get("name"), field: given}}


def _joined(texts: dict[str, list[str]]) -> JsonObject:
    return {name: "".join(pieces) for name, pieces in texts.items()}
