"""What to do about each cause of a miss. The banner, `explain`, `report` and `run` all say this."""

import shlex
from typing import Literal

from attrs import frozen

from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.causes import CauseKind, FreezingProspect, Remedy

FREEZE_COMMAND = "promptfreeze run --freeze -- COMMAND"
ROLLOUT_REMEDY = (
    'Name its route in config.toml, and run `promptfreeze probe NAME` or set its rollout to "enabled".'
)
_KEEP_HISTORY = "Have the agent replay its history unchanged."
_TRIM_RARELY = "Have the agent leave its history as it is, or trim it rarely and in large steps."
_SAME_PREFIX = (
    "Have the agent send it as the conversation's own request, with the same tools and system prompt, and "
    "its instruction added at the end."
)
_SWITCH_EARLY = "A switch is cheapest at the start of a session, or just after a compaction."
_PROVIDERS_OWN = "The request was not at fault. If this recurs, use the model's maker directly."

_REMEDIES: dict[CauseKind, str] = {
    "expired": "Keep-warm pings or a longer TTL can bridge a pause. `promptfreeze tune` says if they pay.",
    "model_switch": _SWITCH_EARLY,
    "model_routed": "Name one model for the whole conversation, in place of a router or its fallbacks.",
    "effort_switch": _SWITCH_EARLY,
    "repeated_switch": "Keep to one model and effort in a conversation, and give other work to a subagent.",
    "endpoint_changed": "Keep to one endpoint within a conversation.",
    "rules_rebuilt": "Appending a rule change, in place of a rebuild, costs no miss.",
    "rebuilt": "Change tools, modes and profiles between tasks, or once the cache has expired.",
    "tools_reordered": "Have the agent sort its tools, so that their order is always the same.",
    "tool_keys_reordered": "Have the agent or its MCP server write tool definitions with sorted keys.",
    "tools_added": "Add tools and MCP servers before the first request, or load them through tool search.",
    "tools_removed": "Keep the tools listed for the whole session, and disconnect MCP servers after it.",
    "tools_reworded": "Keep what changes out of tool definitions, and send it in a message.",
    "tools_left_out": "Have the agent keep the tools in the request, and forbid calls in its instruction.",
    "tools_changed": "Settle on MCP servers and the mode before a session starts.",
    "system_value": "Move that line from the system prompt to a new message after the history, and keep it.",
    "system_edited": "Edit rules and skills between sessions, or tell the agent of the change in a message.",
    "system_changed": "Keep the system prompt fixed, and send what changes in a message after the history.",
    "setting_changed": "Keep that setting the same from one request to the next.",
    "first_image": "This is paid once. It is cheapest to add the first image early in a conversation.",
    "moving_note": "Have the agent leave each note where it was, or put a cache marker just before it.",
    "block_removed": _TRIM_RARELY,
    "block_changed": _TRIM_RARELY,
    "message_value": "Leave that message as it was first sent, and send the new value after the history.",
    "block_added": "Have the agent add new content at the end of the history.",
    "messages_dropped": _TRIM_RARELY,
    "replay_differs": "Have the agent replay a call's arguments exactly as the model wrote them.",
    "reasoning_dropped": "Replay reasoning unchanged, on a model that keeps it from turn to turn.",
    "history_repaired": "Give each tool call its result before the next request.",
    "history_changed": _KEEP_HISTORY,
    "own_prompt": _SAME_PREFIX,
    "flattened": _SAME_PREFIX,
    "no_markers": "Switch on the agent's prompt caching, or have its proxy add cache markers.",
    "markers_ignored": "The markers were sent. Use an endpoint or proxy that passes them on to the model.",
    "marker_stuck": "Have the agent also put a cache marker on the last message of each request.",
    "look_back": "Have the agent also mark the place where its previous request ended.",
    "system_unmarked": "Have the agent put a cache marker at the end of the system prompt.",
    "message_unmarked": "Send what stays the same in blocks of its own, and put a cache marker on the last.",
    "billing_line": "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0, which removes that line.",
    "too_soon": "Send one request first, and the others once its answer has begun.",
    "separate_caches": "Pin the reseller to one upstream, or use the model's maker directly.",
    "provider_miss": _PROVIDERS_OWN,
    "unknown": "Start the agent with `promptfreeze run`, which sees each request and can name the cause.",
}
_UNMARKED_START = "Keep cache markers on the system prompt and on the last turns, so that the start is read."
_REMEDIES.update({"compacted": _UNMARKED_START, "edited": _UNMARKED_START, "rewound": _UNMARKED_START})
_TESTED_BY_A_PROBE = ("no_markers", "markers_ignored", "separate_caches", "provider_miss")


@frozen
class Situation:
    """What decides which remedies are open."""

    is_managed: bool = False
    """We compile the requests."""
    route: Route | None = None
    probe: Literal["passed", "failed"] | None = None
    """The latest of that route, which may be later than the request."""
    freezing: FreezingProspect | None = None


def remedy_for(kind: CauseKind, situation: Situation) -> Remedy:
    if situation.freezing:
        return _by_freezing(kind, situation.freezing)
    route = situation.route
    if kind == "rules_rebuilt":
        return Remedy(summary=_REMEDIES[kind], command="promptfreeze refresh --append")
    if not (situation.is_managed and route and kind in _TESTED_BY_A_PROBE):
        return Remedy(summary=_REMEDIES[kind])
    if is_mended(kind, situation):
        return Remedy(summary=f"A probe has since switched on the cache of the route {route.label}.")
    if route.verified and route.rollout != "enabled":
        return Remedy(summary=f'Set rollout = "enabled" for the route {route.label}, to send cache fields.')
    if route.name and not (route.verified or situation.probe):
        summary = f"A probe tests the cache of the route {route.name}, and switches it on if it works."
        return Remedy(summary=summary, command=f"promptfreeze probe {shlex.quote(route.name)}")
    if kind != "no_markers":
        return Remedy(summary=_REMEDIES[kind])
    if situation.probe:
        return Remedy(summary=f"A probe has refused the route {route.label}. Use another route.")
    return Remedy(summary="Name the route in config.toml, and test it with `promptfreeze probe NAME`.")


def _by_freezing(kind: CauseKind, prospect: FreezingProspect) -> Remedy:
    if prospect == "needs_rollout":
        return Remedy(summary=f"Freezing may add no cache marker at this endpoint. {ROLLOUT_REMEDY}")
    if prospect == "needs_both":
        other_way = "Or use `--freeze`, once this endpoint is allowed cache fields."
        return Remedy(summary=f"{_REMEDIES[kind]} {other_way} {ROLLOUT_REMEDY}")
    summary = f"{_REMEDIES[kind]} Or let the gateway mend it, with no change to the agent."
    return Remedy(summary=summary, command=FREEZE_COMMAND)


def is_mended(kind: CauseKind, situation: Situation) -> bool:
    route = situation.route
    return kind == "no_markers" and situation.probe == "passed" and route is not None and not route.verified
