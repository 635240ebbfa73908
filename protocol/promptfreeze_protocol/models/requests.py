"""Requests to a provider: prepared, sent and settled."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .base import Command, Id, JsonObject, Model, Open, Params
from .inputs import RequestParams, RouteInfo
from .parts import ToolCallPart
from .threads import Message, ThreadCommand
from .usage import Eligibility, Purpose

BoundaryName = Literal["kernel-end", "inherited-end", "branch-history-end", "request-end"]
PrefixBreak = Literal[
    "rebuild",
    "compaction",
    "edit",
    "rewind",
    "history_repair",
    "reasoning_dropped",
    "params_override",
    "route_change",
    "unplanned",
]


class Boundary(Model):
    name: Open[BoundaryName]
    messages: int
    """How many of the messages that the model sees come before it."""
    segment_hash: str
    """Of what the model sees since the previous boundary."""
    prefix_hash: str
    """Of all that the model sees up to here."""
    estimated_tokens: int
    byte_offset: int
    """Where it falls in the body's UTF-8 bytes."""


class Marker(Model):
    boundary: Open[BoundaryName | Literal["warm-prefix-end"]]
    messages: int
    ttl: str | None = None


class Withheld(Model):
    """What the rollout `enabled` would have added to a request."""

    markers: list[Marker]
    fields: list[str]
    """The names of the body's other cache fields."""


class Manifest(Model):
    """What a request is made of, in hashes and numbers."""

    contract_version: int
    route: RouteInfo
    tools_hash: str
    system_hash: str
    params_hash: str
    boundaries: list[Boundary]
    markers: list[Marker]
    cache_key: str | None = None
    estimated_tokens: int
    eligibility: Open[Eligibility]
    breaks: list[Open[PrefixBreak]] = []
    """Why this request does not extend the thread's previous one. Empty when it does."""
    withheld: Withheld | None = None
    """Present while the route's rollout is `observe`."""


class PreparedRequest(Model):
    request_id: str
    url: str
    headers: dict[str, str]
    """Add your own authorization."""
    body: str
    """POST exactly this, as UTF-8."""
    manifest: Manifest


class Settlement(Model):
    action: Open[Literal["done", "retry", "reprepare", "compact", "fail"]]
    message: Message | None = None
    retry_after_ms: int | None = None
    reason: str | None = None
    """A refusal's reason code, unless `done`."""
    detail: str | None = None


class ToolCallDelta(Model):
    """A call as it is being written, only to be shown."""

    index: int
    """Its place among the answer's calls, from 0."""
    call_id: str | None = None
    name: str
    arguments: str
    """The new piece. Joined, the pieces are the arguments' JSON, or a free-text tool's input."""


class GenerateEvent(Model):
    """The `value` of a `$/progress` notification."""

    type: Open[Literal["started", "text", "reasoning", "toolCallDelta", "toolCall", "retrying"]]
    text: str | None = None
    """The new piece, for `text` and `reasoning`."""
    call: ToolCallPart | None = None
    """For `toolCall`: whole, and ready to run."""
    delta: ToolCallDelta | None = None
    request_id: str | None = None
    message_id: str | None = None
    reason: str | None = None
    retry_after_ms: int | None = None


class PrepareRequestParams(ThreadCommand):
    purpose: Purpose = "turn"
    """Only the answer to a `turn` joins the thread. `compaction` asks the model for a summary, and `side`
    tries the pending turn without keeping its answer."""
    params: RequestParams | None = None
    """Overrides for this request."""
    compaction_prompt: str | None = Field(default=None, pattern=r"\S")
    """For a `compaction`: the host's own request for a summary."""

    @model_validator(mode="after")
    def _prompts_only_a_compaction(self) -> Self:
        if self.compaction_prompt and self.purpose != "compaction":
            raise ValueError('compactionPrompt needs the purpose "compaction"')
        return self


class GenerateParams(PrepareRequestParams):
    api_key: str | None = Field(default=None, repr=False)
    partial_result_token: str | int | None = None


class RequestCommand(Command):
    request_id: Id


class ProviderError(Params):
    """Without a status: the connection failed."""

    status: int | None = None
    headers: dict[str, str | int | float | list[str]] = {}
    """A repeated header may be a list."""
    body: str | JsonObject | list[Any] | None = None


class SettleRequestParams(RequestCommand):
    """One of `response`, `sse` and `error`; or none of them, with `stopped`."""

    response: JsonObject | None = None
    sse: str | None = None
    error: ProviderError | None = None
    stopped: bool = False

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        given = sum(outcome is not None for outcome in (self.response, self.sse, self.error))
        if given > 1 or (given == 0 and not self.stopped):
            raise ValueError("give exactly one of response, sse and error")
        return self
