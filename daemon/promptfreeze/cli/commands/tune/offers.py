"""A report's actions, each with the edits that would carry it out on this machine."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import Factory, define

from promptfreeze.adapters.config_file import parse_config, read_config_text
from promptfreeze.adapters.tuning import jsonc
from promptfreeze.adapters.tuning.edits import Edit, edited, read_settings
from promptfreeze.cli.render.consent_terms import new_terms
from promptfreeze.core.cache.fixes import FREEZE
from promptfreeze.core.cache.tuning import KEEP_WARM
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.reports import Action, Report

from . import agents

_STATUS_LINE = Action(
    id="claude-code-status-line",
    title="Show the cache in Claude Code's status line",
    summary="Show the cache in Claude Code's status line: when it goes cold, and what that will cost.",
    command="promptfreeze tune --apply claude-code-status-line",
)
_FREEZING = (
    "Freezing changes your agent's requests on their way, and keeps its system prompt and tools on this "
    "machine. It works only while the agent is started with `promptfreeze run`, or pointed at a gateway."
)
_RETENTION = (
    "The provider then keeps your prompts cached for an hour. Check that your data-retention terms allow it."
)


@define
class Offer:
    action: Action
    edits: list[Edit] = Factory(list)
    terms: list[str] = Factory(list)
    blocked: str | None = None

    def to_wire(self) -> dict[str, object]:
        changes = [{"path": str(path), "diff": diff} for path, diff in diffs(self.edits).items()]
        blocked = {"blocked": self.blocked} if self.blocked else {}
        return self.action.to_wire() | {"changes": changes, "terms": self.terms} | blocked


def offers(report: Report, config_path: Path) -> list[Offer]:
    """Without those that are in force already."""
    uses_claude_code = any(row.key == "Claude Code" for row in report.by_agent)
    found: dict[str, Offer] = {}
    for action in [*report.actions, *[_STATUS_LINE] * uses_claude_code]:
        try:
            if needed := [found[each] for each in action.after if each in found and not found[each].edits]:
                raise Refusal("settings_unusable", f"It saves this only after: {needed[0].action.title}.")
            if (offer := _offer(action, config_path)) and (not offer.edits or diffs(offer.edits)):
                found[action.id] = offer
        except Refusal as refusal:
            found[action.id] = Offer(action, blocked=refusal.message)
    return list(found.values())


def diffs(edits: Iterable[Edit]) -> dict[Path, str]:
    before: dict[Path, str] = {}
    after: dict[Path, str] = {}
    for edit in edits:
        if edit.path not in before:
            before[edit.path] = after[edit.path] = read_settings(edit.path)
        after[edit.path] = edited(edit, after[edit.path])
    return {path: diff_of(path, text, after[path]) for path, text in before.items() if text != after[path]}


def diff_of(path: Path, before: str, after: str) -> str:
    """With no lines around a change, and no other value within its own, since those may hold a key."""
    texts = (before, after) if path.suffix == ".toml" else jsonc.masked(before, after)
    old, new = (text.removeprefix("\ufeff").splitlines() for text in texts)
    return "\n".join(difflib.unified_diff(old, new, str(path), str(path), n=0, lineterm=""))


def chosen(every: Sequence[Offer], ids: Sequence[str]) -> list[Offer]:
    """With those that they depend on. No ids choose all that can be applied."""
    by_id = {offer.action.id: offer for offer in every}
    for name in ids:
        if name not in by_id:
            known = ", ".join(offer.action.id for offer in every if offer.edits) or "none"
            raise Refusal(
                "unknown_action", f"{name} is not advised now, or is set already. Advised: {known}."
            )
        if not (offer := by_id[name]).edits:
            why = offer.blocked or f"It is yours to do: {offer.action.title}."
            raise Refusal("settings_unusable", f"{name} cannot be applied. {why}")
    wanted = {*ids, *(each for name in ids for each in by_id[name].action.after)}
    return [offer for offer in every if offer.edits and (not ids or offer.action.id in wanted)]


def _offer(action: Action, config_path: Path) -> Offer | None:
    if action is _STATUS_LINE:
        return Offer(action, [edit]) if (edit := agents.status_line_edit()) else None
    if action.id == KEEP_WARM:
        before = parse_config(read_config_text(config_path)).keep_warm
        edits = [Edit(config_path, ("keep_warm", key), value) for key, value in action.settings.items()]
        return Offer(
            action, edits, list(new_terms(before, before.model_copy(update=action.settings)).values())
        )
    if isinstance(ttl := action.settings.get("ttl"), str):
        return Offer(action, [agents.ttl_edit(action.id, ttl)], [_RETENTION] * (ttl == "1h"))
    edits = [Edit(config_path, tuple(key.split(".")), value) for key, value in action.settings.items()]
    return Offer(action, edits, [_FREEZING] if action.id == FREEZE else [])
