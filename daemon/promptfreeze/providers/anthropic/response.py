"""Reads responses of Anthropic Messages."""

from collections import defaultdict

from promptfreeze.providers.answers import (
    Answer,
    AnswerStream,
    TextKind,
    ended_by,
    other_fields,
    string,
    tool_call,
)
from promptfreeze.providers.compile.content import json_object
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import OpaquePart, Part, TextPart
from promptfreeze_protocol.models.usage import Diagnosis

_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_WHOLE_DELTAS = ("signature_delta", "compaction_delta")
_OFF_SCHEMA = {
    "type": "invalid_output",
    "message": "The answer does not match the schema of the output format or of a strict tool.",
}
_EVENT_TYPES: dict[str, TextKind] = {"text": "text", "thinking": "reasoning"}


def read(message: JsonObject) -> Answer:
    stop = message.get("stop_reason")
    miss = (message.get("diagnostics") or {}).get("cache_miss_reason")
    parts = [_part(block) for block in message["content"]]
    diagnosis = miss and Diagnosis(code=miss["type"], missed_tokens=miss.get("cache_missed_input_tokens"))
    answer = ended_by(stop, parts, diagnosis or None)
    return answer._replace(error=_OFF_SCHEMA) if stop == "schema_enforcement_failed" else answer


def _part(block: JsonObject) -> Part:
    kind = block["type"]
    if kind == "text":
        return TextPart(text=block["text"], native=other_fields(block, "type", "text", "parsed_output"))
    if kind == "tool_use":
        native = other_fields(block, "type", "id", "name", "input")
        return tool_call(block.get("id"), block["name"], block.get("input"), native)
    return OpaquePart(block=block, reasoning=kind in ("thinking", "redacted_thinking"))


class MessagesStream(AnswerStream):
    def __init__(self) -> None:
        super().__init__()
        self._message: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}
        self._deltas: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def take(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._message = dict(event["message"])
            case "content_block_start":
                block = self._blocks[event["index"]] = dict(event["content_block"])
                if (kind := block["type"]) in _EVENT_TYPES:
                    self._show(_EVENT_TYPES[kind], string(block.get(kind)))
                else:
                    self.has_content = True
                    self._show_input(event["index"], "")
            case "content_block_delta":
                self._take_delta(event["index"], event["delta"])
            case "content_block_stop" if event.get("incomplete"):
                # The next block takes its index.
                del self._blocks[event["index"]]
                self._deltas.pop(event["index"], None)
            case "message_delta":
                # Its counts are totals, and those that it lacks stand as the start gave them.
                usage = (self._message.get("usage") or {}) | (other_fields(event.get("usage") or {}) or {})
                self._message |= (other_fields(event["delta"]) or {}) | {"usage": usage or None}
                self.stopped = bool(self._message.get("stop_reason"))
            case "message_stop":
                self.finished = True

    def _take_delta(self, index: int, delta: JsonObject) -> None:
        block, kind = self._blocks[index], delta["type"]
        if name := _TEXT_DELTAS.get(kind):
            text = string(delta[name])
            self._deltas[index][name].append(text)
            if name in _EVENT_TYPES:
                self._show(_EVENT_TYPES[name], text)
            else:
                self._show_input(index, text)
        elif kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        elif kind in _WHOLE_DELTAS:
            block |= other_fields(delta, "type") or {}

    def _show_input(self, index: int, piece: str) -> None:
        if (block := self._blocks[index])["type"] == "tool_use":
            self._show_call((index, block.get("id")), block.get("id"), block.get("name"), piece)

    def response(self) -> JsonObject:
        return self._message | {"content": [self._whole(index) for index in self._blocks]}

    def _whole(self, index: int) -> JsonObject:
        block = dict(self._blocks[index])
        for name, pieces in self._deltas[index].items():
            text = "".join(pieces)
            if name != "partial_json":
                block[name] = string(block.get(name)) + text
            elif (parsed := json_object(text)) is not None:
                block["input"] = parsed
            elif text and block["type"] == "tool_use":
                block["input"] = text
        return block
