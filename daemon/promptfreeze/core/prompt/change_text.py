"""A change to a prompt's inputs, in words. Quick commands print it, so it loads no model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from promptfreeze.core.wording import listing

if TYPE_CHECKING:
    from promptfreeze_protocol.models.tasks import Change

_MOST_NAMES = 8


def change_line(change: Change, most_names: int | None = _MOST_NAMES) -> str:
    return listing(change.summary, [name for name, _ in changed_names(change, most_names)])


def changed_names(change: Change, most: int | None = _MOST_NAMES) -> list[tuple[str, str | None]]:
    """Each with its URI, if there is a file to open."""
    names = [
        (
            item.name if item.change == "changed" else f"{item.name} ({item.change})",
            None if item.change == "removed" else item.uri,
        )
        for item in change.items[:most]
    ]
    hidden = len(change.items) - len(names)
    return [*names, (f"and {hidden:,} more", None)] if hidden else names
