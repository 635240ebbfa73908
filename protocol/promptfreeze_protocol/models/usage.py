"""What requests used and cost, and whether the cache worked."""

from typing import Literal

from .base import JsonObject, Model, Open
from .causes import Cause, FreezingProspect, Remedy

Purpose = Literal["turn", "compaction", "side"]
HealthStatus = Literal["disabled", "waiting", "warming", "healthy", "warning"]
WarningReason = Literal["near_context_low_hit_rate", "cache_not_improving", "repeated_loss"]
MissReason = Literal[
    "hit",
    "cold_start",
    "partly_warm",
    "expired",
    "route_drift",
    "below_minimum",
    "no_markers",
    "usage_unavailable",
    "rebuilt",
    "tools_changed",
    "params_changed",
    "system_changed",
    "history_changed",
    "provider_miss",
    "model_changed",
    "markers_misplaced",
    "unknown",
]
Eligibility = Literal["eligible", "below-minimum", "no-markers", "no-cache"]


StepKind = Literal["message", "compaction", "advisor", "fallback", "sum"]


class Counts(Model):
    prompt_tokens: int
    """Uncached, written and read together."""
    read_tokens: int | None = None
    written_tokens: int | None = None
    long_written_tokens: int | None = None
    """The part of `writtenTokens` that has the longer TTL."""
    output_tokens: int | None = None
    """Reasoning included."""


class UsageStep(Counts):
    """One run of a model within a request, or the `sum` of several where the provider does not list them."""

    kind: Open[StepKind]
    model: str | None = None
    billed: bool = True


class Usage(Counts):
    """One shape for every provider. An absent count is unknown, not zero."""

    reported_cost: float | None = None
    """What a reseller says that it charged."""
    web_searches: int | None = None
    """Those that the provider ran. Each has a fee."""
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    model: str | None = None
    """The model that answered, where the response says."""
    steps: list[UsageStep] | None = None
    """What is billed, where that is not just the counts above. Those then describe the prompt alone."""
    doubt: str | None = None
    """Why the provider's counts cannot be true. They are then not priced."""


class Diagnosis(Model):
    """A provider's own account of a miss."""

    code: str
    missed_tokens: int | None = None


class Explanation(Model):
    reason: Open[MissReason]
    summary: str
    """One sentence, ready to show."""
    eligibility: Open[Eligibility] | None = None
    warmth: Open[Literal["warm", "expired", "cold", "unknown"]] = "unknown"
    """Inferred from the clock and the TTL, before the provider answered."""
    evidence: Diagnosis | None = None
    position: int | None = None
    """The first message that differed from the previous request, from 0."""
    sources: list[str] = []
    """The files or servers behind the change, where known."""
    idle_seconds: float | None = None
    reusable_tokens: int | None = None
    lost_tokens: int | None = None
    lost_cost: float | None = None
    """The request's cost, less what it would have cost with the fault mended."""
    cause: Cause | None = None
    remedy: Remedy | None = None
    """Present where something was lost."""
    deliberate: bool | None = None
    """True for a switch of model or effort. Its `lostCost` is summed apart from the avoidable cost."""
    freezing: Open[FreezingProspect] | None = None
    """Present where `--freeze` removes this loss: alone, or together with the rollout `enabled`. With
    `needs_rollout`, it was in use already."""


class Attempt(Model):
    """One request sent to a provider."""

    id: str
    number: int | None = None
    """In a listing: its place among all of the task's attempts, from 1."""
    task_id: str
    thread_id: str | None = None
    request_id: str | None = None
    started_at: float
    purpose: Open[Purpose | Literal["ping"]]
    outcome: Open[Literal["completed", "stopped", "failed"]]
    route: str | None = None
    model: str | None = None
    usage: Usage | None = None
    raw_usage: JsonObject | None = None
    cost: float | None = None
    known_cost: float | None = None
    """Where `cost` is absent: the part that is known, such as the input of a stream that was stopped."""
    saved_by_freezing: float | None = None
    """Under `--freeze`: an estimate, which is below zero where it cost more."""
    first_token_ms: float | None = None
    explanation: Explanation


class LastMiss(Model):
    reason: Open[MissReason]
    summary: str
    at: float
    lost_tokens: int
    lost_cost: float | None = None
    remedy: Remedy | None = None


class Health(Model):
    status: Open[HealthStatus] = "waiting"
    warning_reason: Open[WarningReason] | None = None
    waiting_reason: Open[Literal["usage_unavailable"]] | None = None
    hit_rate: float | None = None
    """Of the latest counted request, from 0 to 1."""
    sample_count: int = 0
    recent_hit_rates: list[float] = []
    """Of the latest counted requests, oldest first."""
    last_miss: LastMiss | None = None
    warm_until: float | None = None


class Cost(Model):
    """A task's spending, with that of its child tasks. Of an unpriced attempt, the known part counts."""

    attempts: int = 0
    unpriced_attempts: int = 0
    total: float | None = None
    avoidable: float | None = None
    switches: float | None = None
    """What deliberate switches of model or effort cost. It is no part of `avoidable`."""
    saved_by_freezing: float | None = None
    """An estimate, which is below zero where it cost more."""
    markers_would_save: float | None = None
    """An estimate for the requests that had no cache markers, net of the writes. It may be negative."""
    api_equivalent: bool = False
    """The agent runs on a subscription: these are the dollars that the API would have charged."""


class KeepWarm(Model):
    """Present once the user has consented to pings."""

    paused: bool = False
    pings: int = 0
    spent: float = 0
    saved: float = 0
    """Net of the pings."""
