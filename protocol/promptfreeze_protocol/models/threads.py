"""Threads, their messages, forks, artifacts and drafts."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .base import Command, Id, JsonObject, Model, Open, Params
from .inputs import ApiFormat
from .parts import Anchor, Content, NamesNoThread, Part, Quote, QuotePart, ToolCallPart
from .tasks import Title
from .usage import Usage

Role = Literal["user", "assistant", "tool", "context", "summary"]
MessageStatus = Literal["generating", "completed", "stopped", "failed"]
StopReason = Literal["end_turn", "tool_use", "max_tokens", "stop_sequence", "refusal", "pause_turn"]
_ONLY_IN_MCP = (
    "structuredContent",
    "structured_content",
    "_meta",
    "mimeType",
    "mime_type",
    "resource",
    "uri",
)


class Origin(Model):
    """The model that wrote a message."""

    api: Open[ApiFormat]
    model: str


class Message(Model):
    id: str
    role: Open[Role]
    """`context` is runtime control, an amendment or a scoped rule. `summary` is a compaction's."""
    parts: list[Part]
    status: Open[MessageStatus] = "completed"
    stop_reason: Open[StopReason] | None = None
    usage: Usage | None = None
    cost: float | None = None
    origin: Origin | None = None
    created_at: float | None = None
    """In seconds since 1970; of an answer, when it was asked for. Version 0.1.0 kept no times."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.type == "text")

    @property
    def tool_calls(self) -> list[ToolCallPart]:
        return [part for part in self.parts if part.type == "toolCall"]


class Artifact(Model):
    id: str
    message_id: str
    title: str | None = None
    markdown: str


class ThreadInfo(Model):
    thread_id: str
    task_id: str
    title: str | None = None
    created_at: float
    parent_thread_id: str | None = None
    fork_message_id: str | None = None
    fork_anchor: Anchor | None = None
    message_count: int
    """Its own, without those inherited."""
    open_request_id: str | None = None


class Thread(ThreadInfo):
    messages: list[Message]
    """Its own, oldest first, including those that a compaction replaced."""
    inherited: list[Message] | None = None
    pending_calls: list[ToolCallPart]
    artifacts: list[Artifact] = []


class Threads(Model):
    threads: list[ThreadInfo]


class DeletedThreads(Model):
    thread_ids: list[str]


class Fork(Model):
    thread_id: str


class Draft(Model):
    thread_id: str
    text: str = ""
    quotes: list[QuotePart] = []


class ThreadParams(Params):
    thread_id: Id


class ThreadCommand(Command):
    thread_id: Id


class DeleteThreadParams(ThreadCommand):
    include_forks: bool = False
    """Also delete its forks, and theirs. Without this, a thread that has one is refused."""


class GetThreadParams(ThreadParams):
    include_inherited: bool = False
    include_context: bool = False


class TurnContext(Params):
    runtime_control: str | None = None
    """The date, open files, reminders. It goes before the turn's text, and stays there."""
    touched_paths: list[str] = Field(default=[], max_length=10_000)
    """Relative to the workspace, absolute, or `file:` URIs. They bring in scoped and nested rules."""


class AddMessageParams(ThreadCommand, TurnContext):
    content: Content
    quotes: list[Quote] = []


class ToolResult(Params):
    """Either `content`, or `mcp`."""

    call_id: str
    content: Content | None = None
    is_error: bool = False
    mcp: JsonObject | None = None
    """An MCP server's `CallToolResult`, as it came. Its fields may also stand beside `callId`."""

    @model_validator(mode="before")
    @classmethod
    def _from_mcps_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        content = given.get("content")
        blocks = [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []
        if all(each.keys().isdisjoint(_ONLY_IN_MCP) for each in (given, *blocks)):
            return given
        own = {name: given[name] for name in ("callId", "call_id") if name in given}
        return own | {"mcp": {name: value for name, value in given.items() if name not in own}}

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.content is None) == (self.mcp is None):
            raise ValueError("a result needs either content or mcp")
        return self


class AddToolResultsParams(ThreadCommand, TurnContext):
    results: list[ToolResult]
    """Some or all, in any order."""


class ImportedMessage(Params):
    role: Literal["user", "assistant", "tool"]
    content: str | list[Part]
    quotes: list[QuotePart] = []
    """A bare `{text}` is a quote with no source."""
    origin: Origin | None = None
    """Needed for opaque parts to be replayed."""
    created_at: float | None = None
    """Without it, the message has no time."""


class NativeHistory(Params):
    api: ApiFormat
    messages: list[JsonObject] = Field(max_length=100_000)
    """A request's `messages` or `input`. A system prompt at its start is left out: the task has its own."""
    model: str | None = None
    """The model that wrote the answers. Needed for its reasoning to be replayed."""


class ImportMessagesParams(ThreadCommand):
    """Either `messages`, or `native`."""

    messages: list[ImportedMessage] | None = Field(default=None, max_length=100_000)
    native: NativeHistory | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.messages is None) == (self.native is None):
            raise ValueError("give either messages or native")
        return self


class RewindThreadParams(ThreadCommand):
    message_id: Id | None = None
    """The last message to keep. Without it, all of the thread's own messages go."""


class EditLatestTurnParams(ThreadCommand):
    content: Content


class CommitCompactionParams(ThreadCommand):
    summary: str
    keep_from_message_id: Id | None = None


class FirstTurn(TurnContext):
    content: Content


class ForkThreadParams(Command, NamesNoThread):
    message_id: Id
    anchor: Anchor | None = None
    first_turn: FirstTurn | None = None
    title: Title | None = None


class AddArtifactParams(Command):
    message_id: Id
    markdown: str = Field(min_length=1)
    title: Title | None = None


class SetText(Params):
    op: Literal["setText"] = "setText"
    text: str


class AddQuote(Params):
    op: Literal["addQuote"] = "addQuote"
    quote: Quote


class CommentQuote(Params):
    op: Literal["commentQuote"] = "commentQuote"
    quote_id: Id
    comment: str | None = None


class MoveQuote(Params):
    op: Literal["moveQuote"] = "moveQuote"
    quote_id: Id
    index: int = Field(ge=0)


class RemoveQuote(Params):
    op: Literal["removeQuote"] = "removeQuote"
    quote_id: Id


DraftEdit = Annotated[SetText | AddQuote | CommentQuote | MoveQuote | RemoveQuote, Field(discriminator="op")]


class UpdateDraftParams(ThreadCommand):
    edits: list[DraftEdit] = Field(max_length=1000)
    """Applied in order: all of them, or none."""


class ArtifactComment(Params):
    anchor: Anchor
    comment: str | None = None


class CommentOnArtifactParams(Command, NamesNoThread):
    artifact_id: Id
    comments: list[ArtifactComment] = Field(min_length=1, max_length=1000)


class SubmitDraftParams(ThreadCommand, TurnContext):
    pass
