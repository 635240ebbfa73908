"""Attempts, the cache entries that they left, and each task's totals, in the database."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import orjson
from attrs import Factory, define

from promptfreeze.core.cache.cache_entry import CacheEntry
from promptfreeze.core.cache.duplicates import Identity, Twin
from promptfreeze.core.cache.sent_request import SentRequest
from promptfreeze.core.cache.totals import Totals
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.usage import Attempt, Usage

from . import records
from .database import Database

IS_TURN = "purpose = 'turn' AND cached_tokens IS NOT NULL"
_LATEST_FIRST = "ORDER BY ordered_at DESC, seq DESC"
# How far a transcript's time for a request may be from a gateway's.
_SAME_TIME_SECONDS = 60
# A host may report no id. Its time for a request is then just before the gateway's, or the answer's end.
_REPORTED_AFTER_SECONDS = (-5, 3_600)
_REPORTED_TWIN = (
    "source = ?1 AND started_at BETWEEN ?2 AND ?3 AND prompt_tokens = ?4 AND coalesce(read_tokens, 0) = ?5 "
    "AND (response_hash IS NULL OR ?6 IS NULL) "
    "AND coalesce(json_extract(CAST(record AS TEXT), '$.usage.outputTokens') = ?7, true)"
)
_NO_TOTALS = Totals()


class StoredTurn(NamedTuple):
    attempt_id: str
    thread_id: str | None
    entry: CacheEntry


@define
class _Batch:
    unsaved_totals: set[str] = Factory(set)
    turns: dict[str, StoredTurn] = Factory(dict)


class AttemptStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._totals: dict[str, Totals] = {}
        self._route_ids: dict[Route, int] = {}
        self._last_route: tuple[Route, int] | None = None
        self._batch: _Batch | None = None
        db.on_rollback(self._totals.clear)
        db.on_rollback(self._route_ids.clear)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """For adding many attempts in one transaction: totals are written once, and no turn is read back."""
        self._batch = batch = _Batch()
        try:
            yield
        finally:
            self._batch = None
        for task_id in batch.unsaved_totals:
            self.save_totals(task_id, self._totals[task_id])

    def add(
        self,
        attempt: Attempt,
        request: SentRequest,
        entry: CacheEntry | None,
        *,
        ordered_at: float,
        saved: float,
        repeated_tokens: int,
        at_risk_tokens: int,
        source_age: float | None,
    ) -> None:
        usage, why = attempt.usage, attempt.explanation
        self._db.insert(
            "attempts",
            id=attempt.id,
            task_id=attempt.task_id,
            thread_id=attempt.thread_id,
            route_id=self._route_id(request.route) if request.route else None,
            started_at=attempt.started_at,
            ordered_at=ordered_at,
            source=request.source,
            agent=request.agent,
            response_hash=request.response_hash,
            purpose=attempt.purpose,
            reason=why.reason,
            cause=why.cause.kind if why.cause else None,
            prompt_tokens=usage.prompt_tokens if usage else None,
            read_tokens=usage.read_tokens if usage else None,
            cost=attempt.known_cost if attempt.cost is None else attempt.cost,
            unpriced=attempt.cost is None,
            lost_tokens=why.lost_tokens,
            lost_cost=why.lost_cost,
            saved=saved,
            saved_by_freezing=attempt.saved_by_freezing,
            cached_tokens=entry.tokens if entry else None,
            repeated_tokens=repeated_tokens,
            at_risk_tokens=at_risk_tokens,
            source_age=source_age,
            in_fork=bool(entry and entry.in_fork),
            can_ping=request.can_ping,
            can_choose_ttl=request.can_choose_ttl,
            footprint=records.dump(entry) if entry else None,
            record=records.dump(attempt),
        )
        if self._batch and entry and attempt.purpose == "turn":
            self._batch.turns[attempt.id] = StoredTurn(attempt.id, attempt.thread_id, entry)

    def get(self, attempt_id: str) -> Attempt:
        [(record,)] = self._db.query("SELECT record FROM attempts WHERE id = ?", attempt_id)
        return records.load(record, Attempt)

    def may_have_twins(self, requests: Sequence[Identity]) -> bool:
        """One look for a whole batch from a transcript, which is nearly always new."""
        ids = [each.attempt_id for each in requests]
        responses = [each.response_hash for each in requests if each.response_hash]
        if len(set(ids)) < len(ids) or len(set(responses)) < len(responses):
            return True
        times = [each.started_at for each in requests]
        [(found,)] = self._db.query(
            "SELECT EXISTS (SELECT 1 FROM json_each(?) AS each JOIN attempts ON attempts.id = each.value) "
            "OR EXISTS (SELECT 1 FROM json_each(?) JOIN attempts ON response_hash = value) "
            "OR EXISTS (SELECT 1 FROM attempts WHERE source = 'gateway' AND started_at BETWEEN ? AND ?)",
            *(orjson.dumps(ids).decode(), orjson.dumps(responses).decode()),
            *(min(times, default=0) - _SAME_TIME_SECONDS, max(times, default=0) + _SAME_TIME_SECONDS),
        )
        return bool(found)

    def twin(self, request: Identity) -> Twin | None:
        select = "SELECT id, source, prompt_tokens FROM attempts WHERE"
        rows = self._db.query(
            f"{select} id = ?1 OR response_hash = ?2 ORDER BY id != ?1",
            request.attempt_id,
            request.response_hash,
        )
        if not rows and request.usage and request.source in ("gateway", "reported"):
            rows = self._db.query(f"{select} {_REPORTED_TWIN}", *_reported_twin(request, request.usage))
        other = {"gateway": "transcript", "transcript": "gateway"}.get(request.source)
        if not rows and other and (usage := request.usage):
            # Some agents' transcripts have no ids, and nor has what version 1 recorded.
            rows = self._db.query(
                f"{select} source = ?1 AND started_at BETWEEN ?2 - ?3 AND ?2 + ?3 AND prompt_tokens = ?4 "
                "AND coalesce(read_tokens, 0) = ?5 AND (response_hash IS NULL OR ?6 IS NULL) "
                "ORDER BY abs(started_at - ?2)",
                *(other, request.started_at, _SAME_TIME_SECONDS),
                *(usage.prompt_tokens, usage.read_tokens or 0, request.response_hash),
            )
        return Twin(*rows[0]) if rows else None

    def remove(self, attempt: Attempt) -> None:
        [(saved,)] = self._db.query("SELECT saved FROM attempts WHERE id = ?", attempt.id)
        self.save_totals(attempt.task_id, self.totals(attempt.task_id).counting(attempt, saved, times=-1))
        self._db.write("DELETE FROM attempts WHERE id = ?", attempt.id)

    def replace_cost(self, earlier: Attempt, attempt: Attempt) -> None:
        totals = self.totals(attempt.task_id).counting(earlier, 0.0, times=-1).counting(attempt, 0.0)
        self.save_totals(attempt.task_id, totals)
        sql = "UPDATE attempts SET cost = coalesce(?, cost), record = ? WHERE id = ?"
        self._db.write(sql, attempt.cost, records.dump(attempt), attempt.id)

    def latest(self, task_id: str, thread_id: str | None, limit: int, misses_only: bool) -> list[Attempt]:
        rows = self._db.query(
            "SELECT number, record FROM attempts JOIN (SELECT * FROM (SELECT seq, thread_id, lost_tokens, "
            "row_number() OVER (ORDER BY ordered_at, seq) AS number FROM attempts WHERE task_id = ?) "
            "WHERE (thread_id IS ? OR ?) AND (lost_tokens OR ?) ORDER BY number DESC LIMIT ?) USING (seq) "
            "ORDER BY number",
            *(task_id, thread_id, thread_id is None, not misses_only, limit),
        )
        return [
            records.load(record, Attempt).model_copy(update={"number": number}) for number, record in rows
        ]

    def turn(self, attempt_id: str) -> StoredTurn | None:
        if self._batch and attempt_id in self._batch.turns:
            return self._batch.turns[attempt_id]
        return next(iter(self._turns("id = ?", attempt_id)), None)

    def last_turn(self, task_id: str, thread_id: str | None, until: float = math.inf) -> StoredTurn | None:
        condition = f"task_id = ? AND thread_id IS ? AND ordered_at <= ? {_LATEST_FIRST} LIMIT 1"
        found = self._turns(condition, task_id, thread_id, until)
        return next(iter(found), None)

    def has_reports(self, task_id: str) -> bool:
        sql = "SELECT 1 FROM attempts WHERE task_id = ? AND +source = 'reported' AND purpose = 'turn' LIMIT 1"
        return bool(self._db.query(sql, task_id))

    def last_turns(self, task_id: str) -> list[StoredTurn]:
        """One for each of the task's threads."""
        threads = self._db.query("SELECT id FROM threads WHERE task_id = ?", task_id)
        return [turn for (thread_id,) in threads if (turn := self.last_turn(task_id, thread_id))]

    def replace_entry(self, attempt_id: str, entry: CacheEntry) -> None:
        self._db.write("UPDATE attempts SET footprint = ? WHERE id = ?", records.dump(entry), attempt_id)
        if self._batch:
            self._batch.turns.pop(attempt_id, None)

    def totals(self, task_id: str) -> Totals:
        if task_id not in self._totals:
            rows = self._db.query("SELECT record FROM accounts WHERE task_id = ?", task_id)
            try:
                self._totals[task_id] = records.load(rows[0][0], Totals) if rows else _NO_TOTALS
            except Refusal:
                self._totals[task_id] = self._added_up(task_id)
        return self._totals[task_id]

    def save_totals(self, task_id: str, totals: Totals) -> None:
        if self._batch:
            self._batch.unsaved_totals.add(task_id)
        else:
            self._db.put("accounts", task_id=task_id, record=records.dump(totals))
        self._totals[task_id] = totals

    def family(self, task_id: str) -> list[str]:
        """The task and all below it."""
        rows = self._db.query(
            "WITH RECURSIVE family (id) AS (VALUES (?) UNION SELECT tasks.id FROM family "
            "JOIN tasks ON tasks.parent_id = family.id) SELECT id FROM family",
            task_id,
        )
        return [member for (member,) in rows]

    def forget(self, task_id: str) -> None:
        self._totals.pop(task_id, None)

    def _added_up(self, task_id: str) -> Totals:
        """In place of damaged totals. Health starts afresh."""
        [(attempts, unpriced, total, avoidable, pings, ping_cost, saved)] = self._db.query(
            "SELECT count(*), total(unpriced), total(cost), total(lost_cost), total(purpose = 'ping'), "
            "total(cost * (purpose = 'ping')), total(saved) FROM attempts WHERE task_id = ?",
            task_id,
        )
        return Totals(
            attempts=attempts,
            unpriced=int(unpriced),
            total=total,
            avoidable=avoidable,
            pings=int(pings),
            ping_cost=ping_cost,
            saved_by_pings=saved,
        )

    def _turns(self, condition: str, *values: object) -> list[StoredTurn]:
        sql = f"SELECT id, thread_id, footprint FROM attempts WHERE {IS_TURN} AND {condition}"
        rows = self._db.query(sql, *values)
        return records.readable(
            lambda row: StoredTurn(row[0], row[1], records.load(row[2], CacheEntry)), rows
        )

    def _route_id(self, route: Route) -> int:
        """Found by value, since the same route has other bytes once its class has gained a field."""
        if self._route_ids and self._last_route and self._last_route[0] is route:
            return self._last_route[1]
        given, route = route, route.redacted()
        if not self._route_ids:
            rows = self._db.query("SELECT id, record FROM attempt_routes")
            self._route_ids.update(records.readable(lambda row: (records.load(row[1], Route), row[0]), rows))
        if route not in self._route_ids:
            self._db.insert("attempt_routes", record=records.dump(route))
            [(self._route_ids[route],)] = self._db.query("SELECT last_insert_rowid()")
        self._last_route = given, self._route_ids[route]
        return self._route_ids[route]


def _reported_twin(request: Identity, usage: Usage) -> tuple[object, ...]:
    at, (least, most) = request.started_at, _REPORTED_AFTER_SECONDS
    is_report = request.source == "reported"
    other = ("gateway", at - most, at - least) if is_report else ("reported", at + least, at + most)
    return (*other, usage.prompt_tokens, usage.read_tokens or 0, request.response_hash, usage.output_tokens)
