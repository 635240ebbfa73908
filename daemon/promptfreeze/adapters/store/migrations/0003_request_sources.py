"""Each request says where it came from, what could have been done about it, and if its cost is whole."""

import sqlite3
from typing import Any

import orjson

from . import edit_records, run_script

_COLUMNS = """
ALTER TABLE attempts ADD COLUMN source TEXT NOT NULL DEFAULT '';
ALTER TABLE attempts ADD COLUMN agent TEXT;
-- Of the provider's id for the response. Version 1 did not keep it.
ALTER TABLE attempts ADD COLUMN response_hash TEXT;
-- `started_at`, except that one which the daemon timed follows its task's others, whatever the clock did.
ALTER TABLE attempts ADD COLUMN ordered_at REAL NOT NULL DEFAULT 0;
-- `cost` is then only the part that is known.
ALTER TABLE attempts ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;

UPDATE attempts SET unpriced = cost IS NULL, ordered_at = started_at, source = CASE
    WHEN task_id IN (SELECT task_id FROM conversations) THEN 'gateway'
    WHEN can_ping THEN 'generate'
    WHEN can_choose_ttl THEN 'host'
    ELSE 'reported' END;
UPDATE attempts SET ordered_at = latest FROM (
    SELECT seq AS its_seq, max(started_at) OVER (PARTITION BY task_id ORDER BY seq) AS latest
    FROM attempts WHERE source != 'gateway'
) WHERE seq = its_seq AND latest != ordered_at;

-- Version 1 set `can_ping` without asking. It stays where a ping was sent, or nothing stood in its way.
UPDATE attempts SET can_ping = 0 WHERE can_ping
    AND task_id NOT IN (SELECT task_id FROM attempts WHERE purpose = 'ping')
    AND (source = 'gateway' OR task_id IN (SELECT id FROM tasks WHERE hinders_pings(CAST(record AS BLOB))));

DROP INDEX attempts_by_thread;
CREATE INDEX attempts_by_thread ON attempts (task_id, thread_id, ordered_at);
CREATE UNIQUE INDEX attempts_by_response ON attempts (response_hash) WHERE response_hash IS NOT NULL;
CREATE INDEX attempts_by_source ON attempts (source, started_at);
CREATE INDEX attempts_to_learn_from ON attempts (started_at) WHERE can_ping OR can_choose_ttl;
"""
# A request cost at least what its miss did. Version 1 counted the miss, and left the request out.
_LEFT_OUT = "SELECT task_id, max(ordered_at), total(lost_cost * unpriced) FROM attempts GROUP BY task_id"


def migrate(connection: sqlite3.Connection) -> None:
    connection.create_function("hinders_pings", 1, _hinders_pings)
    run_script(connection, _COLUMNS)
    for task_id, latest_at, left_out in connection.execute(_LEFT_OUT).fetchall():

        def complete(totals: Any, latest_at: float = latest_at, left_out: float = left_out) -> None:
            totals.update(latest_at=latest_at, total=totals["total"] + left_out)

        edit_records(connection, "accounts", complete, task_id=task_id)
    connection.execute("UPDATE attempts SET cost = lost_cost WHERE unpriced AND lost_cost > 0")


def _hinders_pings(task: bytes) -> bool:
    try:
        params = orjson.loads(task)["snapshot"]["params"]
        has_budget = params.get("thinking") not in (None, False, "adaptive", "disabled")
        return has_budget or params.get("toolChoice") not in (None, "auto", "none") or "extraBody" in params
    except (ValueError, TypeError, LookupError, AttributeError):
        return True
