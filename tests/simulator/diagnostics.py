"""The providers' miss diagnostics. They compare two requests, and know nothing of the cache."""

from dataclasses import dataclass

from .prompt import Json, Prompt

_GPT_REASONS = {
    "model": "model_changed",
    "prompt_cache_key": "prompt_cache_key_changed",
    "service_tier": "service_tier_changed",
    "format": "text_format_changed",
    "effort": "reasoning_effort_changed",
    "verbosity": "verbosity_changed",
    "parallel_tool_calls": "tools_changed",
}


@dataclass
class Outline:
    """Enough of a prompt to compare a later one with."""

    settings: Json
    blocks: list[tuple[str, int, int]]  # section, hash, tokens

    @classmethod
    def of(cls, prompt: Prompt) -> "Outline":
        settings = {name: value for level in prompt.settings.values() for name, value in level.items()}
        return cls(settings, [(block.section, hash(block), block.tokens) for block in prompt.blocks])

    def tokens_from(self, index: int) -> int:
        return sum(tokens for _, _, tokens in self.blocks[index:])

    def changed_setting(self, later: "Outline") -> str | None:
        return next(
            (name for name, value in self.settings.items() if later.settings.get(name) != value), None
        )

    def changed_section(self, later: "Outline") -> tuple[str, int] | None:
        """The section of the first difference, and the tokens from there on."""
        for index, (old, new) in enumerate(zip(self.blocks, later.blocks, strict=False)):
            if old != new:
                section = next(name for name in ("tools", "system", "messages") if name in (old[0], new[0]))
                return section, self.tokens_from(index)
        return None


def claude_diagnostics(earlier: Outline | None, now: Outline) -> Json | None:
    if earlier is None:
        return {"cache_miss_reason": {"type": "previous_message_not_found"}}
    setting = earlier.changed_setting(now)
    change = (
        ("model", earlier.tokens_from(0)) if setting in ("model", "speed") else earlier.changed_section(now)
    )
    if change:
        return {"cache_miss_reason": {"type": f"{change[0]}_changed", "cache_missed_input_tokens": change[1]}}
    return {"cache_miss_reason": {"type": "unavailable"}} if setting else None


def gpt_diagnostics(earlier: Outline | None, now: Outline) -> Json:
    if earlier is None:
        return {"type": "comparison_response_not_found"}
    reusable = earlier.tokens_from(0)
    if setting := earlier.changed_setting(now):
        reason, missed = _GPT_REASONS.get(setting, "input_changed"), reusable
    elif change := earlier.changed_section(now):
        reason, missed = "tools_changed" if change[0] == "tools" else "input_changed", change[1]
    else:
        return {"type": "cache_hit"}
    return {
        "type": "cache_miss",
        "reason": reason,
        "cache_missed_tokens": missed,
        "comparison_reusable_tokens": reusable,
    }
