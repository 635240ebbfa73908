"""Work that no call waits for: debounced hints, and tasks whose failure must be logged."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

QUIET_SECONDS = 0.2
DEADLINE_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Debouncer:
    """Acts after a quiet period, or at a deadline, so that a storm of hints cannot starve it."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._timer: asyncio.TimerHandle | None = None
        self._first_hint = 0.0

    def hint(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None:
            self._first_hint = loop.time()
        self.cancel()
        when = min(loop.time() + QUIET_SECONDS, self._first_hint + DEADLINE_SECONDS)
        self._timer = loop.call_at(when, self._act)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _act(self) -> None:
        self._timer = None
        self._action()


class Background:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception():
            logger.error("Background work failed", exc_info=task.exception())


class Pacer:
    """Lets other clients be served in the middle of a long loop."""

    _SLICE_SECONDS = 0.005
    # Another client's call takes this many turns of the event loop, from its bytes to its answer.
    _TURNS = 4

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._since = self._loop.time()

    def is_due(self) -> bool:
        return self._loop.time() - self._since > self._SLICE_SECONDS

    async def let_others_run(self) -> None:
        if self.is_due():
            for _ in range(self._TURNS):
                await asyncio.sleep(0)
            self._since = self._loop.time()
