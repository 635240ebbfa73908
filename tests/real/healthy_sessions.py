"""Real agents with a second session, a fork and a compaction. test_no_false_alarm.py runs each."""

import time
from collections.abc import AsyncIterator
from pathlib import Path

import orjson
import pytest

from promptfreeze_protocol.client import Client
from tests.simulator import Simulator
from tests.support.gateway import KEY, RunningGateway, recorded

from .agent_sessions import run, set_ttl
from .agents import claude_code_environment
from .third_party import require_isolation

_RULES = """# Rules

Indent with tabs. Run the unit tests before each commit. Never push to main.

- Keep functions short, and name them in plain words.
- A migration gets a test that opens the old store.
"""
_SKILL = "---\nname: {name}\ndescription: Tag a <version> & publish it.\n---\nRun the tests first.\n"


@pytest.fixture
async def url(sim: Simulator, workspace: Path) -> AsyncIterator[str]:
    """Of a gateway that outlives the agent, so that no session has ended when it is checked."""
    require_isolation()
    files = {"AGENTS.md": _RULES, "CLAUDE.md": "@AGENTS.md\n"}
    # OpenCode reads both folders, and of two skills with one name it lists now one, now the other.
    for folder, skill in ((".claude", "release"), (".agents", "publish")):
        files[f"{folder}/skills/{skill}/SKILL.md"] = _SKILL.format(name=skill)
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    gateway = await RunningGateway.start(sim.url, workspace, {})
    yield gateway.url
    await gateway.stop()


async def losses(client: Client, sim: Simulator) -> list[str]:
    found = await recorded(client, len(sim.requests) - len(sim.rejections))
    explanations = [attempt.explanation for _, attempts in found for attempt in attempts]
    assert len(found) >= 3 and any(why.reason == "hit" for why in explanations)
    assert [task.freshness for task, _ in found if task.freshness.changes or task.freshness.ended] == []
    return [why.summary for why in explanations if why.lost_tokens]


async def test_claude_code(sim, url, client, home, workspace):
    set_ttl(home, sim, "anthropic", model := "claude-sonnet-4-6", 3000)
    for words in (
        ["One."],
        ["Two."],
        ["--continue", "--fork-session", "Three."],
        ["--continue", "/compact"],
        ["--continue", "Four."],
    ):
        await run(workspace, "claude", "--model", model, "-p", *words, **claude_code_environment(url))
    assert not await losses(client, sim)


async def test_codex(sim, url, client, home, workspace):
    set_ttl(home, sim, "openai", model := "gpt-6.1-sol", 3000)
    (config := Path.home() / ".codex/config.toml").parent.mkdir()
    provider = f'name = "sim"\nbase_url = "{url}/v1"\nenv_key = "SIM_KEY"\nwire_api = "responses"'
    config.write_text(f'model = "{model}"\nmodel_provider = "sim"\n[model_providers.sim]\n{provider}\n')
    for words in (["One."], ["Two."], ["resume", "--last", "Three."], ["Four."]):
        await run(workspace, "codex", "exec", "--skip-git-repo-check", *words, SIM_KEY=KEY)
    assert not await losses(client, sim)


async def test_opencode(sim, url, client, home, workspace):
    set_ttl(home, sim, "anthropic", model := "claude-sonnet-4-6", 3000)
    (config := Path.home() / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}
    models = dict.fromkeys(("model", "small_model"), f"anthropic/{model}")
    config.write_bytes(
        orjson.dumps({"$schema": "https://opencode.ai/config.json", "provider": provider, **models})
    )
    offline = dict.fromkeys(["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"], "1")
    # OpenCode puts the date in its system prompt, so midnight is kept far away.
    offline |= {"TZ": f"UTC{time.gmtime().tm_hour - 12:+}", "npm_config_offline": "true"}
    for words in (["One."], ["Two."], ["--continue", "--fork", "Three."]):
        await run(workspace, "opencode", "run", *words, **offline)
    # Its fork is offered one more tool than the parent was, and so really reads nothing.
    turns = [request for request in sim.requests if request.body.get("tools")]
    parent, fork = ({tool["name"] for tool in turns[at].body["tools"]} for at in (0, -1))
    [loss] = await losses(client, sim)
    assert fork - parent == {"question"} and not turns[-1].usage.read
    assert "the tool question was added" in loss and "forked from" in loss
