"""A task in words, so that every editor shows the same. All strings are plain text."""

from typing import Literal

from .base import Model, Open

Severity = Literal["ok", "info", "warning"]
RowKey = Literal[
    "prompt",
    "frozen",
    "change",
    "cache",
    "expiry",
    "cost",
    "lastMiss",
    "keepWarm",
    "next",
    "notice",
    "problem",
]


class RefreshButton(Model):
    label: str
    warning: bool
    """Show the warning icon."""
    summaries: list[str] = []
    """At most four."""
    more: str | None = None
    """Such as "2 more"."""
    confirmation: str
    """What to ask before refreshing."""


class Banner(Model):
    severity: Open[Severity]
    title: str
    detail: str | None = None
    remedy: str | None = None
    more: str | None = None
    """The command that tells more, for a client that cannot show the task's timeline."""


class RowLink(Model):
    name: str
    uri: str | None = None
    """Absent if there is no file to open."""


class Row(Model):
    key: Open[RowKey]
    """For a client that draws some rows in a way of its own. Print any other as it is."""
    label: str
    """Empty where the row continues the one before."""
    text: str
    severity: Open[Severity] = "info"
    links: list[RowLink] = []
    """What follows the text, as a list. A long one ends with a count of the rest."""
    uri: str | None = None
    """The file that the row is about."""
    until: float | None = None
    """A countdown: follow the text with the time that is left until then."""


class TaskView(Model):
    title: str
    subtitle: str
    status: str
    """A few words, for a status bar or a list."""
    severity: Open[Severity]
    button: RefreshButton
    """Clickable only if the task's `actions` have `refresh`."""
    banner: Banner
    cost: str | None = None
    last_miss: str | None = None
    keep_warm: str | None = None
    notices: list[str] = []
    """Such as an unverified route, and how to probe it."""
    rows: list[Row] = []
    """All of the task's state as labelled rows, in the order in which to print them."""
