"""Takes reports to the daemon, in order. While there is none they wait, and a new one is started."""

import asyncio
import sys
from collections import deque
from contextlib import suppress

from attrs import evolve

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import Methods
from promptfreeze_protocol.models.observed import ObserveRequestParams, PingRequested

from .call import ModelCall
from .pinger import Pinger
from .progress import AnalysisProgress
from .succession import Succession

_MOST_REPORTS = 1_000
_MOST_MESSAGES = 200_000
_WORTH_ANOTHER_TRY = (Reason.DAEMON_UNAVAILABLE, Reason.STORAGE_FAILED)
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.2, 30.0
_TRIES_AT_THE_END = 2


class Reporter:
    def __init__(
        self, pinger: Pinger, progress: AnalysisProgress, succession: Succession | None = None
    ) -> None:
        self._succession = succession
        self._pinger = pinger
        self._progress = progress
        self._waiting: deque[tuple[ObserveRequestParams, ModelCall]] = deque()
        self._task_ids: set[str] = set()
        self._news = asyncio.Event()
        self._ending = asyncio.Event()
        self._client: Client | None = None
        self._serving: set[asyncio.Task[None]] = set()
        self._sending = asyncio.create_task(self._send_all())

    def add(self, report: ObserveRequestParams, call: ModelCall) -> None:
        # Only the latest turn of a conversation is pinged, so a backlog need not hold the others' bodies.
        for index, (earlier, its_call) in enumerate(list(self._waiting)):
            if earlier.can_ping and (call.follows(its_call) or len(self._waiting) - index > 4):
                plain = earlier.model_copy(update={"can_ping": False})
                self._waiting[index] = (plain, evolve(its_call, pingable_body=None))
        self._waiting.append((report, call))
        while len(self._waiting) > _MOST_REPORTS or (len(self._waiting) > 1 and self._is_too_heavy()):
            self._waiting.popleft()
        self._news.set()

    async def finish(self) -> None:
        self._ending.set()
        self._news.set()
        await self._sending
        if self._client:
            await self._end_sessions(sorted(self._task_ids))
            await self._client.close()

    async def _end_sessions(self, task_ids: list[str]) -> None:
        if self._client:
            with suppress(Refusal, OSError):
                for task_id in (await self._client.end_sessions(task_ids=task_ids)).empty_task_ids:
                    await self._client.delete_task(task_id=task_id)
                    if self._progress.summary.task_id == task_id:
                        self._progress.summary.task_id = None
                        self._progress.publish()

    def _is_too_heavy(self) -> bool:
        return sum(len(report.prompt.messages) for report, _ in self._waiting) > _MOST_MESSAGES

    async def _send_all(self) -> None:
        wait, last_tries = _FIRST_WAIT_SECONDS, _TRIES_AT_THE_END
        while last_tries and (self._waiting or not self._ending.is_set()):
            if not self._waiting:
                self._news.clear()
                await self._news.wait()
            elif await self._send(entry := self._waiting.popleft()):
                wait = _FIRST_WAIT_SECONDS
            else:
                self._waiting.appendleft(entry)
                last_tries -= self._ending.is_set()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), wait)
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    async def _send(self, entry: tuple[ObserveRequestParams, ModelCall]) -> bool:
        """Whether the report is done with."""
        report, call = entry
        try:
            observed = await (await self._connected()).call(Methods.observe_request, report)
        except OSError:
            return False
        except Refusal as refusal:
            if self._progress.note_problem(refusal.message):
                with suppress(OSError):
                    print(f"promptfreeze: requests pass, but are not recorded. {refusal}", file=sys.stderr)
            return refusal.reason not in _WORTH_ANOTHER_TRY
        self._task_ids.add(observed.task_id)
        self._pinger.hold(call, observed)
        if self._succession and (ended := self._succession.ended_by(call, report.answer, observed)):
            await self._end_sessions(ended)
        self._progress.summary.add(observed.attempt, subscription=report.speaker.subscription)
        if not report.speaker.parent:
            self._progress.summary.task_id = observed.task_id
        self._progress.recorded += 1
        self._progress.publish()
        return True

    async def _connected(self) -> Client:
        if self._client is None or self._client.closed:
            self._client = await Client.connect()
            task = asyncio.create_task(self._serve_pings(self._client))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        return self._client

    async def _serve_pings(self, client: Client) -> None:
        async with asyncio.TaskGroup() as pings:
            async for notification in client.notifications():
                if isinstance(notification, PingRequested):
                    pings.create_task(self._ping(client, notification))

    async def _ping(self, client: Client, asked: PingRequested) -> None:
        # After its agent has left, or with a turn still unreported, a ping would keep the wrong thing warm.
        is_current = not (self._ending.is_set() or self._waiting)
        answer = await self._pinger.ping(asked.attempt_id) if is_current else None
        self._progress.summary.pings += answer is not None
        self._progress.publish()
        with suppress(Refusal):
            await client.settle_ping(ping_id=asked.ping_id, answer=answer)
