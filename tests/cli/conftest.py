import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from promptfreeze_protocol.home import Home
from tests.simulator import Simulator, text_of
from tests.support import run_cli, write_config

KEY = "sk-test-key"
HOSTILE = "\x1b]0;title\x07\x1b[31m\x9b2J\u202e[bold]x[/bold]"


def succeed(*args: str | Path, **options: Any) -> str:
    done = run_cli(*args, **options)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def as_json(*args: str | Path, **options: Any) -> Any:
    return json.loads(run_cli(*args, "--json", **options).stdout)


def is_inert(output: str) -> bool:
    return not set(output) & set("\x1b\x07\x9b\u202e")


@pytest.fixture
def rules(workspace: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The AGENTS.md of the workspace, which is also the current folder."""
    monkeypatch.chdir(workspace)
    path = workspace / "AGENTS.md"
    path.write_text("Use tabs.\n")
    return path


@pytest.fixture
def sim(home: Home, rules: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Simulator]:
    """A provider behind the default route, and a prompt long enough for it to cache."""
    (rules.parent / "CLAUDE.md").write_text(text_of(5000))
    monkeypatch.setenv("SIM_KEY", KEY)
    with Simulator() as sim:
        write_config(home, routes_to(sim))
        yield sim
        assert not sim.rejections


def routes_to(sim: Simulator) -> str:
    return f"""
        [defaults]
        route = "claude"
        [routes.claude]
        provider = "anthropic"
        model = "claude-sonnet-5"
        baseUrl = "{sim.url}"
        rollout = "enabled"
        apiKeyEnv = "SIM_KEY"
        facts = {{ needs_key = true }}
        [routes.gpt]
        provider = "openai"
        model = "gpt-5.5"
        baseUrl = "{sim.url}/v1"
        apiKeyEnv = "OTHER_SIM_KEY"
    """
