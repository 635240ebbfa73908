"""The report on an imported history, and the status line."""

import asyncio
import json
import time

import pytest

from promptfreeze_protocol import launcher
from tests.support import run_cli
from tests.support.stdio import HANG_SECONDS
from tests.support.transcripts import GPT, OPUS, SONNET, ClaudeCode, Codex, stamp

from .conftest import everything, import_history


async def test_by_agent_project_model_and_month(client, user, tmp_path):
    old = ClaudeCode(user, tmp_path / "work/site", days_ago=70).turns(2)
    old.turn(model=OPUS)
    new = Codex(user, tmp_path / "play/site", days_ago=2).turns(1)
    new.turn(after=4000)
    ClaudeCode(user, tmp_path / "tool", days_ago=2).turns(1)
    await import_history(client)
    report = await client.get_report()

    def counted(rows):
        assert sum(row.cost for row in rows) == pytest.approx(report.cost)
        return {row.key: row.attempts for row in rows}

    assert counted(report.by_agent) == {"Claude Code": 4, "Codex": 2}
    assert counted(report.by_project) == {"work/site": 3, "play/site": 2, "tool": 1}
    assert counted(report.by_model) == {SONNET: 3, OPUS: 1, GPT: 2}
    assert sum(counted(report.by_month).values()) == 6 and report.by_month[0].key <= stamp(old.now)[:7]
    attempts = [each for _, attempts in await everything(client) for each in attempts]
    assert report.cost == pytest.approx(sum(each.cost for each in attempts))
    said = (await asyncio.to_thread(run_cli, "report", "--by", "project")).stdout
    assert "play/site" in said and "AGENT" not in said
    assert "AGENT" in (await asyncio.to_thread(run_cli, "report")).stdout

    await client.delete_task(task_id=attempts[0].task_id)
    report = await client.get_report()
    assert counted(report.by_project) == {"site": 2, "tool": 1}


async def test_the_share_of_cost_that_has_no_usage_line(client, user, workspace):
    session = ClaudeCode(user, workspace).turns(2)
    session.subagent().turns(1)
    await import_history(client)
    logged = await client.get_report()
    session.end(total=logged.cost / 0.95)
    session.fork().turns(1).end(total=99)
    await import_history(client)
    report = await client.get_report()
    assert (logged.unlogged, report.unlogged.sessions) == (None, 1)
    assert report.unlogged.share == pytest.approx(0.05) and "(5.0%) has no usage line" in report.notes[-2]
    assert "For 1 imported session, it is unknown how much" in report.notes[-1] == logged.notes[-1]
    session.turns(1)
    await import_history(client)
    assert (await client.get_report()).unlogged is None


def status_line(session_id: str, **more) -> str:
    done = run_cli("statusline", input=json.dumps({"session_id": session_id, **more}))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def answered_status_line(session_id: str) -> str:
    """It gives a busy daemon very little time."""
    deadline = time.monotonic() + HANG_SECONDS
    while (line := status_line(session_id)) == "cache unknown" and time.monotonic() < deadline:
        pass
    return line


def test_the_status_line(home, user, workspace):
    (rules := workspace / "CLAUDE.md").write_text("Indent with tabs.\n")
    cold = ClaudeCode(user, workspace, minutes_ago=20).turns(1)
    session = ClaudeCode(user, workspace, minutes_ago=11)
    session.load_rules("CLAUDE.md")
    session.turns(1).turn(after=650)
    rules.write_text("Indent with spaces.\n")

    assert status_line(session.id, prompt_cache={"expires_at": time.time() + 3599}).startswith(
        "cache warm 59:"
    )
    assert answered_status_line(session.id) == "cache unknown · `promptfreeze import` adds prices"
    run_cli("import")
    warm, *rest = answered_status_line(session.id).split(" · ")
    assert warm.startswith("cache warm ")
    assert rest == ["+$0.08 if it goes cold", "last miss $0.07 (expired)", "stale: CLAUDE.md"]
    assert answered_status_line(cold.id) == "cache cold · next request +$0.07"
    assert answered_status_line("another") == "cache: no request yet"

    (daemon := launcher.daemon_process(home)).suspend()
    assert status_line(session.id) == "cache unknown"
    daemon.resume()
    assert "--help" in run_cli("statusline", input="[").stdout
