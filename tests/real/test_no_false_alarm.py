"""A request is compared with other conversations too, which must not make a healthy agent look wasteful."""

import pytest

from .agents import claude_code, codex, opencode, run_session


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [claude_code, opencode, codex])
def test_no_false_alarm(agent, tmp_path):
    run_session(agent, f"tests/real/healthy_sessions.py::test_{agent.__name__}", tmp_path)
