"""Finding, starting and stopping the daemon. Everything here blocks.

Attaching to a running daemon is the relay's hot path, so all other imports wait until needed.
"""

from __future__ import annotations

import os
import socket
import sys

from .address import Address
from .home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    import psutil

    from .errors import Refusal

DAEMON_ENTRY = "_daemon"
READY = "ready"
_DIAL_SECONDS = _STOP_SECONDS = 10
# Only what Python and the operating system need. Keys, proxies and PYTHON* settings belong to
# whichever client came first, and must not reach the daemon that all clients share.
_INHERITED = ("HOME", "USERPROFILE", "SYSTEMROOT", "TEMP", "APPDATA", "PYTHONUSERBASE")


def connect(home: Home, start: bool = True, timeout: float | None = None) -> socket.socket:
    """A connection to the daemon. With `start`, a missing or outdated daemon is replaced first."""
    connection = _attach(home, start, timeout or _DIAL_SECONDS)
    connection.settimeout(timeout)
    return connection


def _attach(home: Home, start: bool, timeout: float) -> socket.socket:
    try:
        if start or os.path.exists(home.state_folder):
            home.make_private()
    except OSError as error:
        raise unavailable(f"The state folder cannot be used: {error}. Set PROMPTFREEZE_HOME.") from None
    address = Address.read(home)
    if address and not (start and address.is_outdated) and (connection := address.dial(timeout)):
        return connection
    if not start:
        raise unavailable("The daemon is not running.")
    # Another client may stop or replace the daemon between its start and our connection.
    for _ in range(3):
        _start(home)
        if (address := Address.read(home)) and (connection := address.dial(timeout)):
            return connection
    raise unavailable(f"The daemon started but does not answer. See {home.log_path}.")


def stop_daemon(home: Home) -> bool:
    """End the daemon, by force if it hangs, and return once it has exited. False if none ran."""
    address = Address.read(home)
    if address is None:
        return False
    process = daemon_process(home)
    asked = _ask_to_stop(address)
    if process is None and asked:
        return True
    import contextlib

    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        if process and not asked:
            process.terminate()
        if process and not wait_for_exit(process):
            process.kill()
            wait_for_exit(process)
    # A killed daemon leaves its address, which a client would take for a crash, and undo.
    if (left := Address.read(home)) and left.pid == address.pid:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(home.address_file)
    return process is not None


def daemon_process(home: Home) -> psutil.Process | None:
    """The daemon's process, checked by its command line, since a dead daemon's pid gets reused."""
    import psutil

    if address := Address.read(home):
        try:
            process = psutil.Process(address.pid)
            entry, _, state_folder = process.cmdline()[-3:]
            if entry == DAEMON_ENTRY and os.path.samefile(state_folder, home.state_folder):
                return process
        except (psutil.Error, OSError, ValueError):
            pass
    return None


def wait_for_exit(process: psutil.Process) -> bool:
    import time

    import psutil

    deadline = time.monotonic() + _STOP_SECONDS
    try:
        # In a container, nothing may ever reap it. A zombie holds its files while a thread is left.
        while process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        ):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
    except psutil.NoSuchProcess:
        pass
    return True


def unavailable(message: str) -> Refusal:
    from .errors import Reason, Refusal

    return Refusal(Reason.DAEMON_UNAVAILABLE, message)


def _start(home: Home) -> None:
    """Run the daemon's entry, which closes its output once a daemon listens, or prints why none does."""
    import site
    import subprocess

    # -I would hide a `pip install --user`, which is where we then are ourselves.
    isolation = "-EP" if site.USER_SITE and __file__.startswith(site.USER_SITE) else "-I"
    command = [sys.executable, isolation, "-Xutf8", "-m", "promptfreeze"]
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        child = subprocess.Popen(
            [*command, DAEMON_ENTRY, home.config_file, home.state_folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=home.state_folder,
            env={"PATH": os.defpath} | {name: os.environ[name] for name in _INHERITED if name in os.environ},
            start_new_session=True,
            creationflags=creation_flags,
        )
    except OSError as error:
        raise unavailable(f"The daemon could not start: {error}") from None
    assert child.stdout
    with child.stdout:
        output = child.stdout.read().decode(errors="replace").strip()
    if sys.platform != "win32":
        child.wait()  # The daemon is its child, and it has already left.
    if not output.endswith(READY):
        cause = output.rpartition("\n")[2] or f"it ended without a word. See {home.log_path}."
        raise unavailable(f"The daemon could not start: {cause}")


def _ask_to_stop(address: Address) -> bool:
    from .blocking import BlockingClient
    from .errors import Refusal

    connection = address.dial(_STOP_SECONDS)
    if connection is None:
        return False
    connection.settimeout(_STOP_SECONDS)
    try:
        with BlockingClient(connection) as client:
            client.request("stopDaemon")
    except Refusal:
        return False
    return True
