"""What a gateway tells the daemon: hashes, sizes and usage."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from .base import Id, JsonObject, Model, Params
from .inputs import ApiFormat
from .usage import Attempt, Diagnosis, Purpose, Usage

Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
"""The start of a SHA-256."""


class Piece(Params):
    """The tool list, the system prompt or one message, without cache markers and item ids."""

    hash: Hash
    tokens: NonNegativeInt
    """An estimate."""


class SentFile(Params):
    """A workspace file whose text is in a request."""

    path: str
    kind: Literal["rule", "skill", "workflow", "subagent"] = "rule"
    hash: Hash
    """Of the version that stands last in the request."""
    piece: Hash
    """Where it stands."""


class ObservedPrompt(Params):
    tools: Piece
    system: Piece
    messages: list[Piece]
    tool_count: NonNegativeInt = 0
    params_hash: Hash
    marked: bool = False
    """It carries a cache marker."""
    long_ttl: bool = False
    has_images: bool = False
    continues: Hash | None = None
    """The stored response that `messages` follow, where the provider keeps the history."""
    files: list[SentFile] = Field(default_factory=list)


class Speaker(Params):
    """Who sent a request, as far as its headers say."""

    agent: str | None = Field(default=None, max_length=100)
    conversation: Hash | None = None
    parent: Hash | None = None
    """The conversation that started this subagent."""
    subscription: bool = False


class ObservedAnswer(Params):
    started_at: float
    outcome: Literal["completed", "stopped", "failed"] = "completed"
    usage: Usage | None = None
    raw_usage: JsonObject | None = None
    diagnosis: Diagnosis | None = None
    first_token_ms: float | None = None
    calls_tools: bool = False
    response: Hash | None = None
    """Of the response's id."""


class ObserveRequestParams(Params):
    attempt_id: Id
    """Chosen by the gateway. Reporting an attempt again changes nothing."""
    workspace: str
    api: ApiFormat
    base_url: str
    model: Id
    speaker: Speaker
    purpose: Purpose | None = None
    """Where the request itself says. Otherwise the daemon tells from the conversation."""
    prompt: ObservedPrompt
    answer: ObservedAnswer
    can_ping: bool = False
    """The gateway is able to repeat the request as a keep-warm ping."""


class Observed(Model):
    task_id: str
    attempt: Attempt
    may_ping: bool = False
    """The user has consented to pings, so the gateway should hold the request until the task's next."""


class PingRequested(Model):
    ping_id: str
    attempt_id: str
    """The request to repeat."""


class SettlePingParams(Params):
    ping_id: Id
    answer: ObservedAnswer | None = None
    """Absent if nothing was sent."""
