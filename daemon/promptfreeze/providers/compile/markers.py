"""Chooses where a request's cache markers go."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import orjson

from promptfreeze.core.request import RequestSpec
from promptfreeze.core.routes import Facts
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.encoding import sends, uses_long_ttl
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.requests import BoundaryName, Marker

from .encoded_history import Slot, Step

_Place = BoundaryName | Literal["warm-prefix-end"]
_BY_PRIORITY: tuple[BoundaryName, ...] = ("request-end", "inherited-end", "branch-history-end", "kernel-end")


class Marking(NamedTuple):
    json: bytes
    """What is inserted at each slot."""
    markers: dict[Slot, Marker]
    """In the body's order."""


def choose_markers(steps: Sequence[Step], ends: dict[BoundaryName, int], spec: RequestSpec) -> Marking:
    """`ends` gives the number of messages before each boundary."""
    route, long = spec.route, uses_long_ttl(spec)
    caching, json = route.facts.caching, b"," + orjson.dumps(marker_for(route.facts, long))[1:-1]
    if caching == "markers" and api_named(route.api).takes_cache_control and sends(route, "cache_control"):
        return _marking(json, _moving(steps, ends, spec), "1h" if long else "5m")
    if caching == "breakpoints" and sends(route, "prompt_cache_breakpoint"):
        # They take their TTL from the request's options.
        ttl = "12h" if long and sends(route, "prompt_cache_options") else "30m"
        return _marking(json, _beside_implicit(steps, route.facts.look_back), ttl)
    return Marking(b"", {})


def marker_for(facts: Facts, long_ttl: bool) -> JsonObject:
    """The field that marks a block."""
    if facts.caching == "breakpoints":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if long_ttl else {})}


def is_within_reach(entry: int, markers: Iterable[int], look_back: int) -> bool:
    """Whether a marker at one of these positions finds the entry at that one."""
    return any(0 <= marker - entry < look_back for marker in markers)


def _marking(json: bytes, places: dict[Slot, _Place], ttl: str) -> Marking:
    markers = {slot: Marker(boundary=name, messages=slot.piece, ttl=ttl) for slot, name in places.items()}
    return Marking(json, dict(sorted(markers.items())))


def _beside_implicit(steps: Sequence[Step], look_back: int) -> dict[Slot, _Place]:
    """Implicit caching covers the history, but searches only the last few messages for an entry."""
    chosen: dict[Slot, _Place] = {steps[0].slot: "kernel-end"} if steps[0].slot else {}
    answered = steps[-1].warm
    if answered is not None and len(steps) - answered > look_back and (warm := steps[answered].slot):
        chosen.setdefault(warm, "warm-prefix-end")
    return chosen


def _moving(steps: Sequence[Step], ends: dict[BoundaryName, int], spec: RequestSpec) -> dict[Slot, _Place]:
    facts = spec.route.facts
    # Writing what no later request will repeat would only cost the premium.
    reusable = max(ends["request-end"] - spec.throwaway, 0)
    chosen: dict[Slot, _Place] = {}
    for name in _BY_PRIORITY:
        slot = steps[min(ends[name], reusable)].slot
        if slot and len(chosen) < facts.max_markers:
            chosen.setdefault(slot, "kernel-end" if slot.piece == 0 else name)
    answered = steps[-1].warm
    warm = None if answered is None else steps[answered].slot
    if warm and not is_within_reach(warm.position, (slot.position for slot in chosen), facts.look_back):
        if len(chosen) == facts.max_markers > 1:
            chosen.popitem()
        if len(chosen) < facts.max_markers:
            chosen[warm] = "warm-prefix-end"
    return chosen
