"""What exactly made a request miss, and what to do about it: names, positions and kinds, never text."""

from typing import Literal

from .base import Model, Open

CauseKind = Literal[
    "expired",
    "model_switch",
    "model_routed",
    "effort_switch",
    "repeated_switch",
    "endpoint_changed",
    "rules_rebuilt",
    "rebuilt",
    "tools_reordered",
    "tool_keys_reordered",
    "tools_added",
    "tools_removed",
    "tools_reworded",
    "tools_left_out",
    "tools_changed",
    "system_value",
    "system_edited",
    "system_changed",
    "setting_changed",
    "first_image",
    "moving_note",
    "block_removed",
    "block_changed",
    "message_value",
    "block_added",
    "messages_dropped",
    "replay_differs",
    "reasoning_dropped",
    "history_repaired",
    "history_changed",
    "compacted",
    "edited",
    "rewound",
    "own_prompt",
    "flattened",
    "no_markers",
    "markers_ignored",
    "marker_stuck",
    "look_back",
    "system_unmarked",
    "message_unmarked",
    "billing_line",
    "too_soon",
    "separate_caches",
    "provider_miss",
    "unknown",
]
BlockKind = Literal["text", "image", "file", "call", "result", "reasoning", "other"]
ValueKind = Literal["date", "id", "counter"]
FreezingProspect = Literal["mends", "needs_both", "needs_rollout"]
Counterpart = Literal["parent", "earlier_chat"]


class Cause(Model):
    """A field is absent where it does not apply, or is unknown."""

    kind: Open[CauseKind]
    against: Open[Counterpart] | None = None
    """Whose warm entry was missed, if not the conversation's own."""
    added: list[str] | None = None
    """The names of tools, as are `removed` and `changed`."""
    removed: list[str] | None = None
    changed: list[str] | None = None
    servers: list[str] | None = None
    """The MCP servers of those tools."""
    files: list[str] | None = None
    line: int | None = None
    """Of the system prompt, from 1."""
    looks_like: Open[ValueKind] | None = None
    setting: str | None = None
    before: str | None = None
    """The model, or the setting's value. One that may hold text is given as `#` and a short hash."""
    after: str | None = None
    message: int | None = None
    """From 0, and not counting the system prompt."""
    block: Open[BlockKind] | None = None
    markers: list[str] | None = None
    """Where they were, such as `the system prompt` or `message 3`."""
    count: int | None = None
    """Of the lines that changed, the messages dropped, or the positions from a marker back to the entry."""


class Remedy(Model):
    summary: str
    """Ready to show."""
    command: str | None = None
