"""Where the money went."""

from typing import Literal

from pydantic import Field

from .base import JsonObject, Model, Open, Params
from .causes import Cause, Remedy


class UtcOffset(Params):
    until: int = Field(ge=0, le=2**40)
    """In seconds since 1970."""
    minutes: int = Field(ge=-1440, le=1440)


class ReportParams(Params):
    workspace: str | None = None
    days: int | None = Field(default=None, ge=1, le=36_500)
    """Only this many calendar days, today included."""
    utc_offset_minutes: int = Field(default=0, ge=-1440, le=1440)
    """Says where a day begins."""
    earlier_offsets: list[UtcOffset] = Field(default_factory=list, max_length=100)
    """The same for earlier times, such as before a change of summer time."""
    titles: bool = False
    """Name tasks by their titles. Off by default, because a title often repeats a user's first message."""
    text: Literal["all", "cause", "agent", "project", "model", "month", "day", "route", "task"] | None = None
    """Also give the report as lines of text: an overview, or one of its tables in full."""


class Sums(Model):
    """The dollar sums cover the priced attempts only, and are absent when there is none."""

    attempts: int = 0
    unpriced_attempts: int = 0
    hit_rate: float | None = None
    """Read over prompt tokens, of the attempts that reported both. Pings are left out."""
    lost_tokens: int = 0
    cost: float | None = None
    avoidable: float | None = None
    """What the misses added to the cost."""
    switches: float | None = None
    """What deliberate switches of model or effort added. It is no part of `avoidable` or `lostTokens`."""


class ReportRow(Sums):
    key: str
    """A date, a month, a task id, the name of an agent, a project, a model or a route, or an explanation's
    reason (`ping` for keep-warm's requests)."""
    detail: str | None = None


class Advice(Model):
    summary: str
    command: str
    saving: float
    """An estimate, over the reported period. For a setting, over at most the latest 30 days of it."""


class Action(Model):
    """One thing that would lower the bill."""

    id: str
    title: str
    summary: str
    command: str
    saving: float | None = None
    """An estimate, as in `Advice`. Absent where none can be promised."""
    after: list[str] = Field(default_factory=list)
    """The saving holds once these other actions have been taken."""
    settings: JsonObject = Field(default_factory=dict)
    """What `promptfreeze tune` would set. Empty where the user has to act."""


class Measured(Model):
    """What a setting that was in use cost, against the cache reads that really followed."""

    label: str
    summary: str
    spent: float
    saved: float
    """Net of `spent`. Below zero, the setting lost money."""
    command: str | None = None
    """Switches off a setting that lost money."""


class Fix(Model):
    """The misses that have one kind of cause, and what to do about them."""

    cause: Cause
    """Of the costliest."""
    task_id: str
    """Of the costliest."""
    summary: str
    remedy: Remedy
    attempts: int
    lost_tokens: int
    cost: float | None = None
    deliberate: bool = False
    mended: bool = False
    """The remedy has been applied since."""


class PolicyReplay(Model):
    """An estimate: the recorded pauses under one consent, within the configured caps."""

    label: str
    pings: bool
    long_ttl: bool
    consented: bool
    """This is the consent that the config gives now."""
    expiry_cost: float
    ping_cost: float
    long_ttl_cost: float
    saving: float
    """Against the short TTL with no pings."""


class PingSums(Model):
    pings: int
    spent: float
    saved: float
    """By the cache reads that followed them, and net of the pings."""


class Unlogged(Model):
    """What agents say that their sessions cost, above the requests that their transcripts hold."""

    sessions: int
    """Those that state a total."""
    cost: float
    share: float
    """Of those totals, from 0 to 1."""


class TextLine(Model):
    text: str
    style: Open[Literal["headline", "command", "quiet"]] | None = None


class Report(Sums):
    made_at: float
    headline: str
    advice: Advice | None = None
    """The one command that would remove most of the avoidable cost."""
    actions: list[Action] = Field(default_factory=list)
    """The most valuable first."""
    measured: list[Measured] = Field(default_factory=list)
    fixes: list[Fix] = Field(default_factory=list)
    """Costliest first."""
    notes: list[str]
    by_day: list[ReportRow]
    """Oldest first. The other lists put the highest avoidable cost first."""
    by_cause: list[ReportRow]
    by_route: list[ReportRow]
    by_agent: list[ReportRow] = Field(default_factory=list)
    by_project: list[ReportRow] = Field(default_factory=list)
    by_model: list[ReportRow] = Field(default_factory=list)
    by_month: list[ReportRow] = Field(default_factory=list)
    """Oldest first."""
    by_task: list[ReportRow]
    """At most 100."""
    tasks: int = 0
    policies: list[PolicyReplay]
    keep_warm: PingSums | None = None
    unlogged: Unlogged | None = None
    text: list[TextLine] | None = None
