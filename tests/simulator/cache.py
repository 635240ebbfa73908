"""The three kinds of prefix cache. A lookup changes nothing until its writes are committed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .billing import Usage
from .prompt import CHARS_PER_TOKEN, Prompt, dumps

# A 24h entry is only documented to last "usually about 30 minutes" when idle.
SECONDS = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43_200, "in_memory": 300, "24h": 1800}
LONG_TTLS = ("1h", "12h")
LOOK_BACK = 20
SECTIONS = ("tools", "system", "messages")


class Entry(NamedTuple):
    ttl: str
    expires: float


@dataclass
class Lookup:
    usage: Usage
    writes: dict[int, Entry] = field(default_factory=dict)


def prefixes(prompt: Prompt) -> tuple[list[int], list[int]]:
    """The key and the token count of the prefix that ends with each block."""
    seeds, seed = {}, 0
    for section in SECTIONS:
        seed = seeds[section] = hash((seed, dumps(prompt.settings.get(section))))
    keys, sizes, chain, size = [], [], 0, 0
    for index, block in enumerate(prompt.blocks):
        if index not in prompt.dropped:
            chain, size = hash((chain, seeds[block.section], block)), size + block.tokens
        keys.append(chain)
        sizes.append(size)
    return keys, sizes


def _look_back(prompt: Prompt, marker: int) -> list[int]:
    """Where a Claude marker can find an entry. A run of calls, or of results, is one position."""
    found, positions, later_kind = [], 0, ""
    for index in range(marker, -1, -1):
        kind = prompt.blocks[index].kind
        positions += index not in prompt.dropped and not (kind == later_kind and kind in ("call", "result"))
        if positions > LOOK_BACK:
            break
        found.append(index)
        later_kind = kind
    return found


def _gpt_boundaries(prompt: Prompt) -> tuple[list[int], dict[int, str]]:
    """Where gpt-5.6 and later look for an entry, and where they write one."""
    marked = sorted(prompt.markers)
    reads = marked[:2] + marked[-50:]
    if not prompt.implicit_ttl:
        return reads, {index: prompt.markers[index] for index in marked[-4:]}
    reads += prompt.message_ends[-LOOK_BACK - 1 :]
    if prompt.opening_end is not None:
        reads.append(prompt.opening_end)
    writes = dict.fromkeys(prompt.message_ends[-1:], prompt.implicit_ttl)
    return reads, writes | {index: prompt.markers[index] for index in marked[-3:]}


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}

    def commit(self, lookup: Lookup) -> None:
        self._entries.update(lookup.writes)

    def look_up(self, prompt: Prompt, now: float) -> Lookup:
        if prompt.model.caching == "none" or not prompt.blocks:
            return Lookup(Usage(uncached=prompt.tokens))
        if prompt.model.caching == "intervals":
            return self._at_intervals(prompt, now)
        return self._at_boundaries(prompt, now)

    def _live(self, key: int, now: float) -> Entry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.expires > now else None

    def _at_boundaries(self, prompt: Prompt, now: float) -> Lookup:
        keys, sizes = prefixes(prompt)
        claude = prompt.model.caching == "markers"
        if claude:
            reads, writes = (
                [i for marker in prompt.markers for i in _look_back(prompt, marker)],
                prompt.markers,
            )
        else:
            reads, writes = _gpt_boundaries(prompt)
        writes = {index: ttl for index, ttl in sorted(writes.items()) if sizes[index] >= prompt.model.minimum}
        hits = {index: entry for index in reads if (entry := self._live(keys[index], now))}

        # A long write cannot build on a short entry. Unlike GPT, Claude never upgrades one that it reads.
        last_long = max((index for index, ttl in writes.items() if ttl in LONG_TTLS), default=-1)
        long_hits = {index: entry for index, entry in hits.items() if entry.ttl in LONG_TTLS}
        if last_long > max(hits if claude else long_hits, default=-1):
            hits = long_hits
        hit = max(hits, default=-1)

        lookup = Lookup(Usage(read=sizes[hit] if hits else 0))
        for index, entry in hits.items():
            renewal = SECONDS[entry.ttl if claude else "30m"]
            lookup.writes[keys[index]] = Entry(entry.ttl, max(entry.expires, now + renewal))
        paid, written = lookup.usage.read, lookup.usage.written_by_ttl
        for index, ttl in writes.items():
            if index in hits:
                continue
            if index < hit:  # free, so it lasts no longer than the entry that covers it
                ttl = min(ttl, hits[hit].ttl, key=SECONDS.__getitem__)
            else:
                billed = writes[last_long] if index <= last_long else ttl
                written[billed] = written.get(billed, 0) + sizes[index] - paid
                paid = sizes[index]
            lookup.writes[keys[index]] = Entry(ttl, now + SECONDS[ttl])
        lookup.usage.uncached = sizes[-1] - paid
        return lookup

    def _at_intervals(self, prompt: Prompt, now: float) -> Lookup:
        keys, sizes = prefixes(prompt)
        ttl, step = prompt.implicit_ttl or "24h", prompt.model.interval
        lookup = Lookup(Usage())
        before, start = hash(dumps(prompt.settings)), 0
        for block, key, end in zip(prompt.blocks, keys, sizes, strict=True):
            partial, taken = hash((before, block.role, block.kind, block.opens_message)), 0
            for point in range(start - start % step + step, end + 1, step):
                upto = (point - start) * CHARS_PER_TOKEN
                partial, taken = hash((partial, block.text[taken:upto])), upto
                if point >= prompt.model.minimum:
                    if self._live(partial, now):
                        lookup.usage.read = point - point % 128
                    lookup.writes[partial] = Entry(ttl, now + SECONDS[ttl])
            before, start = key, end
        lookup.usage.uncached = sizes[-1] - lookup.usage.read
        return lookup
