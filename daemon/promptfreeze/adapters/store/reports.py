"""The queries behind a report. They run in a worker thread, on a connection of their own."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from attrs import frozen

from promptfreeze.core.cache.causes import DELIBERATE
from promptfreeze.core.cache.fixes import Losses
from promptfreeze.core.cache.keep_warm import DAY_SECONDS, Turn
from promptfreeze.core.cache.report import Cell
from promptfreeze.core.cache.totals import Totals
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.reports import ReportParams, Unlogged
from promptfreeze_protocol.models.usage import Attempt

from . import records
from .attempts import IS_TURN, TURN_COLUMNS
from .database import Database

# Only damage gives a later time, and no calendar has a name for its day.
_LAST_DATE = 2e11
_CELLS = """
    SELECT (quarter * 900 + :offset) / 86400 AS day, task_id, route_id, reason, agent, sum(attempts),
        sum(unpriced), total(prompt_tokens), total(read_tokens),
        total(lost_tokens) FILTER (WHERE NOT {deliberate}), total(cost),
        total(lost_cost) FILTER (WHERE NOT {deliberate}), total(lost_cost) FILTER (WHERE {deliberate}),
        total(saved)
    FROM sums WHERE {selected} GROUP BY task_id, day, route_id, reason, agent
"""
# Old versions start their total again when a session is resumed, so one below ours says nothing.
_UNLOGGED = """
    SELECT count(*), total(max(0, stated - logged)), total(stated) FROM (
        SELECT stated_costs.cost AS stated, total(sums.cost) AS logged FROM stated_costs
        JOIN tasks ON stated_costs.task_id IN (tasks.id, tasks.parent_id) JOIN sums ON sums.task_id = tasks.id
        WHERE reason != 'ping' AND (:workspace IS NULL OR workspace = :workspace)
        GROUP BY stated_costs.task_id HAVING NOT sum(unpriced) AND min(quarter) * 900 >= :since
    ) WHERE stated >= 0.999 * logged
"""
# With one max(), SQLite takes the plain columns from the row that has it.
_LOSSES = """
    SELECT source, route_id, count(*), sum(lost_tokens), sum(lost_cost), max(coalesce(lost_cost, 0)), task_id,
        cause, record
    FROM attempts WHERE lost_tokens > 0 AND purpose != 'ping' AND {selected} GROUP BY cause, source, route_id
"""
_IS_DELIBERATE = f"coalesce(cause IN ({', '.join(map(repr, DELIBERATE))}), 0)"
_SELECTED = """
    started_at BETWEEN :since AND :until
    AND (:workspace IS NULL OR task_id IN (SELECT id FROM tasks WHERE workspace = :workspace))
"""
# All of such a task's turns are replayed. One that was left out would look like a longer pause.
_HAD_A_CHOICE = "task_id IN (SELECT task_id FROM attempts WHERE can_ping OR can_choose_ttl)"


@frozen
class Recorded:
    cells: list[Cell]
    losses: list[Losses]
    routes: dict[int, Route]
    turns: dict[tuple[int, bool], list[Turn]]
    """By route, and by whether their TTL was ours to choose."""
    unlogged: Unlogged | None


def read_recorded(db: Database, params: ReportParams, now: float) -> Recorded:
    offset = params.utc_offset_minutes * 60
    today = (now + offset) // DAY_SECONDS
    since = (today + 1 - params.days) * DAY_SECONDS - offset if params.days else 0
    values = {"offset": offset, "since": since, "until": _LAST_DATE, "workspace": params.workspace}
    with db.reader() as reader:
        reader.execute("BEGIN")
        cells = reader.execute(
            _CELLS.format(
                selected=_SELECTED.replace("started_at", "quarter * 900"), deliberate=_IS_DELIBERATE
            ),
            values,
        ).fetchall()
        folders = dict(reader.execute("SELECT id, CAST(workspace AS BLOB) FROM tasks"))
        sessions, unlogged, stated = reader.execute(_UNLOGGED, values).fetchone()
        losses = reader.execute(_LOSSES.format(selected=_SELECTED), values).fetchall()
        routes = reader.execute("SELECT id, record FROM attempt_routes").fetchall()
        rows = reader.execute(
            f"SELECT route_id, can_choose_ttl, {TURN_COLUMNS} FROM attempts WHERE {IS_TURN} "
            f"AND route_id IS NOT NULL AND {_HAD_A_CHOICE} AND {_SELECTED} ORDER BY ordered_at, seq",
            values,
        ).fetchall()
    turns: dict[tuple[int, bool], list[Turn]] = defaultdict(list)
    readable = dict(records.readable(lambda row: (row[0], records.load(row[1], Route)), routes))
    for row in rows:
        if row[0] in readable:
            turns[row[:2]].append(row[2:])
    return Recorded(
        [
            Cell._make((*row[:5], folders.get(row[1], b"unknown").decode(errors="replace"), *row[5:]))
            for row in cells
        ],
        records.readable(_losses, losses),
        readable,
        turns,
        Unlogged(sessions=sessions, cost=unlogged, share=unlogged / stated) if stated else None,
    )


def _losses(row: tuple[Any, ...]) -> Losses:
    *sums, kind, record = row
    return Losses._make([*sums, records.load(record, Attempt).explanation.cause or Cause(kind=kind)])


def describe_tasks(db: Database, task_ids: list[str]) -> tuple[dict[str, str], bool]:
    """Each task's folder name, and whether one of them ran on a subscription."""
    rows = db.query(
        "SELECT id, CAST(workspace AS BLOB), accounts.record FROM tasks JOIN accounts ON task_id = id "
        f"WHERE id IN ({', '.join('?' * len(task_ids))})",
        *task_ids,
    )
    folders = {task_id: Path(workspace.decode(errors="replace")).name for task_id, workspace, _ in rows}
    accounts = records.readable(lambda row: records.load(row[2], Totals), rows)
    return folders, any(account.subscription for account in accounts)
