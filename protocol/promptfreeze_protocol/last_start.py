"""What a store remembers of its latest daemon, so that all clients agree on how to start the next."""

from __future__ import annotations

import os

from . import PROTOCOL_VERSION, VERSION, install
from .small_files import write_whole

_FILE = "last-start"
_FORMAT = "1"


class LastStart:
    def __init__(
        self, pid: str, version: str, protocol: str, config_file: str, folder: str, *command: str
    ) -> None:
        self.pid = int(pid)
        self.version = version
        self.protocol_version = int(protocol)
        self.config_file = config_file
        self.folder = folder
        """Where its install has its code."""
        self.command = list(command)

    @classmethod
    def read(cls, state_folder: str) -> LastStart | None:
        try:
            with open(os.path.join(state_folder, _FILE), "rb") as file:
                file_format, store, *fields = os.fsdecode(file.read()).split("\0")
            # In a copy of the folder, the file still speaks of the original.
            if file_format == _FORMAT and os.path.samefile(store, state_folder):
                return cls(*fields)
        except (OSError, ValueError, TypeError):
            pass
        return None

    @staticmethod
    def record(state_folder: str, config_file: str) -> None:
        """Note this process as the store's daemon."""
        about = (str(os.getpid()), VERSION, str(PROTOCOL_VERSION), config_file, install.FOLDER)
        fields = (_FORMAT, state_folder, *about, *install.own_command())
        write_whole(os.path.join(state_folder, _FILE), os.fsencode("\0".join(fields)))

    @property
    def is_installed(self) -> bool:
        """A daemon outlives the removal of its install, and then fails at its next import."""
        return all(map(os.path.exists, (self.folder, *self.command[:1])))
