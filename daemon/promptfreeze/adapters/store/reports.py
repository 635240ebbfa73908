"""The queries behind a report. They run in a worker thread, on a connection of their own."""

import sqlite3
from typing import Any

from attrs import frozen

from promptfreeze.core.cache.causes import DELIBERATE
from promptfreeze.core.cache.fixes import Losses
from promptfreeze.core.cache.keep_warm import DAY_SECONDS
from promptfreeze.core.cache.report import Cell
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.reports import ReportParams, Unlogged, UtcOffset
from promptfreeze_protocol.models.usage import Attempt

from . import records
from .database import Database
from .past_turns import SUBSCRIBED_TASKS

# Only damage gives a later time, and no calendar has a name for its day.
_LAST_DATE = 2e11
_CELLS = """
    SELECT (quarter * 900 + {offset}) / 86400 AS day, task_id, route_id, reason, agent, sum(attempts),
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
_IMPORTED = """
    SELECT count(*) FROM tasks WHERE parent_id IS NULL AND id IN (SELECT task_id FROM sums WHERE {selected})
    AND (SELECT source FROM attempts WHERE task_id = tasks.id LIMIT 1) = 'transcript'
"""
# With one max(), SQLite takes the plain columns from the row that has it.
_LOSSES = """
    SELECT source, route_id, count(*), sum(lost_tokens), sum(lost_cost), max(coalesce(lost_cost, 0)), task_id,
        task_id IN ({subscribed}) AS subscription,
        instr(record, CAST('"freezing":"mends"' AS BLOB)) > 0 AS freezing_mends, cause, record
    FROM attempts WHERE lost_tokens > 0 AND purpose != 'ping' AND {selected}
    GROUP BY cause, source, route_id, subscription, freezing_mends
"""
_FROZEN = "SELECT sum(saved_by_freezing) FROM attempts WHERE saved_by_freezing IS NOT NULL AND {selected}"
_IS_DELIBERATE = f"coalesce(cause IN ({', '.join(map(repr, DELIBERATE))}), 0)"
_SELECTED = """
    started_at BETWEEN :since AND :until
    AND (:workspace IS NULL OR task_id IN (SELECT id FROM tasks WHERE workspace = :workspace))
"""


@frozen
class Recorded:
    cells: list[Cell]
    losses: list[Losses]
    routes: dict[int, Route]
    subscribed_tasks: set[str]
    saved_by_freezing: float | None
    unlogged: Unlogged | None
    imported_sessions: int


def period_start(params: ReportParams, now: float) -> float:
    if not params.days:
        return 0
    today = (now + params.utc_offset_minutes * 60) // DAY_SECONDS
    midnight = (today + 1 - params.days) * DAY_SECONDS
    then = (each.minutes for each in _oldest_first(params) if midnight - each.minutes * 60 < each.until)
    return midnight - next(then, params.utc_offset_minutes) * 60


def read_recorded(db: Database, params: ReportParams, now: float) -> Recorded:
    values = {"since": period_start(params, now), "until": _LAST_DATE, "workspace": params.workspace}
    earlier = "".join(
        f"WHEN quarter * 900 < {o.until:d} THEN {o.minutes * 60:d} " for o in _oldest_first(params)
    )
    offset = f"CASE {earlier}WHEN true THEN {params.utc_offset_minutes * 60:d} END"
    selected_sums = _SELECTED.replace("started_at", "quarter * 900")
    with db.reader() as reader:
        reader.execute("BEGIN")
        [(imported,)] = reader.execute(_IMPORTED.format(selected=selected_sums), values)
        cells = reader.execute(
            _CELLS.format(
                selected=selected_sums,
                deliberate=_IS_DELIBERATE,
                offset=offset,
            ),
            values,
        ).fetchall()
        folders = dict(reader.execute("SELECT id, CAST(workspace AS BLOB) FROM tasks"))
        sessions, unlogged, stated = reader.execute(_UNLOGGED, values).fetchone()
        losses = reader.execute(
            _LOSSES.format(selected=_SELECTED, subscribed=SUBSCRIBED_TASKS), values
        ).fetchall()
        routes = read_routes(reader)
        [(saved_by_freezing,)] = reader.execute(_FROZEN.format(selected=_SELECTED), values)
        subscribed = {task_id for (task_id,) in reader.execute(SUBSCRIBED_TASKS)}
    return Recorded(
        [
            Cell._make((*row[:5], folders.get(row[1], b"unknown").decode(errors="replace"), *row[5:]))
            for row in cells
        ],
        records.readable(_losses, losses),
        routes,
        subscribed,
        saved_by_freezing,
        Unlogged(sessions=sessions, cost=unlogged, share=unlogged / stated) if stated else None,
        imported,
    )


def read_routes(reader: sqlite3.Connection) -> dict[int, Route]:
    rows = reader.execute("SELECT id, record FROM attempt_routes").fetchall()
    return dict(records.readable(lambda row: (row[0], records.load(row[1], Route)), rows))


def _oldest_first(params: ReportParams) -> list[UtcOffset]:
    return sorted(params.earlier_offsets, key=lambda each: each.until)


def _losses(row: tuple[Any, ...]) -> Losses:
    *sums, _, kind, record = row
    why = records.load(record, Attempt).explanation
    return Losses._make([*sums, why.cause or Cause(kind=kind), why.freezing])


def has_requests(db: Database, workspace: str | None) -> bool:
    sql = "SELECT 1 FROM tasks JOIN sums ON task_id = id WHERE ?1 IS NULL OR workspace = ?1 LIMIT 1"
    return bool(db.query(sql, workspace))
