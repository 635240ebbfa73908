"""How the current inputs differ from what the model has been told."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from promptfreeze_protocol.models.tasks import Change, ChangedItem, Freshness

from .amendment import amendment_of
from .input_table import INPUTS, InputKind
from .line_diff import LineDiff
from .sections import Section, Sections

FRESH = Freshness(status="fresh")
UNKNOWN = Freshness(status="unknown")
_EMPTY = Section()

UriOf = Callable[[str], str]


def compare(told: Sections, current: Sections, uri_of: UriOf) -> Freshness:
    changes = [_change(row, old, new, uri_of) for row, old, new in _differing(told, current)]
    return Freshness(status="stale", changes=changes) if changes else FRESH


def amendment_text(told: Sections, current: Sections) -> str:
    """The lines of the system prompt that changed, for the model. Empty if none did."""
    texts = []
    for row, old, new in _differing(told, current):
        if row.place == "system":
            before, after, kind = _texts(old), _texts(new), row.kind.replace("_", " ")
            texts += [(f"{kind}, {n}", before.get(n, ""), after.get(n, "")) for n in {**before, **after}]
    return amendment_of(texts)


def not_appendable(freshness: Freshness) -> list[str]:
    carried = {row.kind for row in INPUTS if row.place == "system"}
    return [change.kind for change in freshness.changes if change.kind not in carried]


def splits_cache(freshness: Freshness, *, params_split: bool) -> bool:
    """Whether a rebuild would miss even if the model saw the same text. Only some params do that."""
    missing = {row.kind for row in INPUTS if row.splits_cache} - (set() if params_split else {"params"})
    return any(change.kind in missing for change in freshness.changes)


def diff(frozen: str, current: str) -> str:
    hunks = "".join(
        f"{line}\n" for line in LineDiff(frozen.split("\n")[:-1], current.split("\n")[:-1]).hunks()
    )
    return hunks and f"--- frozen\n+++ current\n{hunks}"


def _differing(told: Sections, current: Sections) -> Iterator[tuple[InputKind, Section, Section]]:
    for row in INPUTS:
        old, new = told.get(row.kind, _EMPTY), current.get(row.kind, _EMPTY)
        if old.digest != new.digest:
            yield row, old, new


# The tasks of a workspace usually share both sections, so one edit is compared once.
@lru_cache(maxsize=16)
def _change(row: InputKind, old: Section, new: Section, uri_of: UriOf) -> Change:
    before, after = _texts(old), _texts(new)
    paths = {item.name: item.path for item in old.items + new.items}
    items = [
        ChangedItem(
            name=name,
            uri=uri_of(path) if path else None,
            change="added" if name not in before else "changed" if name in after else "removed",
        )
        for name, path in paths.items()
        if before.get(name) != after.get(name)
    ]
    return Change(kind=row.kind, summary=row.summary, items=items)


def _texts(section: Section) -> dict[str, str]:
    texts = defaultdict(list)
    for item in section.items:
        texts[item.name].append(item.text)
    return {name: "\n".join(pieces) for name, pieces in texts.items()}
