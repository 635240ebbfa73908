"""Keeps the reading process running while there is consent, and stores what it sends."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from attrs import define, field

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.history import HistoryStore
from promptfreeze.adapters.transcript_process import TranscriptProcess
from promptfreeze.app.background import Pacer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.core.transcripts import Batch, BookmarkWanted, CaughtUp, FileRead, Follow, Progress
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Params

from .recorder import Recorder

log = logging.getLogger(__name__)
_RETRY_SECONDS = 30
# A daemon that has just started lets a question wait this long for what agents did in its absence.
_START_PATIENCE_SECONDS = 5
_REQUESTS_PER_STEP = 128

_Outcome = asyncio.Future[CaughtUp | Refusal]


@define(eq=False)
class Following:
    _db: Database
    _store: HistoryStore
    _ledger: Ledger
    _recorder: Recorder
    on_progress: set[Callable[[Progress], None]] = field(init=False, factory=set)
    latest: CaughtUp = field(init=False, default=CaughtUp({}, []))
    recorded: int = field(init=False, default=0)
    """How many requests this daemon has taken from transcripts."""
    _running: asyncio.Task[None] | None = field(init=False, default=None)
    _process: TranscriptProcess | None = field(init=False, default=None)
    _waiting: deque[_Outcome] = field(init=False, factory=deque)
    _at_start: _Outcome | None = field(init=False, default=None)
    _retry: asyncio.TimerHandle | None = field(init=False, default=None)

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def resume(self) -> None:
        if self._store.environments():
            self._at_start = self.catch_up()

    async def wait_after_start(self, params: Params) -> None:
        if self._at_start and not self._at_start.done():
            await asyncio.wait([self._at_start], timeout=_START_PATIENCE_SECONDS)
            self._at_start = None

    def catch_up(self) -> _Outcome:
        """Done once all that the transcripts now hold is recorded."""
        self._waiting.append(outcome := asyncio.get_running_loop().create_future())
        self._db.log.expect_bulk(True)
        if self._running is None:
            self._running = asyncio.create_task(self._run())
        elif self._process:
            self._order(self._process)
        return outcome

    async def stop(self) -> None:
        running = self._running
        self._end(Refusal(Reason.CANCELLED, "The import was stopped. What it had read is kept."))
        if running:
            running.cancel()
            await asyncio.wait([running])

    async def _run(self) -> None:
        process = None
        try:
            process = self._process = await TranscriptProcess.start()
            for _ in self._waiting:
                self._order(process)
            await self._ledger.ready()
            pacer = Pacer()
            while True:
                news = await process.receive()
                await self._db.log.copied()
                await self._take(news, process, pacer)
                await pacer.let_others_run()
        except Exception as error:
            refusal = _refusal_for(error)
            log.error(
                "Stopped reading transcripts: %s", refusal.message, exc_info=not isinstance(error, Refusal)
            )
            self._end(refusal)
            self.latest = self.latest._replace(problems=[refusal.message])
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.catch_up)
        finally:
            if process:
                with suppress(OSError):
                    await process.stop()

    def _order(self, process: TranscriptProcess) -> None:
        process.send(Follow(self._store.environments(), self._store.stamps()))

    async def _take(self, news: object, process: TranscriptProcess, pacer: Pacer) -> None:
        match news:
            case Batch(agent, sessions):
                for session in sessions:
                    for part in session.in_parts(_REQUESTS_PER_STEP):
                        with self._db.transaction():
                            self.recorded += self._recorder.record(agent, part)
                        await pacer.let_others_run()
                        await self._db.log.copied()
            case FileRead():
                with self._db.transaction():
                    self._store.save(news)
            case BookmarkWanted(file):
                process.send(self._store.bookmark(file))
            case Progress():
                for tell in self.on_progress:
                    tell(news)
            case CaughtUp():
                self.latest = news
                self._db.log.expect_bulk(len(self._waiting) > 1)
                with self._db.transaction():
                    self._recorder.close_finished()
                self._waiting.popleft().set_result(news)

    def _end(self, refusal: Refusal) -> None:
        self._running = self._process = None
        if self._retry:
            self._retry.cancel()
        if self._waiting:
            self._db.log.expect_bulk(False)
        while self._waiting:
            self._waiting.popleft().set_result(refusal)


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    cause = "its process ended" if isinstance(error, EOFError) else f"of a fault ({type(error).__name__})"
    message = f"Reading transcripts stopped because {cause}. `promptfreeze import` goes on from there."
    return Refusal(Reason.INTERNAL_ERROR, message)
