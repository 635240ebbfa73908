"""The analyst, seen from the forwarding process. Its progress is kept here, so that its death loses none."""

import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from promptfreeze.gateway.processes import start_process

from . import pipe
from .pipe import Head, ProgressHead

_SECONDS_BETWEEN_STARTS = 5


class AnalystProcess:
    def __init__(self, workspace: Path, *, quiet: bool) -> None:
        self.progress = ProgressHead(kind="progress", recorded=0, problem=None, lines=[])
        self.was_interrupted = False
        self._summary = b""
        self._workspace = workspace
        self._quiet = quiet
        self._process: subprocess.Popen[bytes] | None = None
        self._listener: threading.Thread | None = None
        self._started_at = -float("inf")

    def start(self) -> None:
        """Unless it runs already."""
        if self._process and self._process.poll() is None:
            return
        self.finish()
        time.sleep(max(0, self._started_at + _SECONDS_BETWEEN_STARTS - time.monotonic()))
        self._started_at = time.monotonic()
        with suppress(OSError):
            module = "promptfreeze.gateway.analysis.main"
            # A gateway is quiet where it belongs to one program.
            serves = "one" if self._quiet else "many"
            self._process = start_process(module, str(self._workspace), serves, quiet=self._quiet)
            self._listener = threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True)
            self._listener.start()
            if self._summary:
                self.send(self.progress, [self._summary])

    def send(self, head: Head, chunks: list[bytes]) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                pipe.write(self._process.stdin, head, chunks)

    def finish(self) -> None:
        """Blocks until it has reported all that it has."""
        if self._process and self._process.stdin and self._listener:
            with suppress(OSError):
                self._process.stdin.close()
            self._listener.join()
            self.was_interrupted |= self._process.wait() != 0
            self._process = None

    def kill(self) -> None:
        if process := self._process:
            process.kill()

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            while frame := pipe.read(output):
                if frame[0]["kind"] == "progress":
                    self.progress, self._summary = frame[0], frame[1]
