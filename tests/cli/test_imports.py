"""A command that only asks the daemon must not load what takes longer than its whole job."""

import subprocess
import sys

from .conftest import as_json, succeed

SLOW = {"asyncio", "pydantic", "attr", "cattrs", "aiohttp", "rich", "psutil", "pygls", "lsprotocol"}
QUICK = [
    "status",
    "show",
    "show --files",
    "diff",
    "refresh --append",
    "explain",
    "explain --json",
    "threads",
    "tasks",
    "tasks --all --json",
    "purge --older-than 0 --include-open --dry-run",
    "report",
    "keep-warm pause",
    "import --stop",
    "daemon status",
    "daemon paths",
    "--help",
]


def test_commands_that_only_ask_load_no_slow_module(sim, rules):
    succeed("ask", "Hello")
    rules.write_text("Use spaces.\n")
    task_id = as_json("status")["taskId"]
    for command in (*QUICK, f"tasks close {task_id}", f"tasks delete {task_id} --yes"):
        arguments = [sys.executable, "-X", "importtime", "-m", "promptfreeze", *command.split()]
        done = subprocess.run(arguments, capture_output=True, text=True)
        assert done.returncode in (0, 1) and done.stdout and "Traceback" not in done.stderr, command
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in loaded and not SLOW & loaded, command
