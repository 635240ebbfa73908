"""The transcripts that real agents write, against the simulator. The steps are in transcript_sessions.py."""

import pytest

from .agents import claude_code, codex, opencode, run_session


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [claude_code, codex, opencode])
def test_import(agent, tmp_path):
    run_session(agent, f"tests/real/transcript_sessions.py::test_{agent.__name__}", tmp_path)
