"""What the agent's own request would have read and written. Freezing's saving is counted against that."""

from collections.abc import Sequence
from itertools import accumulate

from promptfreeze.core.freezing.record import FrozenPrompt, OwnEntry
from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.prompt.line_diff import common_length
from promptfreeze.providers.compile.markers import is_within_reach
from promptfreeze.providers.compile.raw_markers import TOOLS, Layout, Spot
from promptfreeze_protocol.models.observed import Unfrozen

from .reading import AgentRequest, text_of

_ENTRIES_KEPT = 24


def follow_own_cache(
    request: AgentRequest, layout: Layout, before: FrozenPrompt | None, idle_seconds: float
) -> tuple[Unfrozen, tuple[str, ...], tuple[OwnEntry, ...]]:
    """Also gives the prompt's `own_start` and `own_entries` after this request."""
    turn, facts, parts = request.turn, layout.facts, request.parts
    key = request.body.get("prompt_cache_key") if facts.cache_key == "partitions" else None
    texts = [
        "".join(tool.definition for tool in turn.opening.tools),
        *(text_of(b.value) for b in parts.system),
    ]
    start = (short_hash(f"{key} {texts[0]}"), *map(short_hash, texts[1:]))
    ends = [0, *accumulate([*map(estimate_tokens, texts), *(message.tokens for message in turn.messages)])]
    same = common_length(before.own_start + before.messages, start + turn.hashes) if before else 0
    repeats_all = before is not None and same >= len(before.own_start) + len(before.messages)
    has_long_ttl = parts.long_ttl or layout.has_long_marker
    ttl = facts.long_ttl_seconds if has_long_ttl else facts.ttl_seconds
    has_expired = before is not None and before.long_ttl and idle_seconds >= (ttl or float("inf"))

    pieces = start + turn.hashes
    earlier = before.own_entries if before and not has_expired else ()
    entries, aside = _sorted_out(earlier, pieces, same, idle_seconds, ttl)
    read: int | None
    if facts.caching == "implicit":
        own = [OwnEntry(len(pieces), ends[-1], 0)]
        written, read = 0, None if repeats_all or before is None else ends[same]
        if before and read is not None and 0 < same < len(start):
            kept = common_length(before.told_system(), turn.opening.system)
            read = ends[1] + estimate_tokens(turn.opening.system[:kept])
        if read is not None:
            read = max([read, *(each.tokens for each in entries)])
    else:
        own = _own_entries(layout, len(start), ends)
        # OpenAI looks back over the ends of the user's messages, which are about every other block.
        reach = facts.look_back * (1 if facts.caching == "markers" else 2)
        positions = [each.position for each in own]
        found = [each for each in entries if is_within_reach(each.position, positions, reach)]
        if before is None:
            found = [each for each in own if each.pieces <= len(start)]
        read = max((each.tokens for each in found), default=0)
        written = max((each.tokens for each in own), default=0)
        is_unknown = before is None and turn.answered and written == ends[-1]
        if is_unknown or (repeats_all and read == ends[same]):
            read = None
    entries = sorted({*entries, *(each._replace(prefix=_prefix(pieces, each)) for each in own)})
    entries = entries[:2] + entries[2:][-_ENTRIES_KEPT:] + aside[-_ENTRIES_KEPT:]
    whole = max(1, ends[-1])
    estimate = Unfrozen(
        read_share=None if read is None else min(1, read / whole),
        cached_share=written / whole,
        long_ttl=has_long_ttl,
    )
    return estimate, start, tuple(entries)


def _sorted_out(
    earlier: Sequence[OwnEntry], pieces: Sequence[str], same: int, idle_seconds: float, ttl: float | None
) -> tuple[list[OwnEntry], list[OwnEntry]]:
    """Those that this request begins with, and those that a later one still might, the latest last."""
    fitting, aside = [], []
    for each in earlier:
        seconds = (each.aside_seconds or 0) + idle_seconds
        if each.aside_seconds is None and each.pieces <= same:
            fitting.append(each)
        elif ttl is None or seconds < ttl:
            if each.aside_seconds is not None and each.prefix == _prefix(pieces, each):
                fitting.append(each._replace(aside_seconds=None))
            else:
                aside.append(each._replace(aside_seconds=seconds))
    return fitting, sorted(aside, key=lambda each: -(each.aside_seconds or 0))


def _prefix(pieces: Sequence[str], entry: OwnEntry) -> str:
    return short_hash("".join(pieces[: entry.pieces]))


def _own_entries(layout: Layout, start: int, ends: list[int]) -> list[OwnEntry]:
    spots, positions = layout.spots, layout.collapsed_positions()

    def entry(spot: Spot) -> OwnEntry:
        if spot.message < 0:
            pieces = 1 if spot.message == TOOLS else spot.position - len(layout.request.tools) + 2
            return OwnEntry(pieces, ends[pieces], positions[spot.position])
        pieces = start + spot.message + 1
        # A marker within a message is there because the rest of it may change.
        is_inside = spot is not spots[-1] and spots[spot.position + 1].message == spot.message
        return OwnEntry(pieces - is_inside, ends[pieces], positions[spot.position])

    marked = [spot for spot, _ in layout.marked] + (spots[-1:] if layout.marks_its_end else [])
    return [*map(entry, marked)]
