"""Where each agent keeps the settings that `tune` changes, and what would override them."""

import os
import shlex
import shutil
from pathlib import Path

from promptfreeze.adapters.tuning.edits import Edit, read_settings, value_at
from promptfreeze.core.cache.tuning import CLAUDE_CODE_SUBAGENT_TTL, CLAUDE_CODE_TTL
from promptfreeze.gateway.launch.command import is_off
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.install import own_command

# Each setting, and the variable that wins over it.
_CLAUDE_CODE_TTLS = {
    CLAUDE_CODE_TTL: ("promptCacheTtl", "CLAUDE_CODE_PROMPT_CACHE_TTL"),
    CLAUDE_CODE_SUBAGENT_TTL: ("subagentPromptCacheTtl", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL"),
}
_FORCE_SHORT = "FORCE_PROMPT_CACHING_5M"


def ttl_edit(action_id: str, ttl: str) -> Edit:
    if action_id not in _CLAUDE_CODE_TTLS:
        keys = ("provider", "anthropic", "models", action_id.partition(":")[2], "options", "cacheControl")
        return Edit(_opencode_config(), keys, {"type": "ephemeral", "ttl": ttl})
    path, (key, variable) = _claude_code_settings(), _CLAUDE_CODE_TTLS[action_id]
    text = read_settings(path)
    if ttl == "1h" and not is_off(
        value_at(path, text, ("env", _FORCE_SHORT)) or os.getenv(_FORCE_SHORT) or 0
    ):
        raise _blocked(f"{_FORCE_SHORT} is set, and would override it. Remove that first.")
    if value_at(path, text, ("env", variable)) is not None:
        return Edit(path, ("env", variable), ttl)
    if (os.getenv(variable) or ttl) != ttl:
        raise _blocked(f"{variable} is set in your environment, and would override it. Set that to {ttl}.")
    return Edit(path, (key,), ttl)


def status_line_edit() -> Edit | None:
    """None where it is there already."""
    path = _claude_code_settings()
    present = value_at(path, read_settings(path), ("statusLine",))
    if "promptfreeze" in str(present):
        return None
    if present is not None:
        raise _blocked(
            "You have a status line of your own, which stays. To add ours, have its script pass its input to "
            "`promptfreeze statusline`."
        )
    # A link on PATH outlives an upgrade. Claude Code runs the command in a POSIX shell, on Windows too.
    program, *options = [found] if (found := shutil.which("promptfreeze")) else own_command()
    command = shlex.join([Path(program).absolute().as_posix(), *options, "statusline"])
    return Edit(path, ("statusLine",), {"type": "command", "command": command, "refreshInterval": 5})


def _claude_code_settings() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"


def _opencode_config() -> Path:
    """Of two, OpenCode reads this one last."""
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return commented if (commented := folder / "opencode.jsonc").exists() else folder / "opencode.json"


def _folder(variable: str, default: str) -> Path:
    return Path(os.getenv(variable, "").strip() or Path.home() / default).expanduser().absolute()


def _blocked(why: str) -> Refusal:
    return Refusal("settings_unusable", why)
