"""Sums of the attempts, kept up by triggers, so that a report need not read every request."""

import sqlite3

from . import run_script

# Every time zone's day begins at a quarter of an hour.
_KEY = {
    "task_id": "{row}.task_id",
    "quarter": "CAST({row}.started_at / 900 AS INTEGER)",
    "route_id": "coalesce({row}.route_id, 0)",
    "agent": "coalesce({row}.agent, '')",
    "reason": "iif({row}.purpose = 'ping', 'ping', {row}.reason)",
    "cause": "coalesce({row}.cause, '')",
}
_SUMS = {
    "attempts": "1",
    "unpriced": "{row}.unpriced",
    "prompt_tokens": "iif({row}.read_tokens IS NULL, 0, {row}.prompt_tokens)",
    **{
        name: f"coalesce({{row}}.{name}, 0)"
        for name in ("read_tokens", "lost_tokens", "cost", "lost_cost", "saved")
    },
}
_COLUMNS, _VALUES = ", ".join([*_KEY, *_SUMS]), ", ".join([*_KEY.values(), *_SUMS.values()])
_ADDING = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMS)
_ITS_ROW = f"({', '.join(_KEY)}) = ({', '.join(_KEY.values())})"
_ADD = f"INSERT INTO sums ({_COLUMNS}) VALUES ({_VALUES}) {_ADDING};".format(row="NEW")
_TAKE_OUT = f"""
    UPDATE sums SET {", ".join(f"{name} = max(0, {name} - {value})" for name, value in _SUMS.items())}
    WHERE {_ITS_ROW};
    DELETE FROM sums WHERE {_ITS_ROW} AND attempts = 0;
""".format(row="OLD")
_SCRIPT = f"""
CREATE TABLE sums ({_COLUMNS}, PRIMARY KEY ({", ".join(_KEY)})) WITHOUT ROWID;
INSERT INTO sums ({_COLUMNS}) SELECT {_VALUES.format(row="attempts")} FROM attempts WHERE true {_ADDING};
CREATE TRIGGER sum_new AFTER INSERT ON attempts BEGIN {_ADD} END;
CREATE TRIGGER sum_deleted AFTER DELETE ON attempts BEGIN {_TAKE_OUT} END;
CREATE TRIGGER sum_changed AFTER UPDATE OF task_id, started_at, route_id, agent, purpose, reason, cause,
    unpriced, prompt_tokens, read_tokens, lost_tokens, cost, lost_cost, saved ON attempts
    BEGIN {_TAKE_OUT} {_ADD} END;
"""


def migrate(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCRIPT)
