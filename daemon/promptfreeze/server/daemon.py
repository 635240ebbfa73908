"""The daemon on an event loop: its listener, its connections, and when it leaves."""

import asyncio
import hmac
import logging
import os
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from promptfreeze.app.app import App
from promptfreeze_protocol import VERSION
from promptfreeze_protocol.address import TOKEN_BYTES, Address
from promptfreeze_protocol.framing import READ_BYTES
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.last_start import LastStart

from .rpc.connection import Connection

log = logging.getLogger(__name__)
_HANDSHAKE_SECONDS = 10
_FIRST_CLIENT_SECONDS = 5
_SOCKET_NAME = "daemon.sock"
_SHORT_FOLDER_PREFIX = "promptfreeze-"


class Daemon:
    def __init__(self, app: App, address: Address) -> None:
        self.app = app
        self._address = address
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._had_client = False
        self._closing = False
        self._changed = asyncio.Event()
        app.on_config_change(lambda *_: self._changed.set())

    async def wait_until_done(self) -> None:
        """Return when asked to stop, or after the configured time with nothing to do."""
        idle = asyncio.create_task(self._stop_when_idle())
        try:
            await self.app.stop_requested.wait()
        finally:
            idle.cancel()

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        secret = b""
        with suppress(OSError, EOFError):
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                secret = await reader.readexactly(TOKEN_BYTES)
        if (
            self._closing
            or self.app.stop_requested.is_set()
            or not hmac.compare_digest(secret, self._address.secret)
        ):
            writer.close()
            return
        # The client counts from here on, so an idle daemon cannot leave before its `initialize`.
        writer.write(self._address.proof)
        connection = Connection(self.app, reader, writer)
        self._connections[connection] = task = asyncio.create_task(connection.serve())
        self._had_client = True
        self._changed.set()
        task.add_done_callback(lambda _: self._forget(connection))

    async def disconnect_all(self) -> None:
        self._closing = True
        for connection in self._connections:
            connection.hang_up()
        if self._connections:
            await asyncio.wait(self._connections.values())

    def _forget(self, connection: Connection) -> None:
        del self._connections[connection]
        self._changed.set()

    async def _stop_when_idle(self) -> None:
        while True:
            self._changed.clear()
            patience = max(
                self.app.config.idle_exit_seconds, 0 if self._had_client else _FIRST_CLIENT_SECONDS
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self._connections else patience):
                    await self._changed.wait()
            if not self._changed.is_set() and not self.app.busy:
                log.info("Leaving after %g idle seconds", patience)
                self.app.stop_requested.set()
                return


@asynccontextmanager
async def running(home: Home, clock: Callable[[], float] = time.time) -> AsyncIterator[Daemon]:
    """Serve the store at `home`. The caller holds its lock."""
    _remove_address(home)
    async with AsyncExitStack() as stack:
        app = App(home, clock=clock)
        # It goes last, so that a daemon that is stuck in closing can be found.
        stack.callback(_remove_address, home, os.getpid())
        stack.push_async_callback(app.close)
        listener, endpoint = _bind(home, tcp=app.config.transport == "tcp")
        address = Address.fresh(endpoint)
        daemon = Daemon(app, address)
        stack.push_async_callback(daemon.disconnect_all)
        server = await asyncio.start_server(daemon.accept, sock=listener, limit=READ_BYTES, backlog=1024)
        stack.callback(server.close)
        LastStart.record(home.state_folder, home.config_file)
        address.publish(home)
        log.info("promptfreeze %s is listening, as process %d", VERSION, address.pid)
        yield daemon
    log.info("Stopped")


def _bind(home: Home, tcp: bool) -> tuple[socket.socket, str]:
    if tcp or sys.platform == "win32":
        # Only with the protocol named does asyncio turn off Nagle's delay on accepted sockets.
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        return listener, str(listener.getsockname()[1])
    listener = socket.socket(socket.AF_UNIX)
    path = home.runtime_dir / _SOCKET_NAME
    path.unlink(missing_ok=True)
    try:
        listener.bind(str(path))
    except OSError:  # A socket's path is limited to about 100 bytes, and some file systems hold no sockets.
        path = Path(tempfile.mkdtemp(prefix=_SHORT_FOLDER_PREFIX, dir="/tmp")) / _SOCKET_NAME
        listener.bind(str(path))
    return listener, str(path)


def _remove_address(home: Home, of_pid: int | None = None) -> None:
    """Remove what a daemon put up to be found by."""
    address = Address.read(home)
    # If the state folder was deleted under this daemon, the address is its successor's.
    if address is None or of_pid not in (None, address.pid):
        return
    with suppress(OSError):
        os.unlink(home.address_file)
        if not address.is_tcp:
            path = Path(address.endpoint)
            path.unlink(missing_ok=True)
            if path.parent.name.startswith(_SHORT_FOLDER_PREFIX):
                path.parent.rmdir()
