"""Where a user's config, state and socket are.

The relay loads this at every editor start, so paths are kept as strings: `pathlib` and
`platformdirs` would take most of its time budget.
"""

from __future__ import annotations

import os
import sys

from .last_start import LastStart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

_NAME = "promptfreeze"


class Home:
    """One store has one daemon. All that a client needs to find it is under the store's folder."""

    def __init__(self, config_file: str, state_folder: str) -> None:
        self.config_file = config_file
        self.state_folder = state_folder
        self.rival_config: str | None = None
        """A second config file, which this client's environment names, and the store does not use."""
        # Not XDG_RUNTIME_DIR: an editor and a terminal often disagree about it.
        self.runtime_folder = os.path.join(state_folder, "run")
        self.address_file = os.path.join(self.runtime_folder, "address")

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Home:
        root = os.path.abspath(os.path.expanduser(path))
        return cls(os.path.join(root, "config.toml"), os.path.join(root, "state"))

    @classmethod
    def from_environment(cls) -> Home:
        return cls._as_named().with_shared_config()

    @classmethod
    def _as_named(cls) -> Home:
        if chosen := os.environ.get("PROMPTFREEZE_HOME"):
            return cls.at(chosen)
        if sys.platform == "win32":
            return cls.at(_folder("LOCALAPPDATA", "~/AppData/Local"))
        if sys.platform == "darwin":
            return cls.at(f"~/Library/Application Support/{_NAME}")
        config_file = os.path.join(_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")
        return cls(config_file, _folder("XDG_STATE_HOME", "~/.local/state"))

    def with_shared_config(self) -> Home:
        """A store has one config, whatever each client's environment names.

        It stays the one that the last daemon used, unless that does not exist and ours does.
        """
        last = LastStart.read(self.state_folder)
        if last is None or last.config_file == self.config_file:
            return self
        shared = Home(last.config_file, self.state_folder)
        if _has_content(self.config_file):
            if not _has_content(last.config_file):
                return self
            if not os.path.samefile(self.config_file, last.config_file):
                shared.rival_config = self.config_file
        return shared

    @property
    def config_path(self) -> Path:
        return _path(self.config_file)

    @property
    def state_dir(self) -> Path:
        return _path(self.state_folder)

    @property
    def runtime_dir(self) -> Path:
        return _path(self.runtime_folder)

    @property
    def log_path(self) -> Path:
        return self.state_dir / "daemon.log"

    def make_private(self) -> None:
        """Create the state and runtime folders, closed to other users. Raises `OSError`."""
        for folder in (self.state_folder, self.runtime_folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            if sys.platform == "win32":
                continue
            status = os.stat(folder)
            if status.st_uid != os.geteuid():
                raise PermissionError(f"{folder} belongs to another user")
            if status.st_mode & 0o077:
                os.chmod(folder, 0o700)

    def __repr__(self) -> str:
        return f"Home({self.config_file!r}, {self.state_folder!r})"


def _folder(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative path.
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), _NAME)


def _has_content(file: str) -> bool:
    try:
        return os.stat(file).st_size > 0
    except OSError:
        return False


def _path(text: str) -> Path:
    from pathlib import Path

    return Path(text)
