"""Claude Code's records of the requests themselves: their start, settings, tools and messages."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from promptfreeze_protocol.models.causes import Cause

from .changes import shape_changes
from .reader import MISSHAPEN, Record, name, seconds

_UNANSWERED_KEPT = 3
_SHAPES_KEPT = 8
# A list of messages is one string, with this many characters for each.
_WIDTH = 8


class Sent(NamedTuple):
    started_at: float
    settings: dict[str, str]
    changes: tuple[Cause, ...]
    """Since the last request that was answered."""


class SentRequests:
    def __init__(self, state: Record, record_at: Callable[[int], Any]) -> None:
        self._state, self._record_at = state, record_at
        self._shapes: dict[str, int] = state.setdefault("shapes", {})
        self._unanswered: dict[str, Record] = state.setdefault("unanswered", {})

    def note_shape(self, shape_hash: str, offset: int) -> None:
        self._shapes.pop(shape_hash, None)
        self._shapes[shape_hash] = offset
        if len(self._shapes) > _SHAPES_KEPT:
            del self._shapes[next(iter(self._shapes))]

    def note_request(self, record: Record) -> None:
        request_id, shape_hash = name(record["id"]), record.get("shapeHash")
        self._unanswered[request_id] = {
            "id": request_id,
            "at": seconds(record["timestamp"]),
            "shape": shape_hash if shape_hash in self._shapes else None,
            "settings": _settings(record.get("params") or {}),
            "messages": self._messages(record),
        }
        if len(self._unanswered) > _UNANSWERED_KEPT:
            del self._unanswered[next(iter(self._unanswered))]

    def is_awaited(self, request_id: str | None) -> bool:
        return request_id in self._unanswered

    def answer(self, request_id: str | None) -> Sent | None:
        """Make this request the last turn. None in a version that keeps no record of requests."""
        before, now = self._state.get("sent"), self._unanswered.pop(request_id or "", None)
        self._state["sent"] = now
        if now is None:
            return None
        return Sent(now["at"], now["settings"], self._changes(before, now) if before else ())

    def _changes(self, before: Record, now: Record) -> tuple[Cause, ...]:
        changes: tuple[Cause, ...] = ()
        if before["shape"] != now["shape"]:
            with suppress(*MISSHAPEN):
                old, new = (self._record_at(self._shapes[each["shape"]])["shape"] for each in (before, now))
                changes = shape_changes(old, new)
        if before["messages"] and now["messages"] and not now["messages"].startswith(before["messages"]):
            changes += (_history_change(before["messages"], now["messages"]),)
        return changes

    def _messages(self, record: Record) -> str | None:
        """A request lists only the messages that it does not keep from its base."""
        keep, last, kept = record.get("keep", 0), self._state.get("sent"), ""
        if keep:
            base = (
                last
                if last and last["id"] == record.get("base")
                else self._unanswered.get(record.get("base", ""))
            )
            if not base or base["messages"] is None:
                return None
            kept = base["messages"][: keep * _WIDTH]
        return kept + "".join([f"{crc32(each.encode()):08x}" for each in record.get("tail", ())])


def _settings(params: Record) -> dict[str, str]:
    thinking = params.get("thinking") or {}
    return {
        "effort": name((params.get("output_config") or {}).get("effort") or "default"),
        "thinking": name(f"{thinking.get('type', 'disabled')} {thinking.get('budget_tokens', '')}".strip()),
        "speed": name(params.get("speed") or "standard"),
    }


def _history_change(old: str, new: str) -> Cause:
    """Nothing is planned about a change that leaves the later history standing, to be paid for again."""
    shared = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new)) // _WIDTH
    old, new = old[shared * _WIDTH :], new[shared * _WIDTH :]
    if any(old[at : at + _WIDTH] in new for at in range(_WIDTH, len(old), _WIDTH)):
        return Cause(kind="history_changed", message=shared)
    return Cause(kind="edited" if len(old) == _WIDTH else "rewound", message=shared)
