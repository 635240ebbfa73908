"""The daemon's process: it detaches, becomes the store's one daemon or finds it, and serves.

Its output goes to the client that started it: `READY` once a daemon listens, or else the cause.
"""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from typing import NoReturn

from filelock import BaseFileLock, FileLock, Timeout

from promptfreeze.providers.apis import MOST_IMITATED, api_named
from promptfreeze_protocol import launcher
from promptfreeze_protocol.address import Address
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home

from . import logs
from .class_cache import cached_classes

log = logging.getLogger(__name__)
_TURN_SECONDS = 90
_HANDOVER_SECONDS = 30


def main(config_file: str, state_folder: str) -> NoReturn:
    # Nothing is garbage yet, and collecting takes a good part of the imports' time.
    gc.disable()
    # As an orphan it outlives an editor that ends its process tree, and leaves no zombie in a host.
    if sys.platform != "win32" and os.fork():
        os._exit(0)
    os.umask(0o077)
    # A pydantic plugin would see every prompt, and looking for one reads each installed package's metadata.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    home = Home(config_file, state_folder)
    try:
        home.make_private()
        # One start at a time, held through an upgrade, so that an older client cannot slip in.
        turn = FileLock(home.runtime_dir / "start.lock")
        turn.acquire(timeout=_TURN_SECONDS, poll_interval=0.02)
        home = home.with_shared_config()
        store = store_lock(home)
        if _claim(store, home):
            logs.start(home.log_path)
            asyncio.run(_serve(home, turn))
        _report_ready()
        _leave(0)
    except Timeout:
        cause = "another start is stuck. Try again, or end that process."
    except Refusal as refusal:
        cause = refusal.message
    except OSError as error:
        cause = f"{error}."
    except Exception as error:
        log.exception("The daemon failed")
        cause = f"{type(error).__name__}. See {home.log_path}."
    print(" ".join(cause.split()), flush=True)
    _leave(1)


def store_lock(home: Home) -> BaseFileLock:
    return FileLock(home.state_dir / "daemon.lock")


def _claim(store: BaseFileLock, home: Home) -> bool:
    """Take the store's lock, unless a daemon is serving that this one should leave alone."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        try:
            store.acquire(blocking=False)
            return True
        except Timeout:
            address = Address.read(home)
        if time.monotonic() > deadline:
            raise launcher.unavailable(
                "another daemon holds the store and does not answer. Run `promptfreeze daemon stop`."
            )
        if address and launcher.must_be_replaced(home, address):
            launcher.stop_daemon(home)
        elif address and (connection := address.dial()):
            connection.close()
            return False
        time.sleep(0.02)  # It is on its way out.


async def _serve(home: Home, turn: BaseFileLock) -> NoReturn:
    with cached_classes(home.state_dir / "classes.cache"):
        from .daemon import running

        # Loaded now, since after an upgrade the files would be another version's.
        api_named(MOST_IMITATED)

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(logs.report_loop_error)
    async with running(home) as daemon:
        app = daemon.app
        logs.set_level(app.config.log_level)
        app.on_config_change(lambda *_: logs.set_level(app.config.log_level))
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                loop.add_signal_handler(number, app.stop_requested.set)
        gc.freeze()
        gc.enable()
        turn.release()
        _report_ready()
        await daemon.wait_until_done()
    _leave(0)


def _report_ready() -> None:
    try:
        os.write(1, f"\n{launcher.READY}".encode())
    except OSError:
        log.debug("The client that started the daemon has left")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)


def _leave(status: int) -> NoReturn:
    """Exit without waiting for worker threads, so that the store's lock ends with the process."""
    logging.shutdown()
    os._exit(status)
