"""Real OpenCode and Codex, through the gateway, against the simulator. The steps are in agent_sessions.py."""

import platform
from pathlib import Path

import pytest

from .third_party import npm_modules, run_isolated


def opencode() -> Path:
    # The baseline build runs on any x86-64 processor.
    build = "arm64" if platform.machine() == "aarch64" else "x64-baseline"
    return npm_modules("opencode-ai@1.19.5") / f"opencode-linux-{build}/bin/opencode"


def codex() -> Path:
    return npm_modules("@openai/codex@0.177.4") / ".bin/codex"


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [opencode, codex])
def test_agent(agent, tmp_path):
    session = f"tests/real/agent_sessions.py::test_{agent.__name__}"
    options = ["-q", "--timeout=1200", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    result = run_isolated(["-m", "pytest", *options, session], [agent()])
    assert result.returncode == 0, result.stdout + result.stderr
