"""Replays the record for a report, in a worker thread. The result stands until something changes."""

import asyncio
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from attrs import define, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.past_turns import OTHER_SOURCES, OWN_SOURCES, read_turns
from promptfreeze.adapters.store.reports import read_routes
from promptfreeze.adapters.tuning.journal import applied_ttls
from promptfreeze.adapters.tuning.ttl_keys import overriding_file
from promptfreeze.core.cache import advice, keep_warm
from promptfreeze.core.cache.pauses import PastTurn, TurnSource, summarise
from promptfreeze.core.cache.tuning import Lane, Record
from promptfreeze.core.routes import Route

from .ledger import Ledger

# Older work says little about the present settings.
_REPLAYED_SECONDS = 30 * keep_warm.DAY_SECONDS
_FRESH_SECONDS = 60


@define
class Replayer:
    _db: Database
    _ledger: Ledger
    _latest: tuple[object, float, advice.Replayed] | None = field(init=False, default=None)

    async def replayed(self, since: float, now: float, waiting: Collection[str]) -> advice.Replayed:
        """Over all projects, since a setting holds for all. `waiting` turns could still be pinged."""
        applied = applied_ttls(self._db.path.parent)
        inputs = (self._db.query("SELECT total_changes()"), self._ledger.config(), applied, since, waiting)
        if not (self._latest and self._latest[0] == inputs and abs(now - self._latest[1]) < _FRESH_SECONDS):
            self._latest = inputs, now, await asyncio.to_thread(self._replay, since, now, waiting, applied)
        return self._latest[2]

    def _replay(
        self, since: float, now: float, waiting: Collection[str], applied: Mapping[str, bool]
    ) -> advice.Replayed:
        with self._db.reader() as reader:

            def query(sql: str, *values: object) -> list[Any]:
                return reader.execute(sql, values).fetchall()

            reader.execute("BEGIN")
            turns, whole_since = read_turns(query, OWN_SOURCES + OTHER_SOURCES, waiting)
            routes = read_routes(reader)
        learned = keep_warm.learned_from(summarise((t for t in turns if t.sender.source in OWN_SOURCES), now))
        latest = min(now, turns[-1].started_at) if turns else now
        since, lanes = max(since, whole_since, latest - _REPLAYED_SECONDS), []
        recent = _with_ttl_files((turn for turn in turns if turn.started_at >= since), routes)
        for sender, pace in summarise(recent, now).items():
            # No setting changes what a subscriber pays.
            if (route := routes.get(sender.route_id)) and not sender.subscription:
                tariff = self._ledger.tariff(route, now)
                # A request that we compile carries no cache field until its route is enabled.
                is_cached = route.rollout == "enabled" or sender.source not in ("generate", "host")
                if is_cached and keep_warm.can_replay(tariff, route.facts):
                    lanes.append(Lane(sender, pace, route, tariff))
        return advice.replayed(Record(lanes, learned), self._ledger.config().keep_warm, applied)


def _with_ttl_files(turns: Iterable[PastTurn], routes: Mapping[int, Route]) -> Iterator[PastTurn]:
    @cache
    def overridden(sender: TurnSource, workspace: bytes) -> TurnSource | None:
        route = routes.get(sender.route_id)
        file = overriding_file(sender, route.model, Path(os.fsdecode(workspace))) if route else None
        return sender._replace(ttl_file=file) if file else None

    for turn in turns:
        sender = overridden(turn.sender, turn.workspace)
        yield turn._replace(sender=sender) if sender else turn
