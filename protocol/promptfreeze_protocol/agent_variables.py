"""The environment variables that move agents' transcripts."""

import os

AGENT_VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENCODE_DB", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR"),
)


def own_agent_variables() -> dict[str, str]:
    """This process's values, for `importHistory`. The daemon's working folder is not ours."""
    values = {name: value for name in AGENT_VARIABLES if (value := os.environ.get(name, "").strip())}
    return {name: _absolute(name, value) for name, value in values.items()}


def _absolute(name: str, value: str) -> str:
    if name == "OPENCODE_DB":  # It is relative to OpenCode's data folder.
        return value
    paths = filter(None, map(str.strip, value.split(","))) if name == "CLAUDE_CONFIG_DIR" else [value]
    return ",".join(os.path.abspath(os.path.expanduser(path)) for path in paths)
