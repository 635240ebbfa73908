"""The provider-neutral parts that messages are made of."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from ..errors import Reason
from .base import Id, JsonObject, Model, Open, Params


class TextPart(Model):
    type: Literal["text"] = "text"
    text: str
    native: JsonObject | None = None
    """Fields of the provider's block that only the model that made it gets back."""


class ImagePart(Model):
    """Base64 `data` with its `mediaType`, or a `url`."""

    type: Literal["image"] = "image"
    media_type: str | None = None
    data: str | None = None
    url: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.url) == bool(self.data) or (self.data and not self.media_type):
            raise ValueError("an image needs either data and mediaType, or url")
        return self


class FilePart(Model):
    """A text file as `text`, or a PDF as base64 `data`."""

    type: Literal["file"] = "file"
    name: str = "file"
    media_type: str | None = None
    text: str | None = None
    data: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.text is None) == (self.data is None):
            raise ValueError("a file needs either text or data")
        return self


InputPart = Annotated[TextPart | ImagePart | FilePart, Field(discriminator="type")]
Content = str | list[InputPart]


class Anchor(Params):
    """A selection: its text, and some of the text around it to tell repeats apart."""

    exact: str = Field(min_length=1)
    prefix: str | None = Field(default=None, max_length=10_000)
    suffix: str | None = Field(default=None, max_length=10_000)


class QuotePart(Model):
    """The model gets only `text` and `comment`."""

    type: Literal["quote"] = "quote"
    format: str = "thread-quote-v1"
    id: str | None = None
    kind: Open[Literal["branch-origin", "message", "artifact", "sourceless"]] = "sourceless"
    text: str
    comment: str | None = None
    source_message_id: str | None = None
    artifact_id: str | None = None
    anchor: Anchor | None = None


class ToolCallPart(Model):
    type: Literal["toolCall"] = "toolCall"
    call_id: str
    name: str
    input: JsonObject = {}
    arguments: str | None = None
    """The model's own spelling of `input`, where the API sends text. It may not be valid JSON."""
    native: JsonObject | None = None


class ToolResultPart(Model):
    type: Literal["toolResult"] = "toolResult"
    call_id: str
    content: Content
    is_error: bool = False


class OpaquePart(Model):
    """A provider's own block, replayed unchanged to the model that made it."""

    type: Literal["opaque"] = "opaque"
    block: JsonObject
    reasoning: bool = False


Part = Annotated[
    TextPart | ImagePart | FilePart | QuotePart | ToolCallPart | ToolResultPart | OpaquePart,
    Field(discriminator="type"),
]


class NamesNoThread(Params):
    """Parameters that point at a source by its id alone."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_source_thread(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.keys() & {"sourceThreadId", "source_thread_id", "threadId"}:
            raise PydanticCustomError(
                Reason.SOURCE_THREAD_SUPPLIED.value, "the daemon derives a source's thread; send only its id"
            )
        return value


class Quote(NamesNoThread):
    """A selection in a message, or in an artifact."""

    source_message_id: Id | None = None
    artifact_id: Id | None = None
    anchor: Anchor
    comment: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.source_message_id is None) == (self.artifact_id is None):
            raise ValueError("a quote needs either sourceMessageId or artifactId")
        return self
