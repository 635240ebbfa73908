"""The sends that `generate` has in progress, and stopping them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attrs import frozen


@frozen
class _Run:
    task_id: str
    scope: asyncio.Timeout
    ended: asyncio.Event


class Runs:
    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}

    def __contains__(self, thread_id: str) -> bool:
        return thread_id in self._runs

    def __len__(self) -> int:
        return len(self._runs)

    @asynccontextmanager
    async def running(self, task_id: str, thread_id: str) -> AsyncIterator[None]:
        """A `stop` raises `TimeoutError` from this block, and returns once its handler has run."""
        run = self._runs[thread_id] = _Run(task_id, asyncio.timeout(None), asyncio.Event())
        try:
            async with run.scope:
                yield
        finally:
            del self._runs[thread_id]
            run.ended.set()

    async def stop(self, thread_id: str) -> None:
        if run := self._runs.get(thread_id):
            if not run.scope.expired():
                run.scope.reschedule(0)
            await run.ended.wait()

    async def stop_all(self, task_id: str | None = None) -> None:
        while threads := [key for key, run in self._runs.items() if task_id in (None, run.task_id)]:
            await self.stop(threads[0])
