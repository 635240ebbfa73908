"""`watch` under a pseudo-terminal."""

import signal
from pathlib import Path

import pytest

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.simulator import Simulator
from tests.support import kill_daemon, write_config

from .conftest import HOSTILE, as_json, routes_to, succeed

pytest.importorskip("termios")
from .terminal import Terminal

DOWN, END, ENTER, ESCAPE = "\x1b[B", "\x1b[F", "\r", "\x1b"


@pytest.mark.parametrize(("choice", "reason"), [("", "manual"), (DOWN, "task_start")])
def test_edit_diff_and_refresh(choice: str, reason: str, rules: Path) -> None:
    with Terminal("watch") as watch:
        watch.shows("● fresh", "In the prompt", "AGENTS.md")
        rules.write_text("".join(f"Rule {number}.\n" for number in range(100)))
        watch.shows("▲ stale", "Rules changed: AGENTS.md")
        watch.press("d")
        watch.shows("-Use tabs.", "+Rule 0.", without="+Rule 99.")
        watch.press(END)
        watch.shows("+Rule 99.", without="+Rule 0.")

        watch.press("r")
        watch.shows("Rebuild", "Append", "no miss")
        watch.press(ESCAPE)
        watch.shows("▲ stale")
        watch.press("r")
        watch.shows("Rebuild")
        rules.with_name("GEMINI.md").write_text("A late rule.")
        watch.press(ENTER)
        watch.shows("changed after the preview", "GEMINI.md (added)", "Rebuild")
        watch.press(choice + ENTER)
        watch.shows("● fresh")
        assert as_json("status")["snapshot"]["reason"] == reason
        watch.press("q")
        assert watch.ends_restored() == 0


async def test_many_tasks_and_files_fit_any_size(client: Client, workspace: Path, rules: Path) -> None:
    folder = workspace / ".claude/rules"
    folder.mkdir(parents=True)
    for number in range(300):
        (folder / f"rule-{number:03}.md").write_text(f"Rule {number}. " + "word " * number)
    (workspace / "CLAUDE.md").symlink_to("CLAUDE.md")
    for number in range(100):
        await client.open_task(workspace=workspace.as_uri(), title=f"Job {number} {HOSTILE}")
    with Terminal("watch") as watch:
        watch.shows("100 tasks", "1 of 100", "rule-299.md", "Skipped CLAUDE.md", "q quit")
        watch.press(END)
        watch.shows("100 of 100", "Job 0 \\x1b]0;title")
        for size in ((200, 50), (20, 6), (60, 15)):
            watch.resize(*size)
            watch.shows("promptf")
        watch.press(ENTER)
        watch.shows("esc back")
        watch.press(END)
        watch.shows("rule-000.md")
        assert "\x1b]" not in watch.output and "\u202e" not in watch.output


def test_it_shows_cost_and_pauses_keep_warm(home: Home, sim: Simulator) -> None:
    write_config(home, routes_to(sim) + "[keepWarm]\npings = true\n")
    succeed("ask", "One")
    with Terminal("watch", columns=100) as watch:
        watch.shows("for 1 request", "Expires", "in about", "p pause")
        succeed("ask", "-c", "Two")
        watch.shows("for 2 requests", "The cache is working")
        watch.press("p")
        watch.shows("p resume")
        assert as_json("status")["keepWarm"]["paused"]


def test_it_outlives_a_crash_but_not_the_users_stop(home: Home, rules: Path) -> None:
    with Terminal("watch") as watch:
        watch.shows("● fresh")
        kill_daemon(home)
        rules.write_text("Use spaces.\n")
        watch.shows("▲ stale", without="Reconnecting")

        succeed("daemon", "stop")
        watch.shows("The daemon was stopped")
        assert not launcher.daemon_process(home)
        succeed("refresh")
        watch.shows("● fresh", "1 task", without="was stopped")


def test_closing_the_last_task_offers_a_new_one(rules: Path) -> None:
    with Terminal("watch") as watch:
        watch.shows("● fresh")
        succeed("tasks", "close", as_json("status")["taskId"])
        watch.shows("No task is open")
        watch.press("drn")
        watch.shows("● fresh")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_restores_the_terminal(number: int, code: int, rules: Path) -> None:
    with Terminal("watch") as watch:
        watch.shows("● fresh")
        watch.process.send_signal(number)
        assert watch.ends_restored() == code


async def test_one_ctrl_c_ends_a_question(client: Client, workspace: Path) -> None:
    await client.open_task(workspace=workspace.as_uri(), task_id="kept")
    with Terminal("tasks", "delete", "kept") as delete:
        delete.asks("[y/N]")
        delete.process.send_signal(signal.SIGINT)
        assert delete.process.wait() == 130
    assert await client.get_task(task_id="kept")
