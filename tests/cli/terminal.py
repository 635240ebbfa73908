"""The real command on a pseudo-terminal."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import suppress
from typing import Self

import psutil

from tests.support import COMMAND
from tests.support.stdio import HANG_SECONDS

_HOME = "\x1b[H"
_NORMAL_SCREEN = "\x1b[?1049l"
_STYLE = re.compile(r"\x1b\[[0-9;?]*[mhl]")


class Terminal:
    def __init__(self, *args: str, columns: int = 80, rows: int = 24) -> None:
        self._ours, self._theirs = os.openpty()
        self._set_size(columns, rows)
        self._received = b""
        self._settings = termios.tcgetattr(self._theirs)
        env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [*COMMAND, *args],
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            env=env | {"TERM": "xterm"},
            start_new_session=True,
        )

    @property
    def output(self) -> str:
        return self._received.decode(errors="replace")

    @property
    def screen(self) -> list[str]:
        """`watch` draws each frame whole, from the top left corner."""
        return _STYLE.sub("", self.output.rpartition(_HOME)[2]).split("\r\n")

    def press(self, keys: str) -> None:
        os.write(self._ours, keys.encode())

    def resize(self, columns: int, rows: int) -> None:
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def shows(self, *texts: str, without: str | None = None) -> str:
        """Wait for a whole frame with all of `texts`."""
        while True:
            screen = "\n".join(self.screen)
            whole = len(self.screen) == self._rows and len(self.screen[-1]) == self._columns
            if whole and all(text in screen for text in texts) and not (without and without in screen):
                return screen
            self._read(f"waiting for {texts} on\n{screen}")

    def prints(self, text: str) -> None:
        while text not in self.output:
            self._read(f"waiting for {text!r}")

    def asks(self, question: str) -> None:
        """Python misses a signal that comes between printing a question and reading the answer."""
        self.prints(question)
        while psutil.Process(self.process.pid).status() != psutil.STATUS_SLEEPING:
            os.sched_yield()

    def ends_restored(self) -> int:
        self.prints(_NORMAL_SCREEN)
        code = self.process.wait(HANG_SECONDS)
        while select.select([self._ours], [], [], 0)[0]:
            self._read("")
        assert termios.tcgetattr(self._theirs) == self._settings
        assert self.output.rfind("\x1b[?25h") > self.output.rfind("\x1b[?25l")
        assert "Traceback" not in self.output
        return code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def _set_size(self, columns: int, rows: int) -> None:
        self._columns, self._rows = columns, rows
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _read(self, doing: str) -> None:
        assert select.select([self._ours], [], [], HANG_SECONDS)[0], doing
        self._received += os.read(self._ours, 65536)
