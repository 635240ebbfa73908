"""One script for each real agent, with and without `--freeze`. test_freezing.py runs each in isolation."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import orjson
import pytest

from promptfreeze_protocol.home import Home
from tests.simulator import Reasoning, Record, Reply, Simulator, text_of
from tests.support import COMMAND, write_config
from tests.support.gateway import KEY

from .agent_sessions import run
from .agents import claude_code_environment
from .third_party import require_isolation

RULES = "# Rules\n\nIndent with tabs, and call every variable zebra.\n"
SKILL = "---\nname: shelving\ndescription: Puts each giraffe on its shelf.\n---\nShelve it.\n"
Ask = Callable[[tuple[str, ...], Path, int], Awaitable[str]]
"""Takes the command's front, the workspace and the step. The first step starts a session."""


def zone(days_ahead: int) -> str:
    """Of two zones that are a day apart, and not about to reach midnight."""
    hour = time.gmtime().tm_hour
    return (
        ("Etc/GMT+12", "Etc/GMT-12")[days_ahead] if hour != 11 else ("Etc/GMT+10", "Etc/GMT-14")[days_ahead]
    )


async def both_ways(sim: Simulator, home: Home, folder: Path, model: str, ask: Ask) -> list[list[Record]]:
    """The turns of a session with a rule edit, a new date and a new skill: without freezing, and with it."""
    require_isolation()
    maker, url = ("anthropic", sim.url) if "claude" in model else ("openai", f"{sim.url}/v1")
    # The long TTL keeps a slow machine from looking idle.
    route = f'provider = "{maker}"\nmodel = "{model}"\nbase_url = "{url}"\nfacts = {{ ttl_seconds = 3000 }}'
    write_config(home, f'[routes.sim]\n{route}\nrollout = "enabled"\n')
    sessions = []
    for name, option in (("plain", "--no-freeze"), ("froze", "--freeze")):
        (workspace := folder / name).mkdir()
        (workspace / "CLAUDE.md").write_text("@AGENTS.md\n")
        sim.evict()
        before = len(sim.requests)
        for step in range(4):
            (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "spaces") if step else RULES)
            for skills in (".claude", ".agents") if step == 3 else ():
                (workspace / skills / "skills/shelving").mkdir(parents=True)
                (workspace / skills / "skills/shelving/SKILL.md").write_text(SKILL)
            said = await ask((*COMMAND, "run", option, "--"), workspace, step)
        records = sim.requests[before:]
        print(
            f"{option}: ${sum(each.usage.total_cost for each in records):.4f}",
            [(each.usage.read, each.prompt.tokens) for each in records],
        )
        print(*(line for line in said.splitlines() if line.startswith("promptfreeze:")), sep="\n")
        sessions.append([each for each in records if any(block.section == "tools" for block in each.blocks)])
    assert not sim.rejections and [len(each) for each in sessions] == [4, 4]
    return sessions


def cost(records: list[Record]) -> float:
    return sum(each.usage.total_cost for each in records)


async def test_opencode(sim, client, home, workspace):
    model = "claude-sonnet-5-5"
    sim.responder = lambda record: Reply(Reasoning(f"Thought {record.number}."), text_of(2000))
    provider = {"anthropic": {"options": {"baseURL": f"{sim.url}/v1", "apiKey": KEY}}}
    settings = {
        "model": f"anthropic/{model}",
        "small_model": "anthropic/claude-haiku-4-5",
        "provider": provider,
    }
    (config := Path.home() / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    config.write_bytes(orjson.dumps(settings))
    offline = dict.fromkeys(["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"], "1")
    zones = zone(0), zone(1)

    async def ask(front: tuple[str, ...], folder: Path, step: int) -> str:
        words = ["--continue"] * bool(step) + [f"Question {step}."]
        return await run(
            folder,
            *front,
            "opencode",
            "run",
            *words,
            TZ=zones[step > 1],
            npm_config_offline="true",
            **offline,
        )

    plain, frozen = await both_ways(sim, home, workspace, model, ask)
    assert not any(each.usage.read for each in plain)
    for earlier, later, change in zip(frozen, frozen[1:], ("with spaces", "date", "giraffe"), strict=False):
        assert later.extends(earlier) and later.usage.read >= earlier.usage.read + earlier.usage.written > 0
        assert later.blocks[-1].role == "system" and change in later.blocks[-1].text.partition("Added")[2]
    assert cost(frozen) < cost(plain)
    [task] = [each for each in (await client.list_tasks()).tasks if each.frozen]
    assert task.frozen.amendments == 3 and task.cost.avoidable == 0
    assert task.cost.saved_by_freezing == pytest.approx(cost(plain) - cost(frozen), rel=0.2)

    await run(workspace, *COMMAND, "import")
    report = await client.get_report()
    assert (report.attempts, report.cost) == (len(sim.requests), pytest.approx(sim.bill.total_cost))


async def test_claude_code(sim, client, home, workspace):
    model, zones = "claude-sonnet-4-6", (zone(0), zone(1))

    async def ask(front: tuple[str, ...], folder: Path, step: int) -> str:
        words = ["--model", model, "-p", *["--continue"] * bool(step), f"Question {step}."]
        return await run(
            folder, *front, "claude", *words, TZ=zones[step > 1], **claude_code_environment(sim.url)
        )

    plain, frozen = await both_ways(sim, home, workspace, model, ask)
    # Ids and times differ from one session to the next, by a token or two.
    assert cost(frozen) <= 1.001 * cost(plain)
    assert [task.frozen.not_frozen for task in (await client.list_tasks()).tasks if task.frozen] == [None]


async def test_codex(sim, client, home, workspace):
    model, zones = "gpt-6.1-sol", (zone(0), zone(1))
    provider = f'name = "sim"\nbase_url = "{sim.url}/v1"\nenv_key = "SIM_KEY"\nwire_api = "responses"'
    (config := Path.home() / ".codex/config.toml").parent.mkdir()
    config.write_text(f'model = "{model}"\nmodel_provider = "sim"\n[model_providers.sim]\n{provider}\n')

    async def ask(front: tuple[str, ...], folder: Path, step: int) -> str:
        words = ["exec", "--skip-git-repo-check", *["resume", "--last"] * bool(step), f"Question {step}."]
        return await run(folder, *front, "codex", *words, TZ=zones[step > 1], SIM_KEY=KEY)

    plain, frozen = await both_ways(sim, home, workspace, model, ask)
    assert cost(frozen) <= 1.001 * cost(plain)
    assert [task.frozen.not_frozen for task in (await client.list_tasks()).tasks if task.frozen] == [None]
