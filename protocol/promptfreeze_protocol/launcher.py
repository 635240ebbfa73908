"""Finding, starting and stopping the daemon. Everything here blocks.

Attaching to a running daemon is the relay's hot path, so all other imports wait until needed.
"""

from __future__ import annotations

import os
import socket
import sys

from . import PROTOCOL_VERSION, VERSION, git_settings, install, network
from .address import Address
from .home import Home
from .last_start import LastStart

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
    try:
        connection.sendall(network.announcement())
    except OSError:
        connection.close()
        raise unavailable("The daemon closed the connection. Try again.") from None
    return connection


def _attach(home: Home, start: bool, timeout: float) -> socket.socket:
    try:
        if start or os.path.exists(home.state_folder):
            home.make_private()
            git_settings.record(home)
    except OSError as error:
        raise unavailable(f"The state folder cannot be used: {error}. Set PROMPTFREEZE_HOME.") from None
    if start:
        home = with_one_config(home)
    address = Address.read(home)
    if address and not (start and _wants_another(home, address)) and (connection := address.dial(timeout)):
        return connection
    if not start:
        raise unavailable("The daemon is not running.")
    # Another client may stop or replace the daemon between its start and our connection.
    for _ in range(3):
        _start(home)
        if (address := Address.read(home)) and (connection := address.dial(timeout)):
            return connection
    raise unavailable(f"The daemon started but does not answer. See {home.log_path}.")


def must_be_replaced(home: Home, address: Address) -> bool:
    """Whether a daemon of this install, with this config, takes over from the one at `address`."""
    last = LastStart.read(home.state_folder)
    if last is None or last.pid != address.pid:
        return address.is_outdated
    if not last.is_installed:
        return True
    if install.is_older(VERSION, than=address.version):
        return False
    return address.is_outdated or last.config_file != home.config_file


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


def with_one_config(home: Home) -> Home:
    """Refuses if this program's environment names a second config for the store."""
    home = home.with_shared_config()
    if home.rival_config:
        from .errors import Reason, Refusal

        raise Refusal(
            Reason.CONFIG_INVALID,
            f"There are two config files for one store: the daemon uses {home.config_file}, and this "
            f"program's environment names {home.rival_config}. Merge them, and delete one.",
        )
    return home


def _wants_another(home: Home, address: Address) -> bool:
    last = LastStart.read(home.state_folder)
    if last and last.pid == address.pid and last.is_installed:
        if last.config_file != home.config_file:
            return True
        if _is_guest_of(last):
            return False
    return must_be_replaced(home, address)


def _is_guest_of(last: LastStart) -> bool:
    """An application's copy of the client must not interrupt the user's install, or migrate its store."""
    is_elsewhere = last.folder != install.FOLDER
    return is_elsewhere and not install.is_command and last.protocol_version == PROTOCOL_VERSION


def _start(home: Home) -> None:
    command = install.own_command()
    last = LastStart.read(home.state_folder)
    if last and last.is_installed and last.command and last.command != command:
        # A newer install may have moved the store to a format that only it can open.
        is_better = not command or _is_guest_of(last) or install.is_older(VERSION, than=last.version)
        if is_better and _run(last.command, home) is None:
            return
    if not command:
        raise unavailable("This application holds no daemon. Install promptfreeze, and run it once.")
    if cause := _run(command, home):
        raise unavailable(f"The daemon could not start: {cause}")


def _run(command: list[str], home: Home) -> str | None:
    """Run the daemon's entry until it says that a daemon listens. Returns the cause if none does."""
    import subprocess

    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        child = subprocess.Popen(
            [*command, DAEMON_ENTRY, home.config_file, home.state_folder],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=home.state_folder,
            env={"PATH": os.defpath} | {name: os.environ[name] for name in _INHERITED if name in os.environ},
            start_new_session=True,
            creationflags=creation_flags,
        )
    except OSError as error:
        return str(error)
    assert child.stdout
    output, ready = b"", f"\n{READY}".encode()
    with child.stdout:
        # Not to its end: on Windows, a virtual environment's python.exe holds it open while the daemon runs.
        while not output.endswith(ready) and (more := child.stdout.read(4096)):
            output += more
    if sys.platform != "win32":
        child.wait()  # The daemon is its child, and it has already left.
    if output.endswith(ready):
        return None
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line or f"it ended without a word. See {home.log_path}."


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
