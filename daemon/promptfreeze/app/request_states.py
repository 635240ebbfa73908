"""Which state each thread's request is in: what the store says of it, and who is waiting for its answer."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from attrs import define, field, frozen

from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze.core.threads.request_state import Action, RequestState, Verdict, busy, verdict

from .clients import ConnectedClient

LONGEST_ANSWER_SECONDS = 3_600
"""A longer wait means that the host is gone, or that the clock jumped."""


class Stopped(Exception):
    """A running `generate` was told to stop."""


@frozen
class _Sender:
    task_id: str
    scope: asyncio.Timeout
    ended: asyncio.Event
    text: list[str]


@frozen
class _Receiver:
    client: ConnectedClient
    since: float


@define
class RequestStates:
    _clock: Callable[[], float]
    _threads: ThreadStore
    _holders: dict[str, _Sender | _Receiver] = field(init=False, factory=dict)

    def of(self, thread: ThreadRecord) -> RequestState:
        holder = self._holders.get(thread.id)
        if isinstance(holder, _Sender):
            return "sending"
        if thread.request is None:
            return "idle"
        if not thread.request.acknowledged:
            return "prepared"
        if holder is None:
            return "unstored"
        return "receiving" if holder.client.is_connected else "orphaned"

    def verdict(self, thread: ThreadRecord, action: Action) -> Verdict:
        return verdict(self.of(thread), action)

    def require(self, thread: ThreadRecord, action: Action) -> ThreadRecord:
        if self.verdict(thread, action) != "go":
            raise busy(thread)
        return thread

    def text_so_far(self, thread_id: str) -> str:
        """Of the answer that `generate` is receiving."""
        holder = self._holders.get(thread_id)
        return "".join(holder.text) if isinstance(holder, _Sender) else ""

    @property
    def awaits_answer(self) -> bool:
        now = self._clock()
        return any(
            isinstance(holder, _Sender)
            or (abs(now - holder.since) < LONGEST_ANSWER_SECONDS and self._threads.find(thread_id))
            for thread_id, holder in self._holders.items()
        )

    def begin_receiving(self, thread_id: str, client: ConnectedClient) -> None:
        for deleted in [each for each in self._holders if not self._threads.find(each)]:
            self.end_receiving(deleted)
        self._holders[thread_id] = _Receiver(client, self._clock())

    def end_receiving(self, thread_id: str) -> None:
        if isinstance(self._holders.get(thread_id), _Receiver):
            del self._holders[thread_id]

    @asynccontextmanager
    async def sending(self, task_id: str, thread_id: str, text: list[str]) -> AsyncIterator[None]:
        """A `stop` raises `Stopped` from this block, and returns once that has been handled.

        The caller adds to `text` as the answer arrives.
        """
        # A timeout that never comes by itself is asyncio's way to cancel one block of a task.
        sender = self._holders[thread_id] = _Sender(task_id, asyncio.timeout(None), asyncio.Event(), text)
        try:
            async with sender.scope:
                yield
        except TimeoutError:
            if sender.scope.expired():
                raise Stopped from None
            raise
        finally:
            del self._holders[thread_id]
            sender.ended.set()

    async def stop(self, thread_id: str) -> None:
        while isinstance(sender := self._holders.get(thread_id), _Sender):
            if not sender.scope.expired():
                sender.scope.reschedule(0)
            await sender.ended.wait()

    async def stop_all(self, task_id: str | None = None) -> None:
        while threads := [
            thread_id
            for thread_id, holder in self._holders.items()
            if isinstance(holder, _Sender) and task_id in (None, holder.task_id)
        ]:
            await self.stop(threads[0])
