"""A timeline or a report in words and shares, so that an editor only draws it. All strings are plain text."""

from typing import Literal

from pydantic import Field

from .base import Id, Model, Open, Params
from .view import RowLink, Severity

Shade = Literal["read", "plain", "lost"]


class TimelineParams(Params):
    task_id: Id
    limit: int = Field(default=500, ge=1, le=10_000)
    """The latest this many requests."""


class BarPart(Model):
    shade: Open[Shade]
    share: float
    """Of the chart's full size, from 0 to 1."""


class Bar(Model):
    label: str
    """What the bar shows, with its figures."""
    parts: list[BarPart]
    entry: str | None = None
    """The `id` of the entry that tells of it."""


class LegendKey(Model):
    shade: Open[Shade]
    label: str


class Chart(Model):
    legend: list[LegendKey]
    bars: list[Bar]
    """Oldest first."""
    start: str
    """The label of the axis at the first bar, as `end` is at the last."""
    end: str
    top: str
    """What a bar of full size stands for."""


class PageEntry(Model):
    id: str | None = None
    label: str
    figure: str | None = None
    """Its price."""
    text: str
    severity: Open[Severity] = "info"
    remedy: str | None = None
    links: list[RowLink] = []
    task_id: str | None = None
    """The task whose timeline tells more."""


class TableRow(Model):
    cells: list[str]
    task_id: str | None = None


class Table(Model):
    headings: list[str]
    rows: list[TableRow]


class PageSection(Model):
    """Draw the chart, the entries and the table, in this order."""

    title: str
    chart: Chart | None = None
    entries: list[PageEntry] = []
    table: Table | None = None
    folded: bool = False
    """Detail, which may stay hidden until it is asked for."""


class Page(Model):
    title: str
    headline: str
    sections: list[PageSection] = []
    notes: list[str] = []
