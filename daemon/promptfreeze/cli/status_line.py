"""Claude Code's status line. It runs after every message, so it imports next to nothing, and never waits."""

from __future__ import annotations

import json
import sys
import time

from promptfreeze.core import wording
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATIENCE_SECONDS = 0.15
_MOST_FILES = 2
_RECENT_SECONDS = 3600


def main() -> None:
    try:
        session = json.loads(sys.stdin.buffer.read())
        session_id = str(session["session_id"])
    except (ValueError, LookupError, TypeError, RecursionError):
        line = "promptfreeze statusline takes Claude Code's JSON on its input. See its --help."
    else:
        line = " · ".join(_parts(_recorded(session_id), session.get("prompt_cache"), time.time()))
    printable = "".join(each if each.isprintable() else "?" for each in line)
    sys.stdout.buffer.write(f"{printable}\n".encode())


def _recorded(session_id: str) -> Any:
    try:
        with BlockingClient.connect(start=False, timeout=_PATIENCE_SECONDS) as client:
            return client.request("getSessionCache", {"sessionId": session_id})
    except Refusal as refusal:
        if "not running" in refusal.message:
            _start_daemon()
        return {}


def _start_daemon() -> None:
    """For the next call. This one does not wait for it."""
    import contextlib
    import subprocess

    from promptfreeze_protocol.install import MODULE_ENTRY, own_command

    with contextlib.suppress(OSError):
        subprocess.Popen(
            [*own_command(), MODULE_ENTRY, __name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )


def _parts(known: Any, told: Any, now: float) -> list[str]:
    """Claude Code knows of a request a moment before its transcript does, and only we know of pings."""
    told_until = told.get("expires_at") if isinstance(told, dict) else None
    until = max(known.get("warmUntil") or 0, told_until if isinstance(told_until, int | float) else 0)
    cold_cost = known.get("coldCost")
    if now < until < now + 86_400:
        minutes, seconds = divmod(int(until - now), 60)
        parts = [f"cache warm {minutes}:{seconds:02}"]
        parts += [f"+{wording.dollars(cold_cost)} if it goes cold"] if cold_cost else []
    elif until:
        parts = ["cache cold", *([f"next request +{wording.dollars(cold_cost)}"] if cold_cost else [])]
    else:
        parts = ["cache: no request yet" if known.get("following") else "cache unknown"]
    if (miss := known.get("lastMiss")) and now - miss["at"] < _RECENT_SECONDS:
        loss = wording.dollars(miss["lostCost"]) if "lostCost" in miss else wording.tokens(miss["lostTokens"])
        parts.append(f"last miss {loss} ({miss['reason'].replace('_', ' ')})")
    if stale := known.get("staleFiles"):
        more = f" +{len(stale) - _MOST_FILES}" if len(stale) > _MOST_FILES else ""
        parts.append(f"stale: {', '.join(stale[:_MOST_FILES])}{more}")
    if known.get("following") is False and "taskId" not in known:
        parts.append("`promptfreeze import` adds prices")
    return parts


if __name__ == "__main__":
    BlockingClient.connect().close()
