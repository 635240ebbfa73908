"""Keeps one of each file or text that several conventions, links or imports lead to."""

from collections.abc import Hashable, Iterator, Sequence

from attrs import evolve, frozen

from . import globs
from .sources import Source

_STRENGTH = {"always": 0, "scoped": 1, "listed": 2}


@frozen
class Found:
    source: Source
    file: Hashable
    """Equal for two ways to the same real file."""
    body: str


def distinct(found: Sequence[Found]) -> dict[int, Source]:
    """The sources to keep, by position. The copy that loads most often wins, and then the first."""
    kept: dict[int, Source] = {}
    owners: dict[tuple[Hashable, str | None], int] = {}

    def precedence(at: int) -> tuple[int, bool]:
        return _STRENGTH[found[at].source.loading], found[at].source.mode is not None

    for at in sorted(range(len(found)), key=precedence):
        source = found[at].source
        marks = list(_marks(found[at]))
        claims = (owners.get((mark, mode)) for mark in marks for mode in (None, source.mode))
        owner = next((claim for claim in claims if claim is not None), None)
        if owner is not None and (merged := _covering(kept[owner], source)):
            kept[owner] = merged
        else:
            owner = at
            kept[at] = source
        for mark in marks:
            owners.setdefault((mark, source.mode), owner)
    return dict(sorted(kept.items()))


def _marks(found: Found) -> Iterator[Hashable]:
    source = found.source
    yield "file", found.file
    if source.kind == "rule":
        yield from (("text", text) for text in (found.body, source.text) if text)
    else:
        # Not the body: a mirror whose body drifts must not change the listing.
        yield source.kind, source.name, source.description


def _covering(kept: Source, copy: Source) -> Source | None:
    """`kept`, widened to load wherever `copy` would; None if one list of globs cannot say that."""
    if copy.loading != "scoped" or kept.loading == "always":
        return kept
    if kept.workspace != copy.workspace:
        return None
    if kept.globs == copy.globs:
        return kept
    union = tuple(dict.fromkeys(kept.globs + copy.globs))
    if kept.mode != copy.mode or any(glob.startswith("!") for glob in union):
        return None
    try:
        globs.expand(union)
    except globs.GlobError:
        return None
    return evolve(kept, globs=union)
