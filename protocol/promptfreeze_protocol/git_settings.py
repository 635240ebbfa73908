"""The variables that tell git where a user's ignore rules are.

The daemon has no client's environment, and an editor's often differs from a terminal's. So each client
notes its own in the state folder, one line each, and the daemon heeds them all.
"""

from __future__ import annotations

import os

from .home import Home

_PATHS = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
_MOST_KEPT = 16


def file_of(home: Home) -> str:
    return os.path.join(home.runtime_folder, "git-settings")


def own() -> dict[str, str]:
    settings = {name: os.path.abspath(os.environ[name]) for name in _PATHS if os.environ.get(name)}
    # Other keys that are set this way may hold credentials.
    numbers = [
        name.removeprefix("GIT_CONFIG_KEY_")
        for name, key in sorted(os.environ.items())
        if name.startswith("GIT_CONFIG_KEY_") and key.lower().startswith(("core.excludesfile", "include"))
    ]
    for at, number in enumerate(numbers):
        settings["GIT_CONFIG_COUNT"] = str(at + 1)
        for prefix in ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"):
            settings[f"{prefix}{at}"] = os.environ.get(prefix + number, "")
    return settings


def record(home: Home) -> None:
    """Raises `OSError`."""
    if not (settings := own()):
        return
    line = b"\t".join(f"{name}={value}".encode("unicode_escape") for name, value in settings.items())
    with open(file_of(home), "a+b") as file:
        file.seek(0)
        if line not in file.read().splitlines()[-_MOST_KEPT:]:
            file.write(line + b"\n")


def parse(text: str) -> list[dict[str, str]]:
    def setting(field: str) -> tuple[str, str]:
        name, _, value = field.encode().decode("unicode_escape", "replace").partition("=")
        return name, value

    return [dict(map(setting, line.split("\t"))) for line in text.splitlines()[-_MOST_KEPT:] if line]
