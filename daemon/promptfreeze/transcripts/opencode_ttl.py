"""OpenCode's messages do not say for how long a write is kept, which sets its price. Its config does."""

import os
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from promptfreeze.core.transcripts import Environment

from .reader import MISSHAPEN, folder_in

_NAMES = ("opencode.json", "opencode.jsonc")


@define
class LongTtls:
    _environment: Environment
    _known: dict[tuple[str, str, str], float | None] = Factory(dict)

    def since(self, project: str, provider: str, model: str) -> float | None:
        """When the file that asks for one hour was last saved. None if the TTL is the short one."""
        if (key := (project, provider, model)) not in self._known:
            self._known[key] = self._look_up(*key)
        return self._known[key]

    def _look_up(self, project: str, provider: str, model: str) -> float | None:
        # Slow to import, and only users of OpenCode need it.
        from promptfreeze.adapters.tuning.edits import read_settings, value_at

        home = Path(self._environment.home)
        own = folder_in(self._environment, "XDG_CONFIG_HOME", home / ".config") / "opencode"
        keys = ("provider", provider, "models", model, "options", "cacheControl")
        for path in (folder / name for folder in (Path(project), own) for name in reversed(_NAMES)):
            with suppress(OSError, *MISSHAPEN):
                if os.path.isfile(path) and (control := value_at(path, read_settings(path), keys)):
                    return path.stat().st_mtime if control.get("ttl") == "1h" else None
        return None
