"""Chooses where a request's cache markers go."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from promptfreeze_protocol.models.requests import BoundaryName, Marker

from ..core.exchange import RequestSpec
from .encoding import sends, uses_long_ttl
from .transcript import Slot, Step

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
    if caching == "markers" and route.api != "openai-responses" and sends(route, "cache_control"):
        ttl = "1h" if long else "5m"
        return Marking(
            b',"cache_control":{"type":"ephemeral"' + (b',"ttl":"1h"}' if long else b"}"),
            {
                slot: Marker(boundary=name, messages=slot.piece, ttl=ttl)
                for slot, name in sorted(_moving(steps, ends, spec).items())
            },
        )
    system = steps[0].slot
    if caching == "breakpoints" and system and sends(route, "prompt_cache_breakpoint"):
        # It takes its TTL from the request's options. Implicit caching covers the history.
        ttl = "12h" if long and sends(route, "prompt_cache_options") else "30m"
        marker = Marker(boundary="kernel-end", messages=0, ttl=ttl)
        return Marking(b',"prompt_cache_breakpoint":{"mode":"explicit"}', {system: marker})
    return Marking(b"", {})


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
