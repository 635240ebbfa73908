"""How a running daemon says where it listens, and how both ends prove who they are.

Every version must be able to read this file and make this handshake, or it could not replace
another. Fields may be added at the end.
"""

from __future__ import annotations

import os
import socket

from . import VERSION
from .home import Home
from .install import is_older
from .small_files import write_whole

TOKEN_BYTES = 64


class Address:
    def __init__(self, pid: int, version: str, endpoint: str, secret: bytes, proof: bytes) -> None:
        self.pid = pid
        self.version = version
        self.endpoint = endpoint
        """A loopback port, or the path of a Unix socket."""
        self.secret = secret
        """A client's first bytes."""
        self.proof = proof
        """The daemon's answer. Whatever took over a dead daemon's port does not know it."""

    @classmethod
    def fresh(cls, endpoint: str) -> Address:
        secret, proof = (os.urandom(TOKEN_BYTES // 2).hex().encode() for _ in range(2))
        return cls(os.getpid(), VERSION, endpoint, secret, proof)

    @classmethod
    def read(cls, home: Home) -> Address | None:
        """The latest daemon's address. That daemon may have died since."""
        try:
            with open(home.address_file, "rb") as file:
                pid, version, endpoint, secret, proof, store = file.read().split(b"\0")[:6]
            # In a copy of the folder, the file still names the daemon of the original.
            if os.path.samefile(store, home.state_folder):
                return cls(int(pid), version.decode(), os.fsdecode(endpoint), secret, proof)
        except (OSError, ValueError):
            pass
        return None

    def publish(self, home: Home) -> None:
        texts = (str(self.pid), self.version, self.endpoint)
        fields = [*map(os.fsencode, texts), self.secret, self.proof, os.fsencode(home.state_folder)]
        write_whole(home.address_file, b"\0".join(fields))

    @property
    def is_tcp(self) -> bool:
        return self.endpoint.isdecimal()

    @property
    def is_outdated(self) -> bool:
        return is_older(self.version, than=VERSION)

    def open_socket(self, timeout: float) -> socket.socket:
        """Connect without the handshake. Raises `OSError`."""
        connection = socket.socket(socket.AF_INET if self.is_tcp else socket.AF_UNIX)
        try:
            connection.settimeout(timeout)
            if self.is_tcp:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect(("127.0.0.1", int(self.endpoint)) if self.is_tcp else self.endpoint)
        except OSError:
            connection.close()
            raise
        return connection

    def dial(self, timeout: float = 10) -> socket.socket | None:
        """A blocking connection that is ready for `initialize`, if the daemon answers."""
        try:
            connection = self.open_socket(timeout)
        except OSError:
            return None
        answer = b""
        try:
            connection.sendall(self.secret)
            while len(answer) < TOKEN_BYTES and (more := connection.recv(TOKEN_BYTES - len(answer))):
                answer += more
        except OSError:
            pass
        if answer != self.proof:
            connection.close()
            return None
        connection.settimeout(None)
        return connection
