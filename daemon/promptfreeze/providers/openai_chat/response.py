"""Reads responses of OpenAI Chat Completions, with the reasoning fields that other servers add."""

from collections import defaultdict

import orjson

from promptfreeze.providers.answers import Answer, Stream, TextKind, other_fields, string, tool_call
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import OpaquePart, Part, TextPart
from promptfreeze_protocol.models.threads import StopReason

_STOPS: dict[str, StopReason] = {
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_FAILED = ("error", "insufficient_system_resource")
_TEXTS: dict[str, TextKind] = {
    "reasoning_content": "reasoning",
    "reasoning": "reasoning",
    "content": "text",
    "refusal": "text",
}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


def read(completion: JsonObject) -> Answer:
    choice = completion["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    reasoning = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
    parts: list[Part] = [OpaquePart(block=reasoning, reasoning=True)] if reasoning else []
    parts += [TextPart(text=message[name]) for name in ("content", "refusal") if message.get(name)]
    for call in message.get("tool_calls") or []:
        function, native = call["function"], other_fields(call, "id", "type", "function", "index")
        parts.append(tool_call(call.get("id"), function["name"], function.get("arguments"), native))
    if finish in _FAILED:
        error = choice.get("error") or {"type": "server_error", "message": f"The answer ended with {finish}."}
        return Answer(parts, None, error=error)
    stop = "refusal" if message.get("refusal") else _STOPS.get(finish, "end_turn")
    return Answer(parts, stop if finish else None)


class ChatStream(Stream):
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
                self._take_delta(choice.get("delta") or {})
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
        index, function = piece.get("index"), piece.get("function") or {}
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
        given = function.get("arguments")
        arguments.append(orjson.dumps(given).decode() if isinstance(given, dict) else string(given))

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
            "tool_calls": [
                (other_fields(call, "name") or {})
                | {"function": {"name": call.get("name"), "arguments": "".join(pieces)}}
                for call, pieces in self._calls
            ],
        }
        return self._completion | {"choices": [self._choice | {"message": message}]}


def _joined(texts: dict[str, list[str]]) -> JsonObject:
    return {name: "".join(pieces) for name, pieces in texts.items()}
