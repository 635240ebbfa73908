"""Tells the forwarding process how far the analysis has come, after every step."""

import pickle
import sys
from contextlib import suppress

from promptfreeze.gateway.proxy import pipe
from promptfreeze.gateway.proxy.pipe import ProgressHead

from .summary import Summary


class AnalysisProgress:
    def __init__(self) -> None:
        self.summary = Summary()
        self.recorded = 0
        self._problem: str | None = None

    def resume(self, head: ProgressHead, summary: bytes) -> None:
        """From the last word of an analyst that died."""
        self.summary, self.recorded, self._problem = pickle.loads(summary), head["recorded"], head["problem"]

    def note_problem(self, message: str) -> bool:
        """Whether it is news."""
        is_new, self._problem = message != self._problem, message
        self.publish()
        return is_new

    def publish(self) -> None:
        lines = self.summary.lines() if self.recorded else []
        head = ProgressHead(kind="progress", recorded=self.recorded, problem=self._problem, lines=lines)
        with suppress(OSError):
            pipe.write(sys.stdout.buffer, head, [pickle.dumps(self.summary)])
