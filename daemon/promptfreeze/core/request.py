"""What goes into a request, and what comes back, in terms of no particular API."""

from typing import Literal

from attrs import frozen

from promptfreeze_protocol.errors import Reason
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import Part
from promptfreeze_protocol.models.tasks import PromptTool
from promptfreeze_protocol.models.threads import Origin, StopReason
from promptfreeze_protocol.models.usage import Diagnosis, Usage

from .routes import Route

CONTRACT_VERSION = 1
"""Raise this when rendering or encoding changes any byte that a model sees."""


@frozen(eq=False)
class Kernel:
    """The stable start of every request of a snapshot."""

    system: str
    tools: tuple[PromptTool, ...] = ()
    server_tools: tuple[JsonObject, ...] = ()
    parallel_tool_calls: bool = True


@frozen
class LateUpdate:
    """Tools and an effort that reach the model in the history, so that the kernel stays as it is."""

    tools: tuple[PromptTool, ...] = ()
    replaces: bool = False
    """Some of the tools were offered before, in another form."""
    effort: str | None = None


@frozen(eq=False)
class ModelMessage:
    """One message as the model sees it. It has no id or other metadata that could reach the bytes.

    A `user` message holds text, image and file parts. A `tool` message holds the results of all calls of
    the assistant message before it, in the calls' order.
    """

    role: Literal["user", "assistant", "tool", "late"]
    parts: tuple[Part, ...]
    origin: Origin | None = None
    answers: str | None = None
    """The prefix hash of the request that produced this assistant message."""
    epoch: int = 0
    """The snapshot's epoch at that time."""
    late: LateUpdate | None = None
    """All that the model sees of a `late` message."""


@frozen
class RequestSpec:
    """With a kernel and a history, this determines every byte of a request."""

    route: Route
    params: RequestParams
    epoch: int = 0
    """Counts the rebuilds that changed the kernel. Bound reasoning from an earlier epoch is left out."""
    cache_key: str | None = None
    inherited: int = 0
    """How many of the shown messages a fork inherited."""
    turn_start: int = 0
    """How many shown messages come before the current turn's runtime control and user message."""
    throwaway: int = 0
    """How many messages at the end no later request will repeat, such as a compaction's instruction."""
    long_ttl: bool = False
    previous_response_id: str | None = None
    """For the provider's miss diagnostics."""
    previous_params_hash: str | None = None
    late_betas: tuple[str, ...] = ()


@frozen
class Failure:
    kind: Literal["transient", "permanent", "overflow", "tool_pairing", "reasoning", "cache_field"]
    reason: Reason
    detail: str
    """For the caller only: a provider's message may quote the prompt, so it is never logged or stored."""
    retry_after: float | None = None
    """The provider's hint, in seconds."""
    field: str | None = None
    """The cache field that the endpoint does not support."""
    rejected: bool = False
    """The request was turned away before the model saw it, so it costs nothing."""


@frozen
class Reply:
    """All that was received, even if the stream then failed or was cut."""

    parts: tuple[Part, ...] = ()
    stop_reason: StopReason | None = None
    response_id: str | None = None
    raw_usage: JsonObject | None = None
    usage: Usage | None = None
    diagnosis: Diagnosis | None = None
    failure: Failure | None = None
