"""A task in words, so that every editor shows the same. All strings are plain text."""

from typing import Literal

from .base import Model, Open

Severity = Literal["ok", "info", "warning"]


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
