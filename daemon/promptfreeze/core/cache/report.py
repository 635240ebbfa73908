"""Sums of attempts by day, task, route and cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any, NamedTuple

from promptfreeze_protocol.models.reports import PingSums, ReportRow, Sums


class Cell(NamedTuple):
    """The attempts that share a day, a task, a route and a cause."""

    day: int
    task_id: str
    route_id: int | None
    cause: str
    agent: str
    workspace: str
    attempts: int
    unpriced: int
    prompt_tokens: float
    read_tokens: float
    lost_tokens: float
    cost: float
    avoidable: float
    switches: float
    saved_by_pings: float


_FIRST_SUM = Cell._fields.index("attempts")


def sums(cells: Sequence[Cell]) -> Sums:
    attempts, unpriced, _, _, lost_tokens, cost, avoidable, switches, _ = _added(cells)
    _, _, prompt_tokens, read_tokens, *_ = _added([cell for cell in cells if cell.cause != "ping"])
    is_priced = cost > 0 or (attempts > 0 and not unpriced)
    return Sums(
        attempts=int(attempts),
        unpriced_attempts=int(unpriced),
        hit_rate=read_tokens / prompt_tokens if prompt_tokens else None,
        lost_tokens=int(lost_tokens),
        cost=cost if is_priced else None,
        avoidable=avoidable if is_priced else None,
        switches=switches or None,
    )


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Any]) -> dict[Any, list[Cell]]:
    """The groups that lost the most come first."""
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(sorted(groups.items(), key=lambda group: _weight(group[1]), reverse=True))


def row(key: str, cells: Sequence[Cell], detail: str | None = None) -> ReportRow:
    return ReportRow(key=key, detail=detail, **vars(sums(cells)))


def ping_sums(cells: Sequence[Cell]) -> PingSums | None:
    pings = [cell for cell in cells if cell.cause == "ping"]
    if not pings:
        return None
    spent = sum(cell.cost for cell in pings)
    saved = sum(cell.saved_by_pings for cell in cells) - spent
    return PingSums(pings=sum(cell.attempts for cell in pings), spent=spent, saved=saved)


def project_names(folders: Iterable[str]) -> dict[str, str]:
    """Each folder's name, with as many of its parents' as tell it from the others."""
    parts, names = {folder: PurePath(folder).parts for folder in folders}, {}
    for depth in count(1):
        endings = Counter(each[-depth:] for each in parts.values())
        for folder, each in list(parts.items()):
            if endings[each[-depth:]] == 1 or depth >= len(each):
                names[folder] = PurePath(*parts.pop(folder)[-depth:]).as_posix()
        if not parts:
            break
    return names


def _added(cells: Sequence[Cell]) -> list[float]:
    """From `attempts` on."""
    columns = list(zip(*cells, strict=True)) or [()] * len(Cell._fields)
    return list(map(sum, columns[_FIRST_SUM:]))


def _weight(cells: Sequence[Cell]) -> tuple[float, float, float]:
    _, _, _, _, lost_tokens, cost, avoidable, *_ = _added(cells)
    return avoidable, lost_tokens, cost
