"""How each agent is pointed at a gateway for one run, without editing any of its files."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from . import aider, claude_code, codex, opencode, standard
from .launch import Launch, Unobservable

__all__ = ["AGENTS", "Launch", "agent_named_by", "point"]

AGENTS: dict[str, Callable[[Launch], Awaitable[None]]] = {
    "claude": claude_code.point,
    "codex": codex.point,
    "opencode": opencode.point,
    "aider": aider.point,
    "other": standard.point,
}


def agent_named_by(command: str) -> str:
    name = Path(command).stem.lower()
    return name if name in AGENTS else "other"


async def point(launch: Launch, agent: str) -> None:
    """Where the agent's own endpoint cannot be told for sure, it is left alone, and a note says why."""
    try:
        await AGENTS[agent](launch)
    except Unobservable as cause:
        launch.notes.append(str(cause))
    launch.exempt_from_proxy()
