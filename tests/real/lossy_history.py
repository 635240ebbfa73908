"""Two weeks of made-up sessions, as a user would bring them to an editor."""

import os
import random
from pathlib import Path

from tests.support.transcripts import OPUS, ClaudeCode, Codex, OpenCode


def write_lossy_history(user: Path, project: Path) -> None:
    """They lose to pauses, a late MCP server, a switch of model, and once to an edit of AGENTS.md."""
    chance = random.Random(1)
    for days_ago in range(14, 1, -1):
        session = ClaudeCode(
            user, project if days_ago % 3 else project.with_name("catalog"), days_ago=days_ago
        )
        session.size = 60_000
        for _ in range(chance.randint(1, 3)):
            session.turns(chance.randint(4, 14)).turn(after=chance.randint(400, 1500))
        if days_ago % 4 == 0:
            session.tools.append("mcp__github__search")
            session.turn(missed=True)
        if days_ago == 7:
            session.turn(model=OPUS)
        session.turns(5)
    Codex(user, project, days_ago=3).turns(12)

    edited = OpenCode(user, project, days_ago=1).turns(9)
    edited.turn(after=840)
    edited.turns(7)
    (rules := project / "AGENTS.md").touch()
    os.utime(rules, (edited.now + 30, edited.now + 30))
    edited.turn(after=60, missed=True)
    edited.turns(5)
