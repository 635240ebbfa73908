"""Starting, configuring, watching and killing a test's own daemon."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import psutil

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.base import Model

from .stdio import COMMAND, HANG_SECONDS

if TYPE_CHECKING:
    from promptfreeze.app.app import App

M = TypeVar("M", bound=Model)


class Clock:
    """A wall clock that moves only when told to."""

    def __init__(self, now: float | None = None) -> None:
        self.now = time.time() if now is None else now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds


def write_config(home: Home, text: str) -> None:
    """Replace `config.toml` in one step, so that a running daemon never reads half of it."""
    home.config_path.parent.mkdir(parents=True, exist_ok=True)
    draft = home.config_path.with_suffix(".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(home.config_path)


def start_daemon(home: Home, prelude: str = "", wrapper: Sequence[str] = ()) -> str:
    """Run the real daemon after the Python in `prelude`. Returns `launcher.READY`, or why it failed."""
    code = f"{prelude}\nfrom promptfreeze.__main__ import main; main()"
    entry = [launcher.DAEMON_ENTRY, home.config_file, home.state_folder]
    done = subprocess.run([*wrapper, sys.executable, "-c", code, *entry], capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def start_version(home: Home, version: str) -> None:
    assert start_daemon(home, f"import promptfreeze_protocol as p; p.VERSION = {version!r}") == launcher.READY


def kill_daemon(home: Home) -> None:
    """`kill -9` the daemon of `home`, if it has one, and wait until it is gone."""
    if process := launcher.daemon_process(home):
        with suppress(psutil.NoSuchProcess):
            process.kill()
        assert launcher.wait_for_exit(process)


def run_cli(
    *args: str | Path, cwd: Path | None = None, input: str = "", env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run the real command. It blocks: beside `in_process_daemon`, call it through `asyncio.to_thread`."""
    return subprocess.run(
        [*COMMAND, *args],
        cwd=cwd,
        input=input,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=HANG_SECONDS,
    )


async def wait_for(client: Client, kind: type[M], predicate: Callable[[M], object] = lambda _: True) -> M:
    """The next notification of this kind that satisfies `predicate`. Those before it are dropped."""
    async with asyncio.timeout(HANG_SECONDS):
        while True:
            notification = await client.next_notification()
            if isinstance(notification, kind) and predicate(notification):
                return notification


@asynccontextmanager
async def in_process_daemon(home: Home, clock: Callable[[], float] = time.time) -> AsyncIterator["App"]:
    """The real server and app on the test's own loop. `Client.connect` reaches it."""
    from promptfreeze.server.daemon import running
    from promptfreeze.server.process import store_lock

    home.make_private()
    with store_lock(home).acquire(blocking=False):
        async with running(home, clock) as daemon:
            yield daemon.app
