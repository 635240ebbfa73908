"""The pieces that a snapshot is made of. Equal pieces have equal digests, and are stored once."""

from collections.abc import Mapping
from functools import cached_property

from attrs import field, frozen

from promptfreeze.core.hashing import digest_json
from promptfreeze.core.inputs.sources import Scan, Source, SourceKind


@frozen
class Item:
    """One file, server, tool or setting, as it is rendered."""

    name: str
    text: str
    path: str | None = None
    listed: bool = False


@frozen(eq=False)
class Section:
    """The items of one kind of input."""

    items: tuple[Item, ...] = ()

    @cached_property
    def digest(self) -> str:
        return digest_json([(item.name, item.text, item.listed) for item in self.items])


Sections = Mapping[str, Section]
"""By kind of input. A kind with no items is left out."""


@frozen(eq=False)
class WorkspaceInputs:
    """A scan, with its sections rendered once for all the tasks that share it."""

    scan: Scan
    _sections: dict[tuple[SourceKind, frozenset[str], str | None], Section] = field(factory=dict, init=False)

    def section(self, kind: SourceKind, toggles: Mapping[str, bool], mode: str | None) -> Section:
        key = (kind, frozenset(name for name, on in toggles.items() if not on), mode)
        if key not in self._sections:
            sources = (s for s in self.scan.sources if s.kind == kind and applies(s, toggles, mode))
            self._sections[key] = Section(tuple(map(_item, sources)))
        return self._sections[key]


def applies(source: Source, toggles: Mapping[str, bool], mode: str | None) -> bool:
    switched_on = toggles.get(source.path, True) and toggles.get(source.name, True)
    return switched_on and source.mode in (None, mode)


def rule_text(origin: str, text: str) -> str:
    return f'<rule source="{origin}">\n{text}\n</rule>'


def _item(source: Source) -> Item:
    if source.loading == "always":
        return Item(source.path, rule_text(source.path, source.text.strip("\n")), source.path)
    line = f"- {source.name} ({source.path})"
    if source.globs:
        line += f", for {', '.join(source.globs)}"
    if source.description:
        line += f": {' '.join(source.description.split())}"
    return Item(source.path, line, source.path, listed=True)
