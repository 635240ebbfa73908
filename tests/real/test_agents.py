"""Real agents, through the gateway, against the simulator. The steps are in agent_sessions.py."""

import pytest

from .agents import claude_code, codex, opencode, run_session


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [claude_code, opencode, codex])
def test_agent(agent, tmp_path):
    run_session(agent, f"tests/real/agent_sessions.py::test_{agent.__name__}", tmp_path)
