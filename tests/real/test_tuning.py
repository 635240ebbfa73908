"""The settings that `tune` writes, read by real agents. The steps are in tuned_sessions.py."""

import pytest

from .agents import claude_code, opencode, run_session


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [claude_code, opencode])
def test_settings(agent, tmp_path):
    run_session(agent, f"tests/real/tuned_sessions.py::test_{agent.__name__}", tmp_path)


@pytest.mark.timeout(1500)
def test_clear(tmp_path):
    run_session(claude_code, "tests/real/tuned_sessions.py::test_clear", tmp_path)
