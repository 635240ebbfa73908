"""Sums of attempts by day, task, route and cause."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from promptfreeze_protocol.models.reports import PingSums, ReportRow, Sums


class Cell(NamedTuple):
    """The attempts that share a day, a task, a route and a cause."""

    day: int
    task_id: str
    route_id: int | None
    cause: str
    attempts: int
    unpriced: int
    prompt_tokens: float
    read_tokens: float
    lost_tokens: float
    cost: float
    avoidable: float
    switches: float
    saved_by_pings: float


def sums(cells: Sequence[Cell]) -> Sums:
    attempts, unpriced = sum(cell.attempts for cell in cells), sum(cell.unpriced for cell in cells)
    asked = [cell for cell in cells if cell.cause != "ping"]
    prompt_tokens = sum(cell.prompt_tokens for cell in asked)
    cost = sum(cell.cost for cell in cells)
    is_priced = cost > 0 or (attempts > 0 and not unpriced)
    return Sums(
        attempts=attempts,
        unpriced_attempts=unpriced,
        hit_rate=sum(cell.read_tokens for cell in asked) / prompt_tokens if prompt_tokens else None,
        lost_tokens=int(sum(cell.lost_tokens for cell in cells)),
        cost=cost if is_priced else None,
        avoidable=avoidable_cost(cells) if is_priced else None,
        switches=sum(cell.switches for cell in cells) or None,
    )


def avoidable_cost(cells: Iterable[Cell]) -> float:
    return sum(cell.avoidable for cell in cells)


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Any]) -> dict[Any, list[Cell]]:
    """The groups that lost the most come first."""
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(sorted(groups.items(), key=lambda group: _weight(group[1]), reverse=True))


def row(key: str, cells: Sequence[Cell], detail: str | None = None) -> ReportRow:
    return ReportRow(key=key, detail=detail, **dict(sums(cells)))


def ping_sums(cells: Sequence[Cell]) -> PingSums | None:
    pings = [cell for cell in cells if cell.cause == "ping"]
    if not pings:
        return None
    spent = sum(cell.cost for cell in pings)
    saved = sum(cell.saved_by_pings for cell in cells) - spent
    return PingSums(pings=sum(cell.attempts for cell in pings), spent=spent, saved=saved)


def _weight(cells: Sequence[Cell]) -> tuple[float, float, float]:
    return avoidable_cost(cells), sum(cell.lost_tokens for cell in cells), sum(cell.cost for cell in cells)
