"""The coding agents that are tested, and running one test beside one of them."""

import platform
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.gateway import KEY

from .third_party import npm_modules, run_isolated

_IS_ARM = platform.machine() == "aarch64"


def claude_code() -> Path:
    build = "arm64" if _IS_ARM else "x64"
    return (
        npm_modules("@anthropic-ai/claude-code@2.1.358") / f"@anthropic-ai/claude-code-linux-{build}/claude"
    )


def codex() -> Path:
    return npm_modules("@openai/codex@0.177.4") / ".bin/codex"


def opencode() -> Path:
    # The baseline build runs on any x86-64 processor.
    build = "arm64" if _IS_ARM else "x64-baseline"
    return npm_modules("opencode-ai@1.19.5") / f"opencode-linux-{build}/bin/opencode"


def claude_code_environment(url: str) -> dict[str, str]:
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY} | quiet


def opencode_environment() -> dict[str, str]:
    """OpenCode puts the date in its system prompt, so midnight is kept far away."""
    offline = dict.fromkeys(["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"], "1")
    return offline | {"npm_config_offline": "true", "TZ": f"UTC{time.gmtime().tm_hour - 12:+}"}


def run_session(agent: Callable[[], Path], test: str, tmp_path: Path) -> str:
    """Run one test where only loopback exists, with the agent on its PATH. Gives what it printed."""
    options = ["-q", "-s", "--timeout=1200", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    result = run_isolated(["-m", "pytest", *options, test], [agent()])
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
