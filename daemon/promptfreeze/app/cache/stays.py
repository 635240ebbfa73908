"""Notes for how long each turn could have been pinged, with consent or without, so that advice is true."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from attrs import define, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.pings import PingStore
from promptfreeze.core.cache.pauses import SHORTEST_PAUSE_SECONDS
from promptfreeze_protocol.errors import Refusal

_MOST_WAITING = 1_000


class Stay(NamedTuple):
    attempt_id: str
    task_id: str
    started_at: float
    owner: object
    """The client whose key the pings use."""


@define
class Stays:
    _db: Database
    _store: PingStore
    _clock: Callable[[], float]
    by_thread: dict[str, Stay] = field(init=False, factory=dict)

    def begin(self, thread_id: str, stay: Stay) -> None:
        self.by_thread[thread_id] = stay
        if len(self.by_thread) > _MOST_WAITING:
            self.end(next(iter(self.by_thread)))

    def end(self, thread_id: str) -> None:
        stay = self.by_thread.pop(thread_id, None)
        if stay and (seconds := self._clock() - stay.started_at) >= SHORTEST_PAUSE_SECONDS:
            # Without the note, the advice only promises less.
            with suppress(Refusal), self._db.transaction():
                self._store.note_stay(stay.attempt_id, seconds)

    def waiting(self) -> frozenset[str]:
        return frozenset(stay.attempt_id for stay in self.by_thread.values())
