"""What a gateway tells the daemon: hashes, sizes and usage."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from .base import Id, JsonObject, Model, Params
from .inputs import ApiFormat
from .usage import Attempt, Diagnosis, Purpose, Usage

Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
"""The start of a SHA-256."""
Name = Annotated[str, Field(max_length=200)]
Outline = Annotated[str, Field(pattern="^[0-9a-z ,]*$")]
Share = Annotated[float, Field(ge=0, le=1)]
FROZEN_ID = "^[0-9a-f]{16}-[0-9a-f]{16}-[0-9a-f]{8}$"


class Piece(Params):
    """The tool list, the system prompt or one message, without cache markers and item ids."""

    hash: Hash
    tokens: NonNegativeInt
    """An estimate."""
    outline: Outline | None = None
    """Of the system prompt's lines, or of a message's role and blocks. See `PromptDetail.version`."""


class ToolPrint(Params):
    name: Name
    hash: Hash
    sorted_hash: Hash
    """With the keys of its objects in order."""


class MarkerPlace(Params):
    part: Literal["tools", "system", "messages"]
    tokens: NonNegativeInt = 0
    """In the tools or the system prompt: an estimate of the prompt up to here."""
    message: NonNegativeInt = 0
    block: NonNegativeInt = 0


class PromptDetail(Params):
    """What lets a change be named. Without it, only the part that changed is known."""

    version: int
    """Of the rules that made this and each `outline`. Only prompts of one version are compared by them."""
    tools: list[ToolPrint] = Field(default_factory=list)
    settings: dict[Name, Name] = Field(default_factory=dict)
    """Those that the cache depends on. A value that may hold text is `#` and a short hash."""
    markers: list[MarkerPlace] = Field(default_factory=list)
    """In the prompt's order. One on the request as a whole stands on its last block."""
    explicit_only: bool = False
    """The request turns off the entry that OpenAI would write without a marker."""
    billing_line: Hash | None = None
    """Of the line with which Claude Code opens its system prompt. It is no part of `system`."""
    flattens: Hash | None = None
    """The largest message of an earlier request, most of whose history this one repeats as plain text."""


class SentFile(Params):
    """A workspace file whose text is in a request."""

    path: str
    kind: Literal["rule", "skill", "workflow", "subagent"] = "rule"
    hash: Hash
    """Of the version that stands last in the request."""
    piece: Hash
    """Where it stands."""
    lines: str = Field(default="", pattern="^[0-9a-f]*$", max_length=12_000)
    """Six digits of a hash for each of its lines that is not blank, so that a diff needs no text."""
    guessed: bool = False
    """The text was only like the file's, so a later finding in the same piece replaces this one."""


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
    bodies: list[SentFile] = Field(default_factory=list)
    """Subagents, skills and workflows whose bodies this request is the first of its conversation to send."""
    detail: PromptDetail | None = None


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
    rejected: bool = False
    """The provider turned a ping away, and so charged nothing."""
    calls: Outline | None = None
    """The tool calls as they were generated, outlined like a message."""


class Unfrozen(Params):
    """An estimate of how the agent's own request would have fared. Shares are of its prompt."""

    read_share: Share | None = None
    """Absent if it would have read all that the sent one did."""
    cached_share: Share = 0
    """Up to its last marker."""
    long_ttl: bool = False
    added_tokens: NonNegativeInt = 0
    """What the sent request holds beyond it."""
    readded_tokens: NonNegativeInt = 0
    """The part of that which earlier requests held too."""


class Freezing(Params):
    """What a freezing gateway did with a request."""

    id: Annotated[str, Field(pattern=FROZEN_ID)] | None = None
    """Of the frozen prompt. Only a turn names one."""
    frozen_at: float = 0
    amendments: NonNegativeInt = 0
    appended_tools: NonNegativeInt = 0
    appended_tokens: NonNegativeInt = 0
    rebuilt: bool = False
    """A refresh was carried out in this request."""
    is_held_back: bool = False
    """It lacks a cache marker that the route's rollout does not allow."""
    stopped: Name | None = None
    """Why the conversation is no longer frozen."""
    untouched: Literal["signed", "continues", "unreadable"] | None = None
    """Why the request could not be frozen."""
    has_other_start: bool = False
    """Its tools or system prompt are not the agent's. `files` are those of the agent's own."""
    unfrozen: Unfrozen | None = None
    """Absent if it went out unchanged."""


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
    freezing: Freezing | None = None
    """Present under `--freeze`. `prompt` is always what went out."""


class Observed(Model):
    task_id: str
    attempt: Attempt
    may_ping: bool = False
    """The user has consented to pings, so the gateway should hold the request until the task's next."""


class PingRequested(Model):
    ping_id: str
    attempt_id: str
    """The request to repeat."""


class EndSessionsParams(Params):
    task_ids: list[Id]


class EndedSessions(Model):
    empty_task_ids: list[str] = []
    """Observed tasks whose every request now counts in the task of a host that reported it too."""


class SettlePingParams(Params):
    ping_id: Id
    answer: ObservedAnswer | None = None
    """Absent if nothing was sent."""
