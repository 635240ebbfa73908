"""Consent, live sessions, and catching up."""

import asyncio
import json
import os

import psutil
import pytest

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from tests.support import kill_daemon, run_cli
from tests.support.stdio import HANG_SECONDS
from tests.support.transcripts import SECRET, ClaudeCode, Cline, Codex, OpenCode

from .conftest import counts, everything, import_history, sent, task_once


@pytest.mark.parametrize("agent", [ClaudeCode, Codex, OpenCode, Cline])
async def test_a_running_session_shows_by_itself_and_goes_stale(agent, client, user, workspace):
    (rules := workspace / "AGENTS.md").write_text("Indent with tabs.\n")
    await import_history(client)
    session = agent(user, workspace, minutes_ago=0)
    session.load_rules("AGENTS.md")
    session.turn(after=0.05)
    session.turn(after=0.001)
    task = await task_once(client, lambda task: task.cost.attempts == 2)
    assert (task.closed, task.health.status, task.freshness.status) == (False, "healthy", "fresh")

    rules.write_text("Indent with spaces.\n")
    task = await task_once(client, lambda task: task.freshness.status == "stale")
    assert [item.name for item in task.freshness.changes[0].items] == ["AGENTS.md"]
    session.now += 5
    session.load_rules("AGENTS.md")
    session.turn()
    task = await task_once(client, lambda task: task.cost.attempts == 3)
    assert task.freshness.status == "fresh"


async def test_an_old_session_opens_again_when_it_is_resumed(client, user, workspace):
    (rules := workspace / "CLAUDE.md").write_text("Indent with tabs.\n")
    session = ClaudeCode(user, workspace, days_ago=2)
    session.load_rules("CLAUDE.md")
    session.turns(1)
    rules.write_text("Indent with spaces.\n")
    await import_history(client)
    assert not (await client.list_tasks(include_closed=False)).tasks
    session.turn(after=2 * 86_400)
    task = await task_once(client, lambda task: task.cost.attempts == 2)
    assert task.freshness.status == "stale"
    session.end(total=1)
    await task_once(client, lambda task: task.freshness.status == "fresh")


def requests_in_report() -> int:
    return json.loads(run_cli("report", "--json").stdout)["attempts"]


def test_nothing_is_read_without_consent_and_a_new_daemon_catches_up(home, user, workspace):
    session = ClaudeCode(user, workspace).turns(2)
    assert "promptfreeze import" in run_cli("report").stdout
    assert not launcher.daemon_process(home).children()

    said = run_cli("import").stdout
    assert "Imported 2 new requests" in said and str(user / ".claude/projects") in said
    [reader] = launcher.daemon_process(home).children()
    kill_daemon(home)
    assert launcher.wait_for_exit(reader)
    session.turns(1)
    assert requests_in_report() == 3

    assert json.loads(run_cli("import", "--stop", "--json").stdout)["following"] is False
    assert not launcher.daemon_process(home).children()
    session.turns(1)
    kill_daemon(home)
    assert requests_in_report() == 3 and not launcher.daemon_process(home).children()
    assert json.loads(run_cli("import", "--json").stdout)["newRequests"] == 1
    assert SECRET not in home.log_path.read_text()


def test_the_variables_are_those_of_the_client_that_consents(home, user, workspace, tmp_path):
    for agent in (ClaudeCode, Codex, OpenCode, Cline):
        agent(tmp_path, workspace).turns(1)
    assert "No transcripts were found" in run_cli("import").stdout
    variables = {
        "CLAUDE_CONFIG_DIR": f"{user}/none, .claude",
        "CODEX_HOME": ".codex",
        "OPENCODE_DB": str(
            (tmp_path / ".local/share/opencode/opencode.db").rename(tmp_path / "other.sqlite")
        ),
        "CLINE_DATA_DIR": str(tmp_path / ".cline/data"),
    }
    history = json.loads(run_cli("import", "--json", cwd=tmp_path, env=variables).stdout)
    assert [each["requests"] for each in history["agents"]] == [1, 1, 1, 1]


@pytest.mark.parametrize("victim", ["daemon", "reader"])
async def test_a_kill_in_the_middle_loses_and_doubles_nothing(victim, home, user, workspace):
    sessions = [ClaudeCode(user, workspace, days_ago=9 - day).turns(600) for day in range(5)]
    async with await Client.connect([], home) as client, await Client.connect([], home) as bystander:
        importing = asyncio.ensure_future(import_history(client))
        async with asyncio.timeout(HANG_SECONDS):
            while not (await bystander.list_tasks(include_closed=True)).tasks:
                await asyncio.sleep(0.01)
        daemon = launcher.daemon_process(home)
        psutil.Process.kill(daemon if victim == "daemon" else daemon.children()[0])
        await asyncio.gather(importing, return_exceptions=True)
    if victim == "daemon":
        assert launcher.wait_for_exit(daemon)
    async with await Client.connect([], home) as client:
        await import_history(client)
        assert [counts(attempts) for _, attempts in await everything(client)] == list(map(sent, sessions))


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_an_empty_watch_offers_the_import(user, workspace):
    from tests.cli.terminal import Terminal

    ClaudeCode(user, workspace).turns(2)
    with Terminal("watch", str(workspace)) as watch:
        watch.shows("Press i to import")
        watch.press("i")
        watch.shows("Imported 2 requests")


def test_a_long_history_crowds_no_list(user, workspace):
    for day in range(45):
        ClaudeCode(user, workspace, days_ago=1 + day).turns(1)
    run_cli("import")
    assert run_cli("tasks", cwd=workspace).stdout.count("Claude Code session") == 40
    assert len(json.loads(run_cli("tasks", "--json", cwd=workspace).stdout)["tasks"]) == 45
