"""What the response reader of each API provides, and what they share."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import Part, ToolCallPart
from promptfreeze_protocol.models.requests import GenerateEvent, ToolCallDelta
from promptfreeze_protocol.models.threads import StopReason
from promptfreeze_protocol.models.usage import Diagnosis

from .compile.content import json_object

TextKind = Literal["text", "reasoning"]

# One table serves every API, since proxies pass on the words of the API behind them.
_WORDS: dict[StopReason, str] = {
    "end_turn": "end_turn stop eos eos_token end complete",
    "tool_use": "tool_use tool_calls tool_call function_call",
    "stop_sequence": "stop_sequence",
    "max_tokens": "max_tokens max_output_tokens length model_length model_context_window_exceeded "
    "max_messages reasoning_deadline_exceeded steered",
    "refusal": "refusal content_filter content_filtered sensitive safety recitation guardrail_intervened",
    "pause_turn": "pause_turn server_timeout compaction",
}
_STOPS = {word: stop for stop, words in _WORDS.items() for word in words.split()}
_SERVER_FAULTS = ("error", "abort", "aborted", "network_error", "insufficient_system_resource")


class Answer(NamedTuple):
    parts: list[Part]
    stop: StopReason | None
    """None until the model has finished."""
    diagnosis: Diagnosis | None = None
    error: object = None
    """A failure that the response reports in its own way."""


def ended_by(word: object, parts: list[Part], diagnosis: Diagnosis | None = None) -> Answer:
    """`word` is the provider's reason for stopping. One that is not known is a failure."""
    name = string(word).lower()
    if not name or name in _STOPS:
        return Answer(parts, _STOPS.get(name), diagnosis)
    kind = "server_error" if name in _SERVER_FAULTS else "invalid_output"
    return Answer(parts, None, diagnosis, {"type": kind, "message": f"The answer ended with {word}."})


class AnswerStream(ABC):
    """Builds, from a stream's events, the response that an unstreamed request would have got.

    It may raise on an event of the wrong shape.
    """

    def __init__(self) -> None:
        self.has_content = False
        self.stopped = False
        """The content is whole, although usage may still come."""
        self.finished = False
        self.events: list[GenerateEvent] = []
        self._call_numbers: dict[object, int] = {}

    @abstractmethod
    def take(self, event: JsonObject) -> None: ...

    @abstractmethod
    def response(self) -> JsonObject: ...

    def _show(self, kind: TextKind, text: str) -> None:
        if text:
            self.events.append(GenerateEvent(type=kind, text=text))
            self.has_content = True

    def _show_call(self, key: object, call_id: object, name: object, piece: str) -> None:
        """`key` tells the answer's calls apart. Each is announced at once, even with no arguments yet."""
        if piece or key not in self._call_numbers:
            index = self._call_numbers.setdefault(key, len(self._call_numbers))
            delta = ToolCallDelta(
                index=index, call_id=string(call_id) or None, name=string(name), arguments=piece
            )
            self.events.append(GenerateEvent(type="toolCallDelta", delta=delta))


def string(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("expected a string")
    return value or ""


def as_blocks(content: str | list[JsonObject]) -> list[JsonObject]:
    """In a request, a string stands for one block of text."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def other_fields(block: JsonObject, *known: str) -> JsonObject | None:
    return {name: value for name, value in block.items() if name not in known and value is not None} or None


def tool_call(call_id: object, name: object, arguments: object, native: JsonObject | None) -> ToolCallPart:
    if isinstance(arguments, dict):
        return ToolCallPart(call_id=string(call_id), name=string(name), input=arguments, native=native)
    text = string(arguments)
    return ToolCallPart(
        call_id=string(call_id),
        name=string(name),
        input=json_object(text) or {},
        arguments=text,
        native=native,
    )
