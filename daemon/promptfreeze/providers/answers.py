"""What the response reader of each API provides, and what they share."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import Part, ToolCallPart
from promptfreeze_protocol.models.requests import GenerateEvent
from promptfreeze_protocol.models.threads import StopReason
from promptfreeze_protocol.models.usage import Diagnosis

from .compile.content import json_object

TextKind = Literal["text", "reasoning"]


class Answer(NamedTuple):
    parts: list[Part]
    stop: StopReason | None
    """None until the model has finished."""
    diagnosis: Diagnosis | None = None
    error: object = None
    """A failure that the response reports in its own way."""


class Stream(ABC):
    """Builds, from a stream's events, the response that an unstreamed request would have got.

    It may raise on an event of the wrong shape.
    """

    def __init__(self) -> None:
        self.has_content = False
        self.stopped = False
        """The content is whole, although usage may still come."""
        self.finished = False
        self.events: list[GenerateEvent] = []

    @abstractmethod
    def take(self, event: JsonObject) -> None: ...

    @abstractmethod
    def response(self) -> JsonObject: ...

    def _show(self, kind: TextKind, text: str) -> None:
        if text:
            self.events.append(GenerateEvent(type=kind, text=text))
            self.has_content = True


def string(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("expected a string")
    return value or ""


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
