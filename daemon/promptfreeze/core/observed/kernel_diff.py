"""Which tool, which line of the system prompt and which setting differ between two requests."""

import re

from promptfreeze.core.cache.differences import setting_change
from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.observed import ObservedPrompt, PromptDetail, ToolPrint

from .outlines import OUTLINE_VERSION, changed_value, read_lines

# Claude Code and Codex write `mcp__server__tool`, Cline `server__tool`, and Gemini CLI `mcp_server_tool`.
_SERVER = re.compile(r"mcp__(.+?)(?:__|$)|(.+?)__|mcp_(.+?)_")
# A date or an id is a few tokens, so a larger difference in size means other words.
_MOST_VALUE_TOKENS = 32
# As a few paths and a repository's status take.
_MOST_DETAIL_LINES, _MOST_DETAIL_TOKENS = 24, 256


def detail_of(prompt: ObservedPrompt) -> PromptDetail | None:
    return prompt.detail if prompt.detail and prompt.detail.version == OUTLINE_VERSION else None


def comparable(prompt: ObservedPrompt) -> ObservedPrompt:
    """Without the outlines that were made by other rules than today's."""
    if detail_of(prompt) or not any(piece.outline for piece in prompt.messages):
        return prompt
    messages = [piece.model_copy(update={"outline": None}) for piece in prompt.messages]
    return prompt.model_copy(update={"messages": messages, "detail": None})


def kernel_changes(old: ObservedPrompt, new: ObservedPrompt, files: list[str] | None = None) -> list[Cause]:
    """In the prompt's order. `files` are those that changed in the first part that differs."""
    before, after, found = detail_of(old), detail_of(new), []
    if old.tools.hash != new.tools.hash:
        cause = _tools_change(before.tools, after.tools) if before and after else Cause(kind="tools_changed")
        found.append(cause.model_copy(update={"files": files}))
        files = None
    if old.system.hash != new.system.hash:
        cause = _system_change(old, new) if before and after else Cause(kind="system_changed")
        found.append(Cause(kind="system_edited", line=cause.line, files=files) if files else cause)
    if old.params_hash != new.params_hash:
        named = (
            setting_change(before.settings, after.settings)
            if before and after
            else Cause(kind="setting_changed")
        )
        found += filter(None, [named])
    return found


def is_accident(change: Cause, old: ObservedPrompt, new: ObservedPrompt) -> bool:
    """Whether two chats that differ so were meant to start alike."""
    if change.kind == "tools_reworded":
        return abs(old.tools.tokens - new.tools.tokens) <= _MOST_VALUE_TOKENS
    if change.kind != "system_changed":
        return change.kind in ("tools_reordered", "tool_keys_reordered", "system_value")
    before, after = ({line.wording: line for line in read_lines(each.system)} for each in (old, new))
    gone = [line for wording, line in before.items() if wording not in after]
    come = [line for wording, line in after.items() if wording not in before]
    if not (gone or come):
        return abs(old.system.tokens - new.system.tokens) <= _MOST_VALUE_TOKENS
    # Lines that were only added, or only removed, are other instructions.
    is_few = bool(gone and come) and len(gone + come) <= _MOST_DETAIL_LINES
    is_small = abs(old.system.tokens - new.system.tokens) <= _MOST_DETAIL_TOKENS
    kept = [line for wording, line in before.items() if wording in after]
    is_mostly_kept = len(kept) > len(gone + come) or any(line.is_long for line in kept)
    return is_few and is_small and is_mostly_kept and not any(line.is_long for line in gone + come)


def _tools_change(old: list[ToolPrint], new: list[ToolPrint]) -> Cause:
    before, after = {tool.name: tool for tool in old}, {tool.name: tool for tool in new}
    if not new:
        return Cause(kind="tools_left_out", count=len(old))
    added = [name for name in after if name not in before]
    removed = [name for name in before if name not in after]
    kept = [name for name in after if name in before]
    changed = [name for name in kept if before[name].sorted_hash != after[name].sorted_hash]
    kinds: dict[CauseKind, list[str]] = {
        "tools_added": added,
        "tools_removed": removed,
        "tools_reworded": changed,
    }
    if happened := [kind for kind, names in kinds.items() if names]:
        kind = happened[0] if len(happened) == 1 else "tools_changed"
    elif list(before) != kept:
        kind, changed = (
            "tools_reordered",
            [name for name, was in zip(kept, before, strict=True) if name != was],
        )
    else:
        changed = [name for name in kept if before[name].hash != after[name].hash]
        kind = "tool_keys_reordered" if changed else "tools_changed"
    matches = filter(None, map(_SERVER.match, [*added, *removed, *changed]))
    servers = sorted({match[1] or match[2] or match[3] for match in matches})
    return Cause(
        kind=kind,
        added=added or None,
        removed=removed or None,
        changed=changed or None,
        servers=servers or None,
    )


def _system_change(old: ObservedPrompt, new: ObservedPrompt) -> Cause:
    before, after = read_lines(old.system), read_lines(new.system)
    pairs = enumerate(zip(before, after, strict=False))
    differing = [(number, *pair) for number, pair in pairs if pair[0] != pair[1]]
    if len(before) != len(after):
        return Cause(
            kind="system_changed", line=(differing[0][0] if differing else min(len(before), len(after))) + 1
        )
    if not differing:
        return Cause(kind="system_changed")
    number, first_old, first_new = differing[0]
    is_same_size = abs(old.system.tokens - new.system.tokens) <= _MOST_VALUE_TOKENS
    if is_same_size and all(was.wording == now.wording for _, was, now in differing):
        value = changed_value(first_old, first_new)
        return Cause(kind="system_value", line=number + 1, looks_like=value, count=len(differing))
    return Cause(kind="system_changed", line=number + 1, count=len(differing))
