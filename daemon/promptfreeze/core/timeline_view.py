"""A task's requests in words: the timeline that editors draw."""

from collections.abc import Callable, Sequence
from itertools import groupby

from attrs import frozen

from promptfreeze_protocol.models.pages import (
    Bar,
    BarPart,
    Chart,
    LegendKey,
    Page,
    PageEntry,
    PageSection,
    Shade,
    Table,
    TableRow,
)
from promptfreeze_protocol.models.usage import Attempt
from promptfreeze_protocol.models.view import RowLink, TaskView

from .cache.attempt_text import (
    HEADINGS,
    attempt_cells,
    is_waste,
    remarks,
    remedy_line,
    start_time,
    with_evidence,
)
from .wording import dollars, plural, tokens

_MOST_BARS = 120
_LEGEND = [
    LegendKey(shade="read", label="Read from the cache"),
    LegendKey(shade="plain", label="Not read"),
    LegendKey(shade="lost", label="Lost to a miss"),
]


@frozen
class Timeline:
    _attempts: Sequence[Attempt]
    """Oldest first."""
    _link: Callable[[str], RowLink]
    """From the name of a file behind a miss."""

    def page(self, view: TaskView) -> Page:
        attempts = self._attempts
        if not attempts:
            return Page(title=view.title, headline=view.cost or "No requests are recorded yet.")
        runs = [list(run) for _, run in groupby(attempts, _run_key)]
        rows = [TableRow(cells=attempt_cells(each)) for each in reversed(attempts)]
        notes = [f"These are the latest {len(attempts):,} requests."] if attempts[0].number != 1 else []
        return Page(
            title=view.title,
            headline=view.cost or plural(len(attempts), "request"),
            sections=[
                PageSection(title="Prompt tokens by request", chart=self._chart(runs)),
                PageSection(title="Newest first", entries=[self._entry(run) for run in reversed(runs)]),
                PageSection(
                    title="Each request", table=Table(headings=list(HEADINGS), rows=rows), folded=True
                ),
            ],
            notes=notes,
        )

    def _entry(self, run: list[Attempt]) -> PageEntry:
        first, last, why = run[0], run[-1], run[-1].explanation
        numbers = f"#{last.number}" if first is last else f"#{first.number} to #{last.number}"
        is_hit = why.reason == "hit"
        return PageEntry(
            id=first.id,
            label=" · ".join([numbers, start_time(first), *remarks(last)]),
            figure=_price(run),
            text=f"{plural(len(run), 'request')} hit the cache." if is_hit else with_evidence(why),
            severity="warning" if is_waste(why) else "ok" if is_hit else "info",
            remedy=remedy_line(why.remedy) if why.remedy else None,
            links=[link for link in map(self._link, why.sources) if link.uri],
        )

    def _chart(self, runs: list[list[Attempt]]) -> Chart:
        drawn = [(each, run[0].id) for run in runs for each in run][-_MOST_BARS:]
        top = max(each.usage.prompt_tokens if each.usage else 0 for each, _ in drawn)
        return Chart(
            legend=_LEGEND,
            bars=[_bar(each, entry, top) for each, entry in drawn],
            start=f"#{drawn[0][0].number}",
            end=f"#{drawn[-1][0].number}",
            top=tokens(top),
        )


def _run_key(attempt: Attempt) -> object:
    """Neighbours that lost nothing, for the same reason, are told of once."""
    why = attempt.explanation
    if why.lost_tokens:
        return attempt.id
    return why.reason == "hit" or why.summary, remarks(attempt)


def _price(run: list[Attempt]) -> str:
    costs = [each.cost for each in run if each.cost is not None]
    price = dollars(sum(costs)) + "+" * (len(costs) < len(run)) if costs else "cost unknown"
    why = run[-1].explanation
    if not why.lost_tokens:
        return price
    lost = tokens(why.lost_tokens) if why.lost_cost is None else dollars(why.lost_cost)
    return f"{price}, of which {lost} {'by choice' if why.deliberate else 'avoidable'}"


def _bar(attempt: Attempt, entry: str, top: int) -> Bar:
    usage = attempt.usage
    if not (usage and usage.prompt_tokens):
        return Bar(label=f"#{attempt.number}: no counts", parts=[], entry=entry)
    read = min(usage.read_tokens or 0, usage.prompt_tokens)
    lost = min(attempt.explanation.lost_tokens or 0, usage.prompt_tokens - read)
    sizes: dict[Shade, int] = {"read": read, "lost": lost, "plain": usage.prompt_tokens - read - lost}
    known = "an unknown part" if usage.read_tokens is None else f"{read / usage.prompt_tokens:.0%}"
    return Bar(
        label=f"#{attempt.number}: {tokens(usage.prompt_tokens)}, {known} read, {_price([attempt])}",
        parts=[BarPart(shade=shade, share=round(size / top, 4)) for shade, size in sizes.items() if size],
        entry=entry,
    )
