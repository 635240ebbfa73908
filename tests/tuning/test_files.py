"""`tune` edits settings as users really save them, and `--undo` loses nothing."""

import asyncio
import json
import random
from pathlib import Path
from typing import Any

import pytest

from promptfreeze.adapters.tuning import jsonc
from tests.support import run_cli
from tests.support.costs import Rig

from .senders import Agent, cli, generate
from .test_bills import SHORT, bill, report

SAVED = (
    '// Mine\n{\n\t"env": {"ANTHROPIC_API_KEY": "sk-private"},\n\t"url": "https://a.example/*", /* kept */\n'
    '\t"statusLine": {"type": "command", "command": "~/mine.sh"},\n\t"name": "Zoë" // last\n}\n'
)


@pytest.fixture
async def settings(rig: Rig) -> Path:
    await bill(rig, Agent().transcript, SHORT[:1])
    await report(rig)
    return Path.home() / ".claude/settings.json"


async def tune(*args: str, **options: Any) -> Any:
    return json.loads(await cli("tune", "--json", *args, **options))


async def refused(*args: str, **options: Any) -> str:
    done = await asyncio.to_thread(run_cli, "tune", *args, **options)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr
    return done.stdout + done.stderr


async def test_it_shows_the_diff_asks_and_restores_every_byte(
    rig: Rig, settings: Path, tmp_path: Path
) -> None:
    real, original = tmp_path / "dotfiles.json", ("\ufeff" + SAVED.replace("\n", "\r\n")).encode()
    real.write_bytes(original)
    real.chmod(0o600)
    settings.symlink_to(real)
    for answer in ("", "n\n"):
        shown = await refused(input=answer)
        assert '+\t"promptCacheTtl": "1h"' in shown and "status line of your own" in shown
        assert "sk-private" not in shown and real.read_bytes() == original

    await cli("tune", input="y\n")
    assert real.read_bytes() == original.replace(b'" // last', b'", // last\r\n\t"promptCacheTtl": "1h"')
    assert settings.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert b"sk-private" not in (rig.home.state_dir / "tune.json").read_bytes()
    assert not any(each["changes"] for each in (await tune())["actions"])

    await cli("tune", "--undo", "--yes")
    assert real.read_bytes() == original and "nothing to undo" in await cli("tune", "--undo")
    assert (await report(rig)).advice.command == "promptfreeze tune --apply claude-code-ttl"


async def test_the_machine_form_and_a_file_that_did_not_exist(settings: Path) -> None:
    listed = await tune()
    ttl, run, status_line = listed["actions"]
    assert not (listed["canUndo"] or settings.exists() or run["changes"] or "saving" in run | status_line)
    assert ttl["saving"] and ttl["terms"] and ttl["changes"][0]["path"] == str(settings)
    assert await tune("--apply", status_line["id"], "--yes") == {"applied": [status_line["id"]]}
    assert json.loads(settings.read_text()).keys() == {"statusLine"} and (await tune())["canUndo"]
    assert "claude-code-ttl" in await refused("--apply", "claude-ttl", "--yes")
    assert await tune("--undo", "--yes") == {"restored": [str(settings)], "kept": []}
    assert not settings.exists()


async def test_undo_keeps_later_edits(settings: Path) -> None:
    settings.write_text('{\n  "model": "opus"\n}\n')
    await cli("tune", "--yes")
    later = json.loads(settings.read_text()) | {"theme": "dark", "statusLine": {"command": "mine"}}
    settings.write_text(json.dumps(later, indent=4))
    [kept] = (await tune("--undo", "--yes"))["kept"]
    del later["promptCacheTtl"]
    assert "statusLine" in kept and settings.read_text() == json.dumps(later, indent=4)


async def test_a_setting_removed_by_hand_is_advised_again(settings: Path) -> None:
    await tune("--apply", "claude-code-ttl", "--yes")
    settings.write_text("{}")
    assert (await tune())["actions"][0]["id"] == "claude-code-ttl"


async def test_what_stands_in_the_way(settings: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    settings.write_text('{\n  "key": sk-private\n}')
    said = await refused("--apply", "claude-code-ttl", "--yes")
    assert "line 2" in said and "sk-private" not in said and "promptCache" not in settings.read_text()
    settings.write_text("{}")
    monkeypatch.setenv("CLAUDE_CODE_PROMPT_CACHE_TTL", "5m")
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL is set" in (await tune())["actions"][0]["blocked"]
    settings.write_text('{"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}')
    await tune("--apply", "claude-code-ttl", "--yes")
    assert settings.read_text() == '{"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "1h"}}'


async def test_our_own_config(rig: Rig) -> None:
    await bill(rig, generate, SHORT)
    path = rig.home.config_path
    original = ("\ufeff# Mine\n" + path.read_text().replace("keep_warm", "keepWarm")).replace("\n", "\r\n")
    path.write_bytes(original.encode())
    assert "Pings spend your money" in await cli("tune", "--yes")
    path.write_bytes(path.read_bytes() + b"dailyCapUsd = 9 # later\r\n")
    await cli("tune", "--undo", "--yes")
    assert path.read_bytes().decode() == original + "dailyCapUsd = 9 # later\r\n"


def test_any_layout_of_json_keeps_its_other_values_and_comments() -> None:
    chance = random.Random(1)

    def gap() -> str:
        return chance.choice(["", " ", "\n  ", "\r\n\t", " /* c, } */ ", ' // c "a": {\n', "\n\n"])

    def written(depth: int) -> tuple[str, Any]:
        if depth > 2 or (depth and chance.random() < 0.2):
            return json.dumps(value := chance.choice([1, '// "x" }', [1, {"a": 2}], True])), value
        members = {key: written(depth + 1) for key in chance.sample("abc", chance.randrange(4))}
        parts = [f'{gap()}"{key}"{gap()}:{gap()}{text}{gap()}' for key, (text, _) in members.items()]
        comma = "," if parts and chance.random() < 0.3 else ""
        return f"{{{','.join(parts)}{comma}{gap()}}}", {key: value for key, (_, value) in members.items()}

    for _ in range(500):
        text, value = written(0)
        keys = ["a", "new"] if isinstance(value.get("a"), dict) else ["new"]
        changed = jsonc.with_value(text, keys, {"ttl": "1h"})
        added = {"new": {"ttl": "1h"}}
        assert jsonc.load(changed) == value | ({"a": value["a"] | added} if len(keys) > 1 else added)
        restored = jsonc.without(changed, keys)
        assert jsonc.load(restored) == value
        assert [each.count(" c") for each in (changed, restored)] == [text.count(" c")] * 2
        assert jsonc.load(jsonc.without(text, ["b"])) == {key: value[key] for key in value if key != "b"}
