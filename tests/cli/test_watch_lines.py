"""`watch` without a terminal."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from promptfreeze_protocol.home import Home
from tests.support import COMMAND, kill_daemon

from .conftest import succeed


@contextmanager
def watching(*options: str) -> Iterator[Iterator[str]]:
    with subprocess.Popen([*COMMAND, "watch", *options], stdout=subprocess.PIPE, encoding="utf-8") as watch:
        try:
            assert watch.stdout
            yield watch.stdout
        finally:
            watch.kill()


def test_the_state_once_and_then_a_line_for_each_change(rules: Path) -> None:
    with watching() as lines:
        assert "fresh" in "".join(takewhile(lambda line: "In the prompt" not in line, lines))
        assert "AGENTS.md" in "".join(takewhile(str.strip, lines))
        rules.write_text("Use spaces.\n")
        assert next(lines).endswith("Prompt: stale; Rules changed: AGENTS.md\n")
        succeed("refresh")
        assert "Prompt: fresh" in next(lines)


def test_json_lines_report_a_crash_and_what_changed_meanwhile(home: Home, rules: Path) -> None:
    with watching("--json") as lines:
        events = map(json.loads, lines)
        start = next(events)
        assert "AGENTS.md" in [entry["name"] for entry in start["prompt"]["entries"]]
        kill_daemon(home)
        assert next(events)["event"] == "disconnected"
        rules.write_text("Use spaces.\n")
        assert next(events)["event"] == "connected"
        task = next(events)["task"]
        assert (task["taskId"], task["freshness"]["status"]) == (start["tasks"][0]["taskId"], "stale")
