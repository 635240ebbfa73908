"""Attempts, their footprints and each task's account, in the database."""

from typing import NamedTuple

from promptfreeze.core.cache.cache_entry import CacheEntry
from promptfreeze.core.cache.keep_warm import Turn
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.cache.totals import Totals
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.usage import Attempt

from . import records
from .database import Database

IS_TURN = "purpose = 'turn' AND cached_tokens IS NOT NULL"
TURN_COLUMNS = (
    "coalesce(thread_id, task_id), started_at, cached_tokens, repeated_tokens, at_risk_tokens, source_age, "
    "in_fork, can_ping"
)
_EMPTY_ACCOUNT = Totals()


class StoredTurn(NamedTuple):
    attempt_id: str
    thread_id: str | None
    footprint: CacheEntry


class AttemptStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._accounts: dict[str, Totals] = {}
        self._route_ids: dict[Route, int] = {}
        db.on_rollback(self._accounts.clear)
        db.on_rollback(self._route_ids.clear)

    def add(
        self,
        attempt: Attempt,
        sending: SentRequest,
        footprint: CacheEntry | None,
        *,
        saved: float,
        repeated_tokens: int,
        source_age: float | None,
    ) -> None:
        usage, why = attempt.usage, attempt.explanation
        read_though_expired = (usage.read_tokens or 0) if usage and why.warmth == "expired" else 0
        self._db.insert(
            "attempts",
            id=attempt.id,
            task_id=attempt.task_id,
            thread_id=attempt.thread_id,
            route_id=self._route_id(sending.route) if sending.route else None,
            started_at=attempt.started_at,
            purpose=attempt.purpose,
            reason=why.reason,
            prompt_tokens=usage.prompt_tokens if usage else None,
            read_tokens=usage.read_tokens if usage else None,
            cost=attempt.cost,
            lost_tokens=why.lost_tokens,
            lost_cost=why.lost_cost,
            saved=saved,
            cached_tokens=footprint.tokens if footprint else None,
            repeated_tokens=repeated_tokens,
            at_risk_tokens=0 if why.warmth == "cold" else max(0, repeated_tokens - read_though_expired),
            source_age=source_age,
            in_fork=bool(footprint and footprint.in_fork),
            can_ping=sending.shape is not None and not sending.sent_by_host,
            can_choose_ttl=sending.shape is not None and sending.request_id is not None,
            footprint=records.dump(footprint) if footprint else None,
            record=records.dump(attempt),
        )

    def latest(self, task_id: str, thread_id: str | None, limit: int) -> list[Attempt]:
        rows = self._db.query(
            "SELECT record FROM attempts WHERE seq IN (SELECT seq FROM attempts WHERE task_id = ? "
            "AND (thread_id IS ? OR ?) ORDER BY seq DESC LIMIT ?) ORDER BY seq",
            task_id,
            thread_id,
            thread_id is None,
            limit,
        )
        return [records.load(record, Attempt) for (record,) in rows]

    def turn(self, attempt_id: str) -> StoredTurn | None:
        return next(iter(self._turns("id = ?", attempt_id)), None)

    def last_turn(self, task_id: str, thread_id: str | None) -> StoredTurn | None:
        found = self._turns("task_id = ? AND thread_id IS ? ORDER BY seq DESC LIMIT 1", task_id, thread_id)
        return next(iter(found), None)

    def last_turns(self, task_id: str) -> list[StoredTurn]:
        """One for each of the task's threads."""
        threads = self._db.query("SELECT DISTINCT thread_id FROM attempts WHERE task_id = ?", task_id)
        return [turn for (thread_id,) in threads if (turn := self.last_turn(task_id, thread_id))]

    def recent_turns(self, limit: int) -> list[Turn]:
        """Of all tasks, oldest first."""
        sql = f"SELECT {TURN_COLUMNS} FROM attempts WHERE {IS_TURN} ORDER BY seq DESC LIMIT ?"
        return self._db.query(sql, limit)[::-1]

    def replace_footprint(self, attempt_id: str, footprint: CacheEntry) -> None:
        self._db.write("UPDATE attempts SET footprint = ? WHERE id = ?", records.dump(footprint), attempt_id)

    def account(self, task_id: str) -> Totals:
        if task_id not in self._accounts:
            rows = self._db.query("SELECT record FROM accounts WHERE task_id = ?", task_id)
            self._accounts[task_id] = records.load(rows[0][0], Totals) if rows else _EMPTY_ACCOUNT
        return self._accounts[task_id]

    def save_account(self, task_id: str, account: Totals) -> None:
        self._db.put("accounts", task_id=task_id, record=records.dump(account))
        self._accounts[task_id] = account

    def family(self, task_id: str) -> list[str]:
        """The task and all below it."""
        rows = self._db.query(
            "WITH RECURSIVE family (id) AS (VALUES (?) UNION SELECT tasks.id FROM family "
            "JOIN tasks ON tasks.parent_id = family.id) SELECT id FROM family",
            task_id,
        )
        return [member for (member,) in rows]

    def forget(self, task_id: str) -> None:
        self._accounts.pop(task_id, None)

    def _turns(self, condition: str, *values: object) -> list[StoredTurn]:
        sql = f"SELECT id, thread_id, footprint FROM attempts WHERE {IS_TURN} AND {condition}"
        return [
            StoredTurn(attempt_id, thread_id, records.load(footprint, CacheEntry))
            for attempt_id, thread_id, footprint in self._db.query(sql, *values)
        ]

    def _route_id(self, route: Route) -> int:
        """Found by value, since the same route has other bytes once its class has gained a field."""
        if not self._route_ids:
            rows = self._db.query("SELECT id, record FROM attempt_routes")
            self._route_ids.update(records.readable(lambda row: (records.load(row[1], Route), row[0]), rows))
        if route not in self._route_ids:
            self._db.insert("attempt_routes", record=records.dump(route))
            [(self._route_ids[route],)] = self._db.query("SELECT last_insert_rowid()")
        return self._route_ids[route]
