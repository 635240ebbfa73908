"""Hands copies of model calls to the analyst.

The analyst is a process of its own, so that no parsing competes with a stream for the interpreter. Nothing
here waits for it: when it falls behind, copies are dropped.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from promptfreeze.adapters.unrecorded import UnrecordedCount
from promptfreeze.providers.apis import api_of
from promptfreeze_protocol.home import Home

from . import pipe
from .analyst_process import AnalystProcess
from .exchange import Outgoing
from .pipe import LONGEST_BODY, AnswerHead, Head, RequestHead
from .upstream import Headers

_MOST_WAITING_BYTES = 2 * LONGEST_BODY
_FRAME_OVERHEAD = 2**12
# The copy follows once the upstream has had time to take the request itself.
_HEAD_START_SECONDS = 0.05
_SILENT_SECONDS, _PATIENCE_SECONDS = 2, 20


class Tap:
    def __init__(self, workspace: Path, *, quiet: bool) -> None:
        """With `quiet`, the analyst leaves the terminal to the agent."""
        self._calls = 0
        self.failures: Counter[int] = Counter()
        """Model calls that were not billed, by their status. 0 stands for no answer."""
        self.others = 0
        """Requests that were not model calls in a known API."""
        self.answered = 0
        """Model calls that have ended and did not fail, copied or not."""
        self._analyst = AnalystProcess(workspace, quiet=quiet)
        self._unrecorded = UnrecordedCount(Home.from_environment().state_dir, workspace)
        self._counting = threading.Lock()
        self._is_finished = self._gave_up = False
        self._waiting: SimpleQueue[tuple[Head, list[bytes]] | None] = SimpleQueue()
        # Each count has one thread that changes it.
        self._queued_bytes = self._written_bytes = 0
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()
        threading.Thread(target=self._count_overdue, daemon=True).start()

    def copy(self, method: str, upstream: str, url: str, headers: Headers) -> "Copy":
        api = api_of(url) if method == "POST" else None
        if api is None:
            self.others += 1
            return Copy(self, None)
        self._calls += 1
        head = RequestHead(
            kind="request",
            number=self._calls,
            api=api,
            upstream=upstream,
            url=url,
            headers=headers,
            started_at=time.time(),
        )
        return Copy(self, head)

    @property
    def has_room(self) -> bool:
        return self._queued_bytes - self._written_bytes < _MOST_WAITING_BYTES

    def put(self, head: Head, chunks: list[bytes]) -> None:
        self._queued_bytes += _weight(chunks)
        self._waiting.put((head, chunks))

    def finish(self, on_delay: Callable[[], None]) -> None:
        """Waits for the last reports, while they keep arriving. `on_delay` is called once at most."""
        self._waiting.put(None)
        try:
            seen, idle_seconds, has_told = self._analyst.progress, 0, False
            while self._writer.is_alive() and self.answered and idle_seconds < _PATIENCE_SECONDS:
                if idle_seconds >= _SILENT_SECONDS and not has_told:
                    has_told = True
                    on_delay()
                self._writer.join(1)
                idle_seconds = idle_seconds + 1 if seen is self._analyst.progress else 0
                seen = self._analyst.progress
            self._gave_up = self._writer.is_alive()
        finally:
            self._analyst.kill()
            with self._counting:
                self._is_finished = True
                self._unrecorded.store(self.missed)

    @property
    def missed(self) -> int:
        return self.answered - self._analyst.progress["recorded"]

    @property
    def cause_of_missed(self) -> str:
        if problem := self._analyst.progress["problem"]:
            return problem
        if self._gave_up:
            return "The daemon did not answer in time. `promptfreeze doctor` checks it."
        if self._analyst.was_interrupted:
            return "The analysis was interrupted."
        return "The analysis fell behind, or met a body over its limit."

    @property
    def summary_lines(self) -> list[str]:
        return self._analyst.progress["lines"]

    def _write_all(self) -> None:
        self._analyst.start()
        while frame := self._waiting.get():
            if not self._is_finished:
                self._analyst.start()
                self._analyst.send(*frame)
            self._written_bytes += _weight(frame[1])
            del frame  # or it would be kept until the next call
        self._analyst.finish()

    def _count_overdue(self) -> None:
        """A gateway may run for weeks, or be killed, so `report` cannot wait for its end."""
        while True:
            due = self.answered
            time.sleep(_PATIENCE_SECONDS)
            with self._counting:
                if self._is_finished:
                    return
                self._unrecorded.store(max(0, due - self._analyst.progress["recorded"]))


def _weight(chunks: list[bytes]) -> int:
    return _FRAME_OVERHEAD + sum(map(len, chunks))


class Copy:
    """One exchange. It holds references to the chunks that pass, and copies no bytes."""

    def __init__(self, tap: Tap, head: RequestHead | None) -> None:
        self._tap = tap
        self._head = head
        self._began = time.monotonic()
        self._request: list[bytes] = []
        self._answer: list[bytes] = []
        self._request_size = self._answer_size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._is_announced = False
        self._ending = AnswerHead(
            kind="answer", number=head["number"] if head else 0, status=0, encoding="", broke=False, chunks=[]
        )

    def add_request(self, chunk: bytes) -> None:
        self._request_size += len(chunk)
        if self._request_size > LONGEST_BODY:
            self._head, self._request = None, []
        if self._head:
            self._request.append(chunk)

    def add_whole(self, outgoing: Outgoing) -> None:
        self.add_request(outgoing.body)
        if self._head and outgoing.freezing is not None:
            self._head["freezing"] = outgoing.freezing
        if self._head and outgoing.own_body:
            self._head["own_size"] = len(outgoing.own_body)
            self._request.append(outgoing.own_body)
        self.request_ended()

    def request_ended(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._announce)

    def answered(self, status: int, encoding: str) -> None:
        self._ending["status"] = status
        self._ending["encoding"] = encoding if encoding.isascii() else "unknown"

    def add_answer(self, chunk: bytes) -> None:
        self._answer_size += len(chunk)
        if (self._head or self._is_announced) and self._answer_size <= LONGEST_BODY:
            self._answer.append(chunk)
            self._ending["chunks"].append((len(chunk), (time.monotonic() - self._began) * 1000))

    def broke(self) -> None:
        self._ending["broke"] = True

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        # A quick answer can overtake the news that the last chunk was written.
        was_sent = self._timer or self._ending["status"]
        if was_sent and not pipe.is_failure(self._ending):
            self._announce()
            self._tap.answered += bool(self._ending["number"])
        elif self._ending["number"]:
            self._tap.failures[self._ending["status"]] += 1
        self._head = None
        if self._is_announced:
            self._tap.put(self._ending, self._answer)

    def _announce(self) -> None:
        if self._head and self._tap.has_room:
            self._tap.put(self._head, self._request)
            self._is_announced = True
        self._head, self._request = None, []
