"""A report as one HTML page. It has no script and loads nothing, and its charts are styled boxes."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from html import escape
from importlib.resources import files

from promptfreeze.cli.output import safe_line
from promptfreeze.core.cache import report_text as tables
from promptfreeze.core.cache.attempt_text import remedy_line
from promptfreeze.core.report_view import cost_parts
from promptfreeze.core.wording import dollars
from promptfreeze_protocol.models.reports import Report, ReportRow

_MOST_COLUMNS = 92
_DAY_LABELS = 5
_COST_LEGEND = (("plain", "Needed"), ("lost", "Avoidable"))
_POLICY_LEGEND = (("lost", "Expiries"), ("pings", "Pings"), ("long", "Longer writes"))
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    "<title>promptfreeze cost report</title>"
)


class _Markup(str):
    """Text that is already escaped. Any other string is escaped on its way into a tag."""


def render_page(report: Report) -> str:
    style = (files(__package__) / "report_page.css").read_text(encoding="utf-8")
    parts = [_header(report)]
    if report.attempts:
        parts += [
            _figures(report),
            _measured(report),
            _fixes(report),
            _section("Cost by day", _COST_LEGEND, _day_chart(report.by_day), _folded_days(report.by_day)),
            _section("By cause", _COST_LEGEND, _sum_table("Cause", report.by_cause)),
            _policies(report),
            *(
                _section(f"By {name.lower()}", (), _sum_table(name, rows))
                for name, rows in tables.breakdowns(report).items()
            ),
            _section("By route", (), _sum_table("Route", report.by_route)),
            _section("By task", (), _sum_table("Task", report.by_task)),
            _tag("footer", *(_tag("p", remark) for remark in tables.remarks(report, report.by_task))),
        ]
    return f"{_HEAD}<style>{style}</style>{_tag('main', *parts)}</html>\n"


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    listed = "".join(f' {key.strip("_").replace("_", "-")}="{_text(v)}"' for key, v in attributes.items())
    return _Markup(f"<{name}{listed}>{''.join(map(_text, children))}</{name}>")


def _text(text: str) -> str:
    return text if isinstance(text, _Markup) else escape(safe_line(text))


def _prose(text: str) -> list[str]:
    """A command stands between backticks."""
    return [_tag("kbd", part) if at % 2 else part for at, part in enumerate(re.split("`([^`]+)`", text))]


def _header(report: Report) -> _Markup:
    days = report.by_day
    period = f" · {days[0].key} to {days[-1].key}" if days else ""
    made = datetime.fromtimestamp(report.made_at).strftime("%Y-%m-%d %H:%M")
    parts = [
        _tag("p", f"promptfreeze{period} · made {made}", class_="quiet"),
        _tag("h1", *_prose(report.headline)),
    ]
    for action in tables.leading_actions(report):
        parts.append(
            _tag("div", _tag("p", *_prose(action.summary)), _tag("code", action.command), class_="advice")
        )
    if not report.attempts:
        parts += (_tag("p", note) for note in report.notes)
    return _tag("header", *parts)


def _figures(report: Report) -> _Markup:
    pairs = zip(tables.SUM_HEADINGS, tables.sum_cells(report), strict=True)
    return _tag("dl", *(_tag("div", _tag("dt", name), _tag("dd", value)) for name, value in pairs))


def _measured(report: Report) -> _Markup:
    items = [_tag("p", *_prose(tables.measured_line(each))) for each in report.measured]
    return _section(tables.MEASURED_TITLE, (), *items) if items else _Markup()


def _fixes(report: Report) -> _Markup:
    items = [
        _tag("p", fix.summary, " ", _tag("span", *_prose(remedy_line(fix.remedy)), class_="quiet"))
        for fix in tables.further_fixes(report)
    ]
    return _section("Causes and remedies", (), *items) if items else _Markup()


def _section(title: str, legend: Iterable[tuple[str, str]], *content: _Markup) -> _Markup:
    keys = (_tag("span", _tag("i", class_=kind), name) for kind, name in legend)
    heading = _tag("div", _tag("h2", title), _tag("p", *keys, class_="legend"), class_="heading")
    return _tag("section", heading, *content)


def _stack(parts: Iterable[tuple[str, float]], full: float, dimension: str) -> list[_Markup]:
    return [
        _tag("i", class_=kind, style=f"{dimension}:{size / full:.2%}") for kind, size in parts if size > 0
    ]


def _day_chart(rows: Sequence[ReportRow]) -> _Markup:
    """In a long record, each column holds several days."""
    first, last = (date.fromisoformat(row.key) for row in (rows[0], rows[-1]))
    width = (last - first).days // _MOST_COLUMNS + 1
    costs = [[0.0, 0.0] for _ in range((last - first).days // width + 1)]
    for row in rows:
        column = costs[(date.fromisoformat(row.key) - first).days // width]
        column[0] += row.cost or 0
        column[1] += row.avoidable or 0
    if not (highest := max(cost for cost, _ in costs)):
        return _tag("p", "No request has a known price above zero.", class_="quiet")
    top, label_every = _round_up(highest), math.ceil(len(costs) / _DAY_LABELS)
    columns = []
    for index, (cost, avoidable) in enumerate(costs):
        day = first + timedelta(days=index * width)
        name = f"{day:%b %Y}" if (last - first).days > 365 else f"{day:%b} {day.day}"
        label = [_tag("span", name)] if index % label_every == 0 else []
        span = f"{width} days from {day}" if width > 1 else str(day)
        hint = f"{span}: {dollars(cost)}, of which {dollars(avoidable)} avoidable"
        parts = cost_parts(ReportRow(key=span, cost=cost, avoidable=avoidable))
        columns.append(_tag("div", *_stack(parts, top, "height"), *label, title=hint))
    caption = _tag("p", f"Each column is {width} days.", class_="quiet") if width > 1 else ""
    return _tag("div", _chart(columns, top), caption)


def _chart(columns: Sequence[_Markup], top: float) -> _Markup:
    return _tag(
        "div",
        _tag("div", *(_tag("span", dollars(top * share)) for share in (1, 0.5, 0)), class_="axis"),
        _tag("div", *columns, class_="columns"),
        class_="chart",
        role="img",
        aria_label="Cost by day. The table below has the figures.",
    )


def _round_up(amount: float) -> float:
    unit = math.pow(10, math.floor(math.log10(amount)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * unit >= amount)


def _folded_days(rows: Sequence[ReportRow]) -> _Markup:
    return _tag("details", _tag("summary", "Figures for each day"), _sum_table("Day", rows))


def _sum_table(heading: str, rows: Sequence[ReportRow]) -> _Markup:
    return _bar_table(
        (heading, *tables.SUM_HEADINGS),
        [(row.key, row.detail, cost_parts(row), tables.sum_cells(row)) for row in rows],
    )


def _policies(report: Report) -> _Markup:
    if not report.policies:
        return _Markup()
    rows = [
        (
            tables.policy_name(replay),
            None,
            [("lost", replay.expiry_cost), ("pings", replay.ping_cost), ("long", replay.long_ttl_cost)],
            tables.policy_cells(replay),
        )
        for replay in report.policies
    ]
    return _section(
        tables.POLICY_TITLE, _POLICY_LEGEND, _bar_table(("Policy", *tables.POLICY_HEADINGS), rows)
    )


def _bar_table(
    headings: Sequence[str],
    rows: Sequence[tuple[str, str | None, Sequence[tuple[str, float]], Sequence[str]]],
) -> _Markup:
    """Each row is a name, a detail, the parts of its bar, and its figures."""
    longest = max(sum(size for _, size in parts) for _, _, parts, _ in rows)
    lines = [
        _tag(
            "tr",
            _tag("th", title, _tag("small", detail or ""), scope="row"),
            _tag("td", _tag("div", *_stack(parts, longest, "width")), class_="bar"),
            *(_tag("td", cell, data_label=name) for name, cell in zip(headings[1:], cells, strict=True)),
        )
        for title, detail, parts, cells in rows
    ]
    first, *others = (_tag("th", heading, scope="col") for heading in headings)
    head = _tag("thead", _tag("tr", first, _tag("td", class_="bar"), *others))
    return _tag("div", _tag("table", head, _tag("tbody", *lines)), class_="scroll")
