"""Hands copies of model calls to the analyst.

The analyst is a process of its own, so that no parsing competes with a stream for the interpreter. Nothing
here waits for it: when it falls behind, copies are dropped.
"""

import asyncio
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from promptfreeze.providers.apis import api_of

from . import pipe
from .pipe import LONGEST_BODY, AnswerHead, EndHead, Head, RequestHead
from .upstream import Headers

_MOST_WAITING_BYTES = 2 * LONGEST_BODY
_FRAME_OVERHEAD = 2**12
# The copy follows once the upstream has had time to take the request itself.
_HEAD_START_SECONDS = 0.05
_SECONDS_BETWEEN_STARTS = 5
_LAST_WORDS_SECONDS = 60


class Tap:
    def __init__(self, workspace: Path, *, quiet: bool) -> None:
        """With `quiet`, the analyst leaves the terminal to the agent."""
        self._calls = 0
        self.failures: Counter[int] = Counter()
        """Model calls that were not billed, by their status. 0 stands for no answer."""
        self.others = 0
        """Requests that were not model calls in a known API."""
        self._workspace = workspace
        self._quiet = quiet
        self._waiting: SimpleQueue[tuple[Head, list[bytes]]] = SimpleQueue()
        # Each count has one thread that changes it.
        self._queued_bytes = self._written_bytes = 0
        self._analyst: subprocess.Popen[bytes] | None = None
        self._started_at = -float("inf")
        self._summary = ""
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()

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
    def answered(self) -> int:
        return self._calls - self.failures.total()

    @property
    def has_room(self) -> bool:
        return self._queued_bytes - self._written_bytes < _MOST_WAITING_BYTES

    def put(self, head: Head, chunks: list[bytes]) -> None:
        self._queued_bytes += _weight(chunks)
        self._waiting.put((head, chunks))

    def finish(self) -> str:
        """Wait for the last reports, and return the analyst's summary. Empty if there is none."""
        self.put(EndHead(kind="end", calls=self.answered), [])
        try:
            self._writer.join(_LAST_WORDS_SECONDS if self.answered else 0)
        finally:
            if self._analyst:
                self._analyst.kill()
        return self._summary

    def _write_all(self) -> None:
        self._start_analyst()
        while True:
            head, chunks = self._waiting.get()
            if not self._analyst or self._analyst.poll() is not None:
                self._start_analyst()
            if self._analyst and self._analyst.stdin:
                with suppress(OSError):
                    pipe.write(self._analyst.stdin, head, chunks)
                    if head["kind"] == "end":
                        self._summary = self._analyst.communicate()[0].decode()
            if head["kind"] == "end":
                return
            self._written_bytes += _weight(chunks)
            del head, chunks  # or they would be kept until the next call

    def _start_analyst(self) -> None:
        time.sleep(max(0, self._started_at + _SECONDS_BETWEEN_STARTS - time.monotonic()))
        self._started_at = time.monotonic()
        with suppress(OSError):
            # -P keeps the workspace's files off the import path; the session keeps Ctrl-C away.
            self._analyst = subprocess.Popen(
                [sys.executable, "-P", "-m", "promptfreeze.gateway.analysis.main", self._workspace],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if self._quiet else None,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )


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

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        # A quick answer can overtake the news that the last chunk was written.
        was_sent = self._timer or self._ending["status"]
        if was_sent and not pipe.is_failure(self._ending):
            self._announce()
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
