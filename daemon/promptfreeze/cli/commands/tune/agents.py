"""Where each agent keeps the settings that `tune` changes, and what would override them."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from promptfreeze.adapters.tuning import ttl_keys
from promptfreeze.adapters.tuning.edits import Edit, read_settings, value_at
from promptfreeze.adapters.tuning.ttl_keys import FORCE_SHORT
from promptfreeze.core.cache.tuning import CLAUDE_CODE_SUBAGENT_TTL, CLAUDE_CODE_TTL
from promptfreeze.gateway.launch.command import is_off
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.install import own_command

_OPENCODE_CONTENT = "OPENCODE_CONFIG_CONTENT"


def ttl_edit(action_id: str, ttl: str) -> Edit:
    if action_id in (CLAUDE_CODE_TTL, CLAUDE_CODE_SUBAGENT_TTL):
        return _claude_code_ttl(action_id == CLAUDE_CODE_SUBAGENT_TTL, ttl)
    keys = ttl_keys.opencode_keys(action_id.partition(":")[2])
    _check_not_set_in(_named_opencode_configs(), [keys])
    with suppress(ValueError):
        if value_at(Path("content.json"), os.getenv(_OPENCODE_CONTENT, ""), keys) is not None:
            raise _blocked(f"{_OPENCODE_CONTENT} sets it, and would override it. Change it there.")
    return Edit(_opencode_config(), keys, {"type": "ephemeral", "ttl": ttl})


def _claude_code_ttl(is_subagent: bool, ttl: str) -> Edit:
    path, (key, variable) = _claude_code_settings(), ttl_keys.claude_code_names(is_subagent)
    _check_not_set_in([path.with_name("remote-settings.json")], ttl_keys.claude_code_keys(is_subagent))
    text = read_settings(path)
    if ttl == "1h" and not is_off(value_at(path, text, ("env", FORCE_SHORT)) or os.getenv(FORCE_SHORT) or 0):
        raise _blocked(f"{FORCE_SHORT} is set, and would override it. Remove that first.")
    if value_at(path, text, ("env", variable)) is not None:
        return Edit(path, ("env", variable), ttl)
    if (os.getenv(variable) or ttl) != ttl:
        raise _blocked(f"{variable} is set in your environment, and would override it. Set that to {ttl}.")
    return Edit(path, (key,), ttl)


def _check_not_set_in(files: list[Path], keys: list[ttl_keys.Keys]) -> None:
    if path := ttl_keys.file_that_sets(files, keys):
        raise _blocked(f"{path} sets it, and would override it.")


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
    folder = _folder("CLAUDE_CONFIG_DIR", ".claude")
    # `import` takes a list, as ccusage does.
    if "," in os.getenv("CLAUDE_CONFIG_DIR", "") and not folder.is_dir():
        raise _blocked("CLAUDE_CONFIG_DIR names several folders. Set it to one of them for `tune`.")
    return folder / "settings.json"


def _opencode_config() -> Path:
    """Of two, OpenCode reads this one last."""
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return commented if (commented := folder / "opencode.jsonc").exists() else folder / "opencode.json"


def _named_opencode_configs() -> list[Path]:
    file, folder = os.getenv("OPENCODE_CONFIG"), os.getenv("OPENCODE_CONFIG_DIR")
    files = [Path(folder, name) for name in ("opencode.json", "opencode.jsonc")] if folder else []
    named = [Path(file), *files] if file else files
    return [path for path in named if os.path.realpath(path) != os.path.realpath(_opencode_config())]


def _folder(variable: str, default: str) -> Path:
    return Path(os.getenv(variable, "").strip() or Path.home() / default).expanduser().absolute()


def _blocked(why: str) -> Refusal:
    return Refusal("settings_unusable", why)
