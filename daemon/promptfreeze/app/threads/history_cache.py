"""The threads in use, kept ready so that a request costs time only for what is new."""

import asyncio
from itertools import takewhile

from attrs import define, field
from cachetools import LRUCache

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.background import Pacer
from promptfreeze.core.prompt.snapshot import Snapshot
from promptfreeze.core.threads.history import History
from promptfreeze.core.threads.records import Entry
from promptfreeze.providers.compile.compiler import Compiler

_KEPT_TOKENS = 6_000_000
# Each thread also holds its own encoded copy of the system prompt and tools.
_KERNEL_TOKENS = 30_000
_MOST_NEW_ENTRIES = 1_000


@define
class LoadedThread:
    history: History
    compiler: Compiler
    tokens: int = 0
    encoding: asyncio.Lock = field(factory=asyncio.Lock)
    """Two calls with different snapshots would otherwise undo each other's work."""


class HistoryCache:
    def __init__(self, db: Database, threads: ThreadStore) -> None:
        self._threads = threads
        self._ready: LRUCache[str, LoadedThread] = LRUCache(_KEPT_TOKENS, lambda ready: ready.tokens)
        db.on_rollback(self._ready.clear)

    def at(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> LoadedThread:
        ready = self._ready.get(thread_id)
        if ready is None:
            ready = LoadedThread(self.build(thread_id, head_id, snapshot), Compiler())
        else:
            new = self._entries_after(ready.history.head_id, head_id)
            if new is None or not ready.history.extend(new, snapshot):
                ready.history = self.build(thread_id, head_id, snapshot)
        size = self._threads.entry(head_id).total_tokens if head_id else 0
        ready.tokens = min(size + _KERNEL_TOKENS, _KEPT_TOKENS)
        self._ready[thread_id] = ready
        return ready

    def build(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> History:
        return History(thread_id, [*map(self._threads.entry, self._threads.chain_ids(head_id))], snapshot)

    async def read(self, head_id: str | None, after: str | None = None) -> list[Entry]:
        """Oldest first, without holding up other clients. Entries stay in memory while they are held."""
        entries, pacer = [], Pacer()
        for entry in takewhile(lambda each: each.id != after, self._threads.newest_first(head_id)):
            entries.append(entry)
            await pacer.breathe()
        return entries[::-1]

    async def load(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> None:
        known = self._ready.get(thread_id)
        entries = await self.read(head_id, after=known.history.head_id if known else None)
        # A message that is being generated has yet to take its final form.
        if entries and entries[-1].message.status != "generating":
            self.at(thread_id, head_id, snapshot)

    def keep(self, thread_id: str, ready: LoadedThread) -> None:
        """Take back one that was pushed out while it was being encoded."""
        if thread_id not in self._ready and self._threads.find(thread_id):
            self._ready[thread_id] = ready

    def forget(self, thread_id: str) -> None:
        self._ready.pop(thread_id, None)

    def _entries_after(self, known_id: str | None, head_id: str | None) -> list[Entry] | None:
        """None unless the head descends from the known message."""
        new: list[Entry] = []
        while head_id != known_id:
            if head_id is None or len(new) > _MOST_NEW_ENTRIES:
                return None
            new.append(self._threads.entry(head_id))
            head_id = new[-1].parent_id
        return new[::-1]
