"""The copy of promptfreeze that this process runs from. A user may have several, on different Pythons."""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
MODULE_ENTRY = "_module"
"""`promptfreeze _module NAME` is `python -m NAME` for our own modules, also where there is no Python."""
is_command = False
"""Whether this process is `promptfreeze` itself, and not a program that imports the client."""


def own_command() -> list[str]:
    """The arguments that run this install's `promptfreeze`, whatever the folder and the environment.

    Empty inside a frozen application, whose executable is neither Python nor us.
    """
    if getattr(sys, "frozen", False):
        return [sys.executable] if is_command else []
    import site

    # -I would hide a `pip install --user`, which is where we then are ourselves.
    isolation = "-EP" if site.USER_SITE and FOLDER.startswith(site.USER_SITE) else "-I"
    return [sys.executable, isolation, "-Xutf8", "-m", "promptfreeze"]


def is_older(version: str, than: str) -> bool:
    return version != than and _release(version) < _release(than)


def _release(version: str) -> tuple[list[int], bool, list[int]]:
    """Orders versions: 0.9.0 < 0.10.0rc1 < 0.10.0rc2 < 0.10.0."""
    import re

    numbers, *suffix = re.split(r"\.?[^\d.]", version, maxsplit=1)
    release, candidate = ([int(n) for n in re.findall(r"\d+", text)] for text in (numbers, "".join(suffix)))
    return release, not suffix, candidate
