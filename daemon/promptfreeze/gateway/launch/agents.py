"""How each agent is pointed at a gateway for one run, without editing any of its files."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from . import aider, claude_code, codex, opencode, standard
from .command import Launch, Unobservable

__all__ = ["AGENTS", "Launch", "point"]

AGENTS: dict[str, Callable[[Launch], Awaitable[None]]] = {
    "claude": claude_code.point,
    "codex": codex.point,
    "opencode": opencode.point,
    "aider": aider.point,
    "other": standard.point,
}
# A program's or a package's name, perhaps with a version.
_NAME = re.compile(r"(claude|codex|opencode|aider)(-code|-ai|-chat)?(\.\w+|(@|==).*)?")
_RUNNER = re.compile(r"(npx|bunx|pnpx|uvx|python[\d.]*)(\.\w+)?")


async def point(launch: Launch, agent: str | None = None) -> None:
    """Where the agent's own endpoint cannot be told for sure, it is left alone, and a note says why."""
    named = _recognise(launch)
    try:
        await AGENTS[agent or named](launch)
    except Unobservable as cause:
        launch.notes.append(str(cause))
    launch.notes = list(dict.fromkeys(launch.notes))
    launch.exempt_from_proxy()


def _recognise(launch: Launch) -> str:
    words, at = launch.command, 0
    if _RUNNER.fullmatch(Path(words[0]).name.lower()):
        at = next((at for at, word in enumerate(words) if at and not word.startswith("-")), 0)
    found = _NAME.fullmatch(Path(words[at]).name.lower())
    if not found or words[at].endswith(".py"):
        return "other"
    launch.runner, launch.command = words[:at], words[at:]
    return found[1]
