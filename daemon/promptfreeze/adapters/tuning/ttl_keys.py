"""Where in their settings the agents keep a TTL, and which file decides it for a project."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from promptfreeze.adapters import agent_settings
from promptfreeze.core.cache.pauses import TurnSource
from promptfreeze_protocol.errors import Refusal

from .edits import read_settings, value_at

FORCE_SHORT = "FORCE_PROMPT_CACHING_5M"
Keys = tuple[str, ...]


def claude_code_names(is_subagent: bool) -> tuple[str, str]:
    """The setting, and the variable that wins over it."""
    if is_subagent:
        return "subagentPromptCacheTtl", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL"
    return "promptCacheTtl", "CLAUDE_CODE_PROMPT_CACHE_TTL"


def claude_code_keys(is_subagent: bool) -> list[Keys]:
    setting, variable = claude_code_names(is_subagent)
    return [(setting,), ("env", variable), ("env", FORCE_SHORT)]


def opencode_keys(model: str) -> Keys:
    return "provider", "anthropic", "models", model, "options", "cacheControl"


def file_that_sets(files: Sequence[Path], keys: Iterable[Keys]) -> Path | None:
    """The last that does."""
    for path in reversed(files):
        with suppress(Refusal):
            text = read_settings(path)
            if text and any(value_at(path, text, each) is not None for each in keys):
                return path
    return None


def overriding_file(sender: TurnSource, model: str, workspace: Path) -> str | None:
    """The file that chooses this sender's TTL whatever the user's own says, named as a report names it."""
    try:
        if sender.agent == "Claude Code":
            files, keys = agent_settings.claude_code_files(workspace), claude_code_keys(sender.is_subagent)
        elif sender.agent == "OpenCode":
            files, keys = agent_settings.opencode_files(workspace), [opencode_keys(model)]
        else:
            return None
        above = agent_settings.up_to_repository(workspace)[-1].parent
    except (OSError, ValueError):
        return None
    if (path := file_that_sets(files, keys)) is None:
        return None
    return (path.relative_to(above) if path.is_relative_to(above) else path).as_posix()
