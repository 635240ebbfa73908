"""Changes of tools and system prompt that a transcript tells of, as causes of a miss."""

from promptfreeze.core.observed.kernel_diff import kernel_changes
from promptfreeze.observe.fingerprint import read_prompt
from promptfreeze.providers.apis import api_named
from promptfreeze_protocol.models.causes import Cause

from .reader import Record, name


def shape_changes(old: Record, new: Record) -> tuple[Cause, ...]:
    """Each has the `system` and `tools` of a request to the Messages API."""
    api = api_named("anthropic-messages")
    before, after = (read_prompt(api.read_request(shape, {})).outline for shape in (old, new))
    return tuple(kernel_changes(before, after))


def tools_changed(added: list[str], removed: list[str]) -> tuple[Cause, ...]:
    if not added and not removed:
        return ()
    added, removed = list(map(name, added)), list(map(name, removed))
    servers = sorted({each.split("__")[1] for each in added + removed if each.startswith("mcp__")})
    return (
        Cause(
            kind="tools_changed" if added and removed else "tools_added" if added else "tools_removed",
            added=added or None,
            removed=removed or None,
            servers=servers or None,
        ),
    )
