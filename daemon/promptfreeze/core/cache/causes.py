"""Each cause of a miss: the reason that it falls under, and how it is put in words."""

from collections.abc import Sequence
from typing import NamedTuple

from promptfreeze.core.wording import plural
from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.usage import MissReason

_MOST_NAMES = 3

REASONS: dict[str, str] = {
    "hit": "the request read all that it could reuse",
    "cold_start": "nothing of this conversation was cached yet",
    "partly_warm": "only the start of the prompt was in the cache",
    "expired": "the cache expired",
    "model_changed": "the model was switched",
    "route_drift": "the request went another way than the one before, and met another cache",
    "below_minimum": "the prompt is shorter than the least that this model caches",
    "no_markers": "no cache marker reached the model",
    "markers_misplaced": "the cache markers were in the wrong place",
    "usage_unavailable": "the provider reported no cache counts",
    "rebuilt": "the prompt was rebuilt",
    "tools_changed": "the tool list changed",
    "params_changed": "a request setting changed",
    "system_changed": "the system prompt changed",
    "history_changed": "earlier history changed",
    "provider_miss": "the provider missed a prefix that was unchanged and warm",
    "unknown": "the cache was missed for an unknown reason",
}


class Kind(NamedTuple):
    reason: MissReason
    phrase: str
    """What can be said with no details. It follows "because"."""


KINDS: dict[CauseKind, Kind] = {
    "expired": Kind("expired", REASONS["expired"]),
    "model_switch": Kind("model_changed", REASONS["model_changed"]),
    "model_routed": Kind("model_changed", "another model answered the same request"),
    "effort_switch": Kind("params_changed", "the effort was switched"),
    "repeated_switch": Kind("params_changed", "the model or the effort keeps changing"),
    "endpoint_changed": Kind("route_drift", REASONS["route_drift"]),
    "rules_rebuilt": Kind("rebuilt", "the prompt was rebuilt"),
    "rebuilt": Kind("rebuilt", "the prompt was rebuilt"),
    "tools_reordered": Kind("tools_changed", "the tools are the same, but came in another order"),
    "tool_keys_reordered": Kind("tools_changed", "the keys in a tool's definition came in another order"),
    "tools_added": Kind("tools_changed", "tools were added"),
    "tools_removed": Kind("tools_changed", "tools were removed"),
    "tools_reworded": Kind("tools_changed", "a tool's definition was reworded"),
    "tools_left_out": Kind("tools_changed", "the request left out the conversation's tools"),
    "tools_changed": Kind("tools_changed", REASONS["tools_changed"]),
    "system_value": Kind("system_changed", "a date, counter or id in the system prompt changed"),
    "system_edited": Kind("system_changed", REASONS["system_changed"]),
    "system_changed": Kind("system_changed", REASONS["system_changed"]),
    "setting_changed": Kind("params_changed", REASONS["params_changed"]),
    "first_image": Kind(
        "params_changed",
        "the conversation got its first image, after which this provider caches its messages anew",
    ),
    "moving_note": Kind("history_changed", "a note that ended the previous request was moved or left out"),
    "block_removed": Kind("history_changed", "a block was removed from an earlier message"),
    "block_changed": Kind("history_changed", "a block of an earlier message was changed"),
    "message_value": Kind("history_changed", "a date, counter or id in an earlier message changed"),
    "block_added": Kind("history_changed", "a block was put into the earlier history"),
    "messages_dropped": Kind("history_changed", "earlier messages were dropped"),
    "replay_differs": Kind("history_changed", "a tool call was not replayed as it was generated"),
    "reasoning_dropped": Kind("history_changed", "earlier reasoning was dropped"),
    "history_repaired": Kind("history_changed", "tool calls and results were paired again"),
    "history_changed": Kind("history_changed", REASONS["history_changed"]),
    "compacted": Kind("history_changed", "the history was compacted"),
    "edited": Kind("history_changed", "a message was edited"),
    "rewound": Kind("history_changed", "the thread was rewound"),
    "own_prompt": Kind("system_changed", "a side request repeated the history under its own system prompt"),
    "flattened": Kind("history_changed", "a side request repeated the cached history as one flat text"),
    "no_markers": Kind("no_markers", REASONS["no_markers"]),
    "markers_ignored": Kind("no_markers", "the endpoint ignored the cache markers"),
    "marker_stuck": Kind("markers_misplaced", "no cache marker covered the history that was repeated"),
    "look_back": Kind("markers_misplaced", "the turn outran the provider's look-back"),
    "system_unmarked": Kind("markers_misplaced", "the shared system prompt has no cache marker of its own"),
    "message_unmarked": Kind(
        "markers_misplaced", "the part of the messages that stays the same has no marker"
    ),
    "billing_line": Kind(
        "system_changed", "the billing line that opens the system prompt changed, and this server keeps it"
    ),
    "too_soon": Kind("cold_start", "it was sent before the answer that writes the entry had begun"),
    "separate_caches": Kind("route_drift", "the endpoint spreads requests over separate caches"),
    "provider_miss": Kind("provider_miss", REASONS["provider_miss"]),
    "unknown": Kind("unknown", "of an unknown cause: the request changed, or the provider lost the entry"),
}
DELIBERATE: tuple[CauseKind, ...] = ("model_switch", "effort_switch")
"""Somebody chose these. They are priced, and summed apart from waste."""
REWRITES: tuple[CauseKind, ...] = ("compacted", "edited", "rewound")
"""After these, what follows the change is new text, which no cache could have held."""
MENDED_BY_FREEZING: tuple[CauseKind, ...] = (
    "tools_reordered",
    "tool_keys_reordered",
    "system_value",
    "system_edited",
    "system_changed",
    "moving_note",
    "no_markers",
    "marker_stuck",
    "look_back",
    "system_unmarked",
)
"""A fixed system prompt, a fixed tool order and well-placed markers remove these within a conversation."""

_BLOCKS = {
    "text": "a text block",
    "image": "an image",
    "file": "a file",
    "call": "a tool call",
    "result": "a tool result",
    "reasoning": "a reasoning block",
}
_VALUES = {"date": "a date or time", "id": "an id", "counter": "a counter"}
_AGAINST = {"parent": "the conversation that it forked from", "earlier_chat": "an earlier chat, still warm"}


def describe(cause: Cause) -> str:
    """A clause that follows "because". A gateway may get a cause from a newer daemon than itself."""
    if cause.kind not in KINDS:
        return f"of {cause.kind}"
    text = _tools(cause) or _system(cause) or _setting(cause) or _history(cause) or _markers(cause)
    if text and KINDS[cause.kind].reason == "rebuilt":
        text = f"{KINDS[cause.kind].phrase}: {text}"
    text = text or KINDS[cause.kind].phrase
    if cause.files:
        text += f" ({_listed(cause.files)})"
    return f"{text}, compared with {_AGAINST.get(cause.against, 'another')}" if cause.against else text


def _tools(cause: Cause) -> str | None:
    if cause.kind == "tool_keys_reordered" and cause.changed:
        return f"the keys in the definition of {_listed(cause.changed)} came in another order"
    if cause.kind == "tools_reordered" and cause.changed:
        text = f"{KINDS[cause.kind].phrase} ({_listed(cause.changed)} moved)"
    else:
        groups = {"added": cause.added, "removed": cause.removed, "reworded": cause.changed}
        text = ", and ".join(
            f"the tool {names[0]} was {verb}"
            if len(names) == 1
            else f"the tools {_listed(names)} were {verb}"
            for verb, names in groups.items()
            if names and cause.kind != "tools_left_out"
        )
    if text and cause.servers:
        text += f" (MCP server{'s' * (len(cause.servers) > 1)} {_listed(cause.servers)})"
    return text


def _system(cause: Cause) -> str | None:
    place = f"line {cause.line:,} of the system prompt" if cause.line else "the system prompt"
    if cause.message is not None:
        place = f"message {cause.message + 1:,}"
    others = f", as did {plural(cause.count - 1, 'other line')}" if cause.count and cause.count > 1 else ""
    if cause.looks_like:
        return f"what looks like {_VALUES.get(cause.looks_like, 'a value')} changed in {place}{others}"
    return f"the system prompt changed at line {cause.line:,}{others}" if cause.line else None


def _setting(cause: Cause) -> str | None:
    if not (cause.before or cause.after or cause.setting):
        return None
    if cause.kind == "model_routed":
        return f"the endpoint chose another model: {cause.after} in place of {cause.before}"
    subject = f"the setting {cause.setting}" if cause.setting else "the model"
    if not (cause.before or cause.after) or any(
        (v or "").startswith("#") for v in (cause.before, cause.after)
    ):
        return f"{subject} changed"
    verb = "changed yet again," if cause.kind == "repeated_switch" else "went"
    return f"{subject} {verb} from {cause.before or 'unset'} to {cause.after or 'unset'}"


def _history(cause: Cause) -> str | None:
    if cause.message is None or cause.markers:
        return None
    place, block = f"message {cause.message + 1:,}", _BLOCKS.get(cause.block or "", "a block")
    match cause.kind:
        case "moving_note":
            return f"a note that ended the previous request, in {place}, was moved or left out"
        case "message_unmarked":
            return f"the text up to a change in {place} was the same, but had no cache marker at its end"
        case "block_removed":
            return f"{block} was removed from {place}"
        case "block_changed":
            return f"{block} in {place} was changed"
        case "block_added":
            return f"{block} was put into the earlier history, at {place}"
        case "messages_dropped" if cause.count:
            return f"the history lost {plural(cause.count, 'message')}, from {place} on"
        case "replay_differs":
            return f"the tool call in {place} was not replayed as generated: its key order or spacing differs"
    return f"{KINDS[cause.kind].phrase} (from {place})"


def _markers(cause: Cause) -> str | None:
    if not cause.markers:
        return None
    places = " and ".join(cause.markers)
    if cause.kind == "markers_ignored":
        return f"the endpoint ignored the cache markers in the history (markers on {places})"
    if cause.kind == "look_back":
        return (
            f"the turn outran the provider's look-back: the next marker was {cause.count} positions past "
            f"the last entry (markers on {places})"
        )
    return f"the cache markers were only on {places}, so the history after that was paid in full"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
