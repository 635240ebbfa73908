"""Chooses where a request's cache markers go."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from promptfreeze.core.request import RequestSpec
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.encoding import sends, uses_long_ttl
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
    caching = route.facts.caching
    if caching == "markers" and api_named(route.api).takes_cache_control and sends(route, "cache_control"):
        json = b',"cache_control":{"type":"ephemeral"' + (b',"ttl":"1h"}' if long else b"}")
        return _marking(json, _moving(steps, ends, spec), "1h" if long else "5m")
    if caching == "breakpoints" and sends(route, "prompt_cache_breakpoint"):
        # They take their TTL from the request's options.
        ttl = "12h" if long and sends(route, "prompt_cache_options") else "30m"
        json = b',"prompt_cache_breakpoint":{"mode":"explicit"}'
        return _marking(json, _beside_implicit(steps, route.facts.look_back), ttl)
    return Marking(b"", {})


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
    if warm and not any(0 <= slot.position - warm.position < facts.look_back for slot in chosen):
        if len(chosen) == facts.max_markers > 1:
            chosen.popitem()
        if len(chosen) < facts.max_markers:
            chosen[warm] = "warm-prefix-end"
    return chosen
