"""The commands about tasks, run as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.cli.main import COMMANDS
from promptfreeze.cli.output import safe, safe_line
from promptfreeze_protocol import VERSION, launcher
from promptfreeze_protocol.address import Address
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.inputs import Inputs, Tool
from tests.support import COMMAND, kill_daemon, run_cli

from .conftest import HOSTILE, as_json, is_inert, succeed

NAMES = [name for section in COMMANDS.values() for name in section]


def test_help_and_version_start_no_daemon(home: Home) -> None:
    text = succeed("--help")
    assert all(f"\n  {name} " in text for name in NAMES) and "--stdio" in text
    assert succeed("--version") == f"promptfreeze {VERSION}\n"
    assert "'status'" in run_cli("stats").stderr
    assert not launcher.daemon_process(home)


@pytest.mark.parametrize("name", NAMES)
def test_each_command_loads_and_is_in_the_manual(name: str) -> None:
    assert f"Usage: promptfreeze {name}" in succeed(name, "--help")
    assert f"`{name}" in (Path(__file__).parents[2] / "docs/cli.md").read_text()


async def test_an_edit_is_stale_until_refreshed(client: Client, workspace: Path, rules: Path) -> None:
    await client.open_task(workspace=workspace.as_uri())
    assert "fresh" in succeed("status") and succeed("diff") == ""

    rules.write_text("Use spaces.\n")
    status, diff = run_cli("status"), run_cli("diff")
    assert (status.returncode, diff.returncode) == (1, 1)
    assert "stale" in status.stdout and "AGENTS.md" in status.stdout
    assert "\n-Use tabs.\n+Use spaces.\n" in diff.stdout
    assert [choice["strategy"] for choice in as_json("diff")["strategies"]] == ["rebuild", "append"]
    assert "Use tabs." in succeed("show") and "AGENTS.md" in succeed("show", "--files")

    assert "Rebuilt" in succeed("refresh")
    assert "Use spaces." in as_json("show")["document"]
    assert "already fresh" in succeed("refresh")


async def test_append_keeps_the_snapshot_and_says_what_stays_stale(
    client: Client, workspace: Path, rules: Path
) -> None:
    task = await client.open_task(workspace=workspace.as_uri())
    rules.write_text("Use spaces.\n")
    appended = as_json("refresh", "--append")
    assert (appended["snapshot"]["hash"], appended["freshness"]["status"]) == (task.snapshot.hash, "fresh")

    await client.update_task(task_id=task.task_id, inputs=Inputs(tools=[Tool(name="grep")]))
    partly = run_cli("refresh", "--append")
    assert partly.returncode == 1 and "Still stale" in partly.stdout


async def test_status_gives_the_whole_task_without_heavy_imports(
    client: Client, workspace: Path, rules: Path
) -> None:
    task = await client.open_task(workspace=workspace.as_uri())
    assert as_json("status") == (await client.get_task(task_id=task.task_id)).to_wire()
    done = run_cli("status", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"asyncio", "pydantic", "rich", "psutil", "attrs"}


async def test_the_workspace_is_the_nearest_with_tasks_inside_the_repository(
    client: Client, workspace: Path
) -> None:
    await client.open_task(workspace=workspace.as_uri(), task_id="outer")
    deep = workspace / "a b" / "ü"
    deep.mkdir(parents=True)
    assert as_json("status", cwd=deep)["taskId"] == "outer"
    assert as_json("status", "-w", deep)["error"]["reason"] == "unknown_task"
    (deep.parent / ".git").mkdir()
    assert as_json("status", cwd=deep)["error"]["reason"] == "unknown_task"


async def test_a_task_is_chosen_by_use_id_or_prefix(client: Client, workspace: Path, rules: Path) -> None:
    for task_id in ("fix", "fix-docs", "tidy-a", "tidy-b"):
        await client.open_task(workspace=workspace.as_uri(), task_id=task_id)
    assert succeed("tasks", "close", "tidy-b") == "Closed tidy-b.\n"
    assert as_json("status")["taskId"] == "tidy-a"
    assert [as_json("status", "-t", given)["taskId"] for given in ("fix", "fix-")] == ["fix", "fix-docs"]
    reasons = [as_json("status", "-t", given)["error"]["reason"] for given in ("tidy", "x", "", "\udcff")]
    assert reasons == ["ambiguous_id", *["unknown_task"] * 3]


@pytest.mark.parametrize("command", [["status", "-w"], ["show", "-w"], ["watch"], ["ask", "hello", "-w"]])
def test_a_missing_folder_is_one_line_and_exit_2(command: list[str], workspace: Path) -> None:
    done = run_cli(*command, workspace / "gone")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "gone" in done.stderr
    assert as_json(*command, workspace / "gone")["error"]["reason"] == "workspace_not_found"


async def test_a_closed_task_is_still_explained(client: Client, workspace: Path, rules: Path) -> None:
    await client.open_task(workspace=workspace.as_uri(), task_id="ended")
    await client.close_task(task_id="ended")
    assert as_json("explain")["taskId"] == "ended" and "ended" in succeed("threads")
    for command in ("status", "diff"):
        refused = run_cli(command)
        assert refused.returncode == 2 and "`-t ended`" in refused.stderr and "watch" not in refused.stderr


async def test_deleting_and_purging_ask_first(client: Client, workspace: Path, rules: Path) -> None:
    for task_id in ("old", "doomed", "open"):
        await client.open_task(workspace=workspace.as_uri(), task_id=task_id)
    await client.close_task(task_id="old")
    purge = ("purge", "--older-than", "0")

    for command in (purge, ("tasks", "delete", "doomed")):
        assert run_cli(*command, input="n\n").returncode == 1
        unanswered = run_cli(*command)
        assert unanswered.returncode == 2 and "--yes" in unanswered.stderr
    assert as_json(*purge, "--dry-run") == {"taskIds": ["old"], "dryRun": True}
    assert "No closed task" in succeed("purge", "--yes")
    assert len(as_json("tasks")["tasks"]) == 3

    assert as_json(*purge, input="y\n")["taskIds"] == ["old"]
    succeed("tasks", "delete", "doomed", "--yes")
    assert [line.split()[0] for line in succeed("tasks", "--all").splitlines()] == ["TASK", "open"]


async def test_a_workspace_cannot_steer_the_terminal(client: Client, workspace: Path, rules: Path) -> None:
    rules.write_text(f"Before {HOSTILE}")
    await client.open_task(workspace=workspace.as_uri(), title=HOSTILE)
    rules.write_text(f"After {HOSTILE}")
    for command in ("status", "show", "diff", "tasks", "threads"):
        text, data = run_cli(command).stdout, run_cli(command, "--json").stdout
        assert is_inert(text + data) and "\\u202e[bold]x[/bold]" in text, command
    assert as_json("status")["title"] == HOSTILE


@settings(derandomize=True, database=None)
@given(st.text(st.characters(max_codepoint=0xFF) | st.characters(categories=["Cs", "Zl", "Zp", "Lo"])))
def test_safe_text_has_no_controls_and_keeps_the_rest(text: str) -> None:
    assert not any(ord(c) < 32 or 0x7F <= ord(c) < 0xA0 for c in safe_line(text))
    assert len(safe_line(text).splitlines()) <= 1 and safe(text).encode().decode() == safe(safe(text))
    assert safe(text) == text or not text.isprintable()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes")
@pytest.mark.parametrize("command", ["show", "status", "watch"])
async def test_a_closed_pipe_ends_quietly(command: str, client: Client, workspace: Path, rules: Path) -> None:
    await client.open_task(workspace=workspace.as_uri())
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


async def test_daemon_status_starts_none_and_stop_waits(home: Home, rules: Path) -> None:
    absent = run_cli("daemon", "status", "--json")
    assert (absent.returncode, json.loads(absent.stdout)["running"]) == (1, False)
    assert as_json("daemon", "stop") == {"stopped": False}
    assert not launcher.daemon_process(home)

    succeed("tasks")
    process = launcher.daemon_process(home)
    assert process and as_json("daemon", "status")["pid"] == process.pid
    assert f"pid {process.pid}" in succeed("daemon", "status")
    assert as_json("daemon", "stop") == {"stopped": True}
    assert not launcher.daemon_process(home)


def test_a_stop_leaves_nothing_that_looks_like_a_crash(home: Home, rules: Path) -> None:
    succeed("tasks")
    kill_daemon(home)
    assert Address.read(home)
    succeed("daemon", "stop")
    assert not Address.read(home)
