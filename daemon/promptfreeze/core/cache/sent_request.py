"""One sent request in hashes and numbers: all that health, explanations and cost are made from."""

from collections.abc import Mapping
from typing import Literal

from attrs import field, frozen

from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.causes import Cause, Counterpart
from promptfreeze_protocol.models.observed import Freezing
from promptfreeze_protocol.models.requests import PrefixBreak
from promptfreeze_protocol.models.usage import Diagnosis, Eligibility, Purpose, Usage

Source = Literal["generate", "host", "reported", "gateway", "transcript"]
"""`host` sent a request that the daemon prepared. Of a `reported` one, the host gave only the usage."""


@frozen
class RequestShape:
    """What the daemon knows of a request that it compiled, or that a gateway saw."""

    tools_hash: str
    system_hash: str
    params_hash: str
    eligibility: Eligibility
    estimated_tokens: int
    kernel_tokens: int
    """The estimate up to the end of the tools and the system prompt."""
    long_ttl: bool = False
    has_images: bool = False
    previous_attempt_id: str | None = None
    """The thread's last request that reached the model. For a new fork, that of its source message."""
    history_differs_at: int | None = None
    """The first message in which this request fails to extend that one."""
    resumes_attempt_id: str | None = None
    """The longest earlier request that this one starts with, whole. Its cache entry may be readable."""
    forked: bool = False
    """The first request of a fork."""
    breaks: tuple[PrefixBreak, ...] = ()
    """The planned reasons for a difference."""
    sources: tuple[str, ...] = ()
    """The files or servers behind it."""
    rebuild_change: Cause | None = None
    """The tools or the line that the one rebuild since the previous request changed."""
    was_refreshed: bool = False
    """Its prompt was last rebuilt by a refresh, and not for a switch or after a compaction."""
    changes: tuple[Cause, ...] | None = None
    """Every way in which it differs from the previous request, in the prompt's order. None where only the
    hashes can tell."""
    obstacles: tuple[Cause, ...] = ()
    """What can keep even an unchanged prefix from being read. The usage shows whether it did."""
    against: Counterpart | None = None
    """Set where the previous request is another conversation's."""
    has_own_prompt: bool = False
    """A side request that repeats the history, but not the start that it is cached behind."""
    kept_share: float = 1.0
    """How much of the previous prompt this one repeats, in any place."""
    unchanged_share: float | None = None
    """How much of the previous prompt comes before the first message that differs."""
    marked_tokens: int | None = None
    """The estimate up to the last marker."""
    extra_tokens: int = 0
    """An estimate of what an earlier chat's start, or the previous answer, could have added to the read."""
    history_is_known: bool = True
    """False where only the tools, the system prompt and the settings were seen."""


@frozen
class SentRequest:
    attempt_id: str
    task_id: str
    started_at: float
    route: Route | None
    source: Source = field(kw_only=True)
    can_ping: bool = field(kw_only=True)
    """With consent, a keep-warm ping could have repeated it."""
    can_choose_ttl: bool = field(kw_only=True)
    """Its TTL was promptfreeze's to choose."""
    purpose: Purpose | Literal["ping"] = "turn"
    outcome: Literal["completed", "stopped", "failed"] = "completed"
    thread_id: str | None = None
    request_id: str | None = None
    shape: RequestShape | None = None
    """None where the host built the request, and only reported its usage."""
    usage: Usage | None = None
    raw_usage: JsonObject | None = None
    diagnosis: Diagnosis | None = None
    diagnosed: Cause | None = field(default=None, kw_only=True)
    """What `diagnosis` means. The ledger fills it in."""
    first_token_ms: float | None = None
    compact_at_tokens: int | None = None
    subscription: bool = False
    agent: str | None = None
    logged_provider: str | None = field(default=None, kw_only=True)
    """The agent's own name for it, in a transcript."""
    response_hash: str | None = None
    """The `short_hash` of the provider's id for the response."""
    rejected: bool = False
    """The provider turned it away, and so charged nothing."""
    snapshot_hash: str | None = None
    """The task's snapshot at that time. It names a rebuild where only the usage was reported."""
    settings: Mapping[str, str] | None = None
    """Those that cost a miss, such as `effort`, where the shape does not name them. None is unknown."""
    follows: str | None = None
    """Where there is no shape: the attempt that it continues, which for a fork is another task's."""
    hints: tuple[Cause, ...] = ()
    """What the source knows to have changed since the previous request. They only ever explain a miss.
    `own_prompt` says that it never meant to read the conversation's cache."""
    freezing: Freezing | None = None
    """What a gateway with `--freeze` did with it."""
    continues: bool = False
    """The provider keeps its history."""
    has_cache_fields: bool = False
    """Its agent sent some, so a gateway may add others on any route."""
