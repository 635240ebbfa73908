"""A setting is promised a saving only where nothing overrides it."""

import json
from pathlib import Path

import pytest
from pytest import approx

from tests.support.costs import Rig

from .senders import Agent
from .test_bills import SHORT, bill, promised, report
from .test_files import settings as settings
from .test_files import tune

MODEL = "claude-sonnet-5-5"
SHORT_MARKER = {"options": {"cacheControl": {"type": "ephemeral"}}}
OPENCODE = {"provider": {"anthropic": {"models": {MODEL: SHORT_MARKER}}}}


def save(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize(
    ("agent", "file", "value"),
    [
        ("Claude Code", ".claude/settings.json", {"promptCacheTtl": "5m"}),
        ("Claude Code", ".claude/settings.local.json", {"env": {"FORCE_PROMPT_CACHING_5M": "1"}}),
        ("Claude Code", "../managed/managed-settings.json", {"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}),
        ("OpenCode", ".opencode/opencode.jsonc", OPENCODE),
    ],
)
async def test_the_overriding_file_is_named_and_left_alone(rig: Rig, agent: str, file: str, value) -> None:
    save(rig.workspace / file, value)
    before = await bill(rig, Agent(agent).transcript, SHORT)
    [action] = [each for each in (await report(rig)).actions if each.saving]
    assert file.removeprefix("../") in action.title and not action.settings
    assert not any("ttl" in each for each in (await tune("--yes"))["applied"])
    after = await bill(rig, Agent(agent, default_ttl="1h").transcript, SHORT)
    assert before - after == approx(action.saving, rel=0.2)


async def test_the_users_setting_is_promised_only_the_other_projects(rig: Rig) -> None:
    save(rig.workspace / ".claude/settings.json", {"promptCacheTtl": "5m"})
    await bill(rig, Agent().transcript, SHORT)
    rig.workspace = rig.workspace.with_name("other")
    save(rig.workspace / ".claude/settings.json", {"subagentPromptCacheTtl": "5m"})
    before = await bill(rig, Agent().transcript, SHORT[:1])
    saving = promised(await report(rig))["claude-code-ttl"]
    await tune("--apply", "claude-code-ttl", "--yes")
    assert before - await bill(rig, Agent().transcript, SHORT[:1]) == approx(saving, rel=0.2)


async def test_an_organisations_copy_and_a_list_of_folders(settings: Path, monkeypatch) -> None:
    save(settings.with_name("remote-settings.json"), {"promptCacheTtl": "5m"})
    assert "remote-settings.json sets it" in (await tune())["actions"][0]["blocked"]
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{settings.parent},{settings.parent}")
    assert "several folders" in (await tune())["actions"][0]["blocked"]


async def test_opencodes_variables(rig: Rig, tmp_path: Path) -> None:
    await bill(rig, Agent("OpenCode").transcript, SHORT[:1])
    await report(rig)
    save(named := tmp_path / "named.json", OPENCODE)
    for name, value in [("OPENCODE_CONFIG", str(named)), ("OPENCODE_CONFIG_CONTENT", named.read_text())]:
        assert "would override it" in (await tune(env={name: value}))["actions"][0]["blocked"]
