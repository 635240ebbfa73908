"""The threads in use, kept ready so that a request costs time only for what is new."""

import asyncio
from itertools import takewhile

from attrs import define, field
from cachetools import LRUCache

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.core.prompt.snapshot import Snapshot
from promptfreeze.core.threads.history import ThreadHistory
from promptfreeze.core.threads.records import Entry
from promptfreeze.providers.compile.compiler import Compiler

from .background import Pacer

_KEPT_TOKENS = 6_000_000
# Each thread also holds its own encoded copy of the system prompt and tools.
_KERNEL_TOKENS = 30_000
_MOST_NEW_ENTRIES = 1_000


@define
class LoadedThread:
    history: ThreadHistory
    compiler: Compiler
    tokens: int = 0
    encoding: asyncio.Lock = field(factory=asyncio.Lock)
    """Two calls with different snapshots would otherwise undo each other's work."""


class HistoryCache:
    def __init__(self, db: Database, threads: ThreadStore) -> None:
        self._threads = threads
        self._loaded: LRUCache[str, LoadedThread] = LRUCache(_KEPT_TOKENS, lambda loaded: loaded.tokens)
        db.on_rollback(self._loaded.clear)

    def at(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> LoadedThread:
        loaded = self._loaded.get(thread_id)
        if loaded is None:
            loaded = LoadedThread(self.build(thread_id, head_id, snapshot), Compiler())
        else:
            new = self._entries_after(loaded.history.head_id, head_id)
            if new is None or not loaded.history.extend(new, snapshot):
                loaded.history = self.build(thread_id, head_id, snapshot)
        size = self._threads.entry(head_id).total_tokens if head_id else 0
        loaded.tokens = min(size + _KERNEL_TOKENS, _KEPT_TOKENS)
        self._loaded[thread_id] = loaded
        return loaded

    def build(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> ThreadHistory:
        return ThreadHistory(
            thread_id, [*map(self._threads.entry, self._threads.chain_ids(head_id))], snapshot
        )

    async def read(self, head_id: str | None, after: str | None = None) -> list[Entry]:
        """Oldest first, without holding up other clients. Entries stay in memory while they are held."""
        entries, pacer = [], Pacer()
        for entry in takewhile(lambda each: each.id != after, self._threads.newest_first(head_id)):
            entries.append(entry)
            await pacer.let_others_run()
        return entries[::-1]

    async def load(self, thread_id: str, head_id: str | None, snapshot: Snapshot) -> None:
        known = self._loaded.get(thread_id)
        entries = await self.read(head_id, after=known.history.head_id if known else None)
        # A message that is being generated has yet to take its final form.
        if entries and entries[-1].message.status != "generating":
            self.at(thread_id, head_id, snapshot)

    def keep(self, thread_id: str, loaded: LoadedThread) -> None:
        """Take back one that was pushed out while it was being encoded."""
        if thread_id not in self._loaded and self._threads.find(thread_id):
            self._loaded[thread_id] = loaded

    def forget(self, thread_id: str) -> None:
        self._loaded.pop(thread_id, None)

    def _entries_after(self, known_id: str | None, head_id: str | None) -> list[Entry] | None:
        """None unless the head descends from the known message."""
        new: list[Entry] = []
        while head_id != known_id:
            if head_id is None or len(new) > _MOST_NEW_ENTRIES:
                return None
            new.append(self._threads.entry(head_id))
            head_id = new[-1].parent_id
        return new[::-1]
