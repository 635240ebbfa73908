"""Keys, and the signals that a full-screen program must answer, as names such as "up" and "q"."""

import asyncio
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
# As xterm and its kin send them, in both cursor modes, and then as the Windows console does.
_SPELLINGS = {
    "up": ("\x1b[A", "\x1bOA", "k", "\xe0H"),
    "down": ("\x1b[B", "\x1bOB", "j", "\xe0P"),
    "pageup": ("\x1b[5~", "b", "\xe0I"),
    "pagedown": ("\x1b[6~", " ", "\xe0Q"),
    "home": ("\x1b[H", "\x1bOH", "\x1b[1~", "g", "\xe0G"),
    "end": ("\x1b[F", "\x1bOF", "\x1b[4~", "G", "\xe0O"),
    "enter": ("\n", "\r"),
    "escape": ("\x1b",),
    "redraw": ("\x0c",),
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}

if sys.platform == "win32":

    @contextmanager
    def keyboard(press: Callable[[str], None]) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def read() -> None:
            try:
                while typed := click.getchar():
                    loop.call_soon_threadsafe(press, _NAMES.get(typed, typed))
            except (KeyboardInterrupt, EOFError):
                loop.call_soon_threadsafe(press, "quit")

        threading.Thread(target=read, daemon=True).start()
        yield

else:
    import termios
    import tty
    from contextlib import suppress

    _SIGNALS = {
        signal.SIGWINCH: "redraw",
        signal.SIGTSTP: "suspend",
        signal.SIGTERM: "quit",
        signal.SIGHUP: "quit",
        signal.SIGQUIT: "quit",
    }

    @contextmanager
    def keyboard(press: Callable[[str], None]) -> Iterator[None]:
        loop, terminal = asyncio.get_running_loop(), sys.stdin.fileno()

        def read() -> None:
            typed = ""
            with suppress(OSError):
                typed = os.read(terminal, 4096).decode(errors="replace")
            for sequence in _SEQUENCE.findall(typed) or ["quit"]:
                press(_NAMES.get(sequence, sequence))

        settings = termios.tcgetattr(terminal)
        tty.setcbreak(terminal)
        loop.add_reader(terminal, read)
        for number, name in _SIGNALS.items():
            loop.add_signal_handler(number, press, name)
        try:
            yield
        finally:
            loop.remove_reader(terminal)
            for number in _SIGNALS:
                loop.remove_signal_handler(number)
            with suppress(termios.error):  # The terminal may be gone.
                termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)
