"""Real agents with no gateway, known only by their transcripts. test_transcripts.py runs each."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import orjson
import pytest

from tests.history.conftest import causes, counts, everything, import_history, task_once
from tests.simulator import Record, ToolCall
from tests.support import write_config
from tests.support.gateway import KEY

from . import agent_sessions
from .agent_sessions import RULES, collaborate, run
from .agents import claude_code_environment, opencode_environment

Ask = Callable[..., Awaitable[object]]
sim = agent_sessions.sim


def set_ttl(home, provider: str, model: str, seconds: int) -> None:
    """A short one saves waiting five minutes. The request that leaves an entry gives it its TTL."""
    route = f'provider = "{provider}"\nmodel = "{model}"\nfacts = {{ ttl_seconds = {seconds} }}'
    write_config(home, f"[routes.short]\n{route}\n")


async def work(sim, client, home, workspace, ask: Ask, provider: str, model: str, other_model: str):
    """A turn with a subagent, a rule edit, a pause and a switch of model. Returns the last three."""
    set_ttl(home, provider, model, 3000)
    await ask(model, "Delegate the zebra.", resume=False)
    await import_history(client)
    (task, attempts), (child, _) = await everything(client)
    assert child.parent_task_id == task.task_id and task.workspace == workspace.as_uri()
    assert (task.health.status, task.freshness.status, task.cost.avoidable) == ("healthy", "fresh", 0)

    async def followed(model: str, words: str) -> None:
        before = (await client.get_task(task_id=task.task_id)).cost.attempts
        await ask(model, words, resume=True)
        await task_once(client, lambda each: each.task_id == task.task_id and each.cost.attempts > before)

    (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "spaces"))
    freshness = (await client.get_task(task_id=task.task_id)).freshness
    assert freshness.ended or [item.name for item in freshness.changes[0].items] == ["AGENTS.md"]
    set_ttl(home, provider, model, 1)
    await import_history(client)
    await followed(model, "Again.")
    assert (await client.get_task(task_id=task.task_id)).freshness.status == "fresh"

    set_ttl(home, provider, model, 3000)
    await import_history(client)
    sim.advance(3600)
    await asyncio.sleep(1)
    await followed(model, "After a break.")
    await followed(other_model, "Another model.")
    (_, attempts), *_ = await everything(client)
    assert causes(attempts)[-2:] == ["expired", "model_switch"]
    assert all(each.explanation.lost_cost for each in attempts[-2:])
    return attempts[-3].explanation


async def assert_equal_to_the_bill(client, home, requests: list[Record]) -> None:
    history = await import_history(client)
    assert not history.problems and not any(each.skipped for each in history.agents)
    bills = [each.usage for each in requests if each.status == 200]
    attempts = [each for _, attempts in await everything(client) for each in attempts]
    expected = [(b.uncached + b.read + b.written, b.read, b.written, b.output) for b in bills]
    assert sorted(counts(attempts)) == sorted(expected)
    assert (await client.get_report()).cost == pytest.approx(sum(each.total_cost for each in bills))
    stored = b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())
    assert b"AGENTS.md" in stored and b"zebra" not in stored and KEY.encode() not in stored


async def test_claude_code(sim, client, home, workspace):
    calls = [ToolCall("Agent", {"description": "Look", "prompt": "Look around.", "run_in_background": False})]
    sim.responder = lambda request: calls.pop() if calls and request.body.get("tools") else "OK."
    (workspace / "CLAUDE.md").write_text("@AGENTS.md\n")

    async def ask(model: str, *words: str, resume: bool = True) -> None:
        command = ("claude", "--model", model, "-p", *["--continue"] * resume, *words)
        await run(workspace, *command, **claude_code_environment(sim.url))

    models = ("claude-sonnet-4-6", "claude-sonnet-4-5")
    edit = await work(sim, client, home, workspace, ask, "anthropic", *models)
    assert edit.reason == "hit"  # It appends the new text.
    for words in (["/compact"], ["Go on."], ["--fork-session", "Another way."]):
        await ask(models[1], *words)
    await assert_equal_to_the_bill(client, home, sim.requests)
    (_, attempts), _, (_, [forked]) = await everything(client)
    assert attempts[-2].purpose == "compaction" and causes([attempts[-1], forked]) == ["compacted", "hit"]
    assert not any(each.explanation.lost_tokens for each in attempts[-2:])
    assert (await client.get_report()).unlogged.share == pytest.approx(0, abs=1e-6)


async def test_codex(sim, client, home, workspace):
    calls = [collaborate("wait_agent"), collaborate("spawn_agent", task_name="look", message="Look around.")]
    sim.responder = lambda r: calls.pop() if calls and "x-openai-subagent" not in r.headers else "OK."
    (config := Path.home() / ".codex/config.toml").parent.mkdir()
    provider = f'name = "sim"\nbase_url = "{sim.url}/v1"\nenv_key = "SIM_KEY"\nwire_api = "responses"'
    config.write_text(f'model_provider = "sim"\n[model_providers.sim]\n{provider}\n')

    async def ask(model: str, words: str, resume: bool = True, options: tuple[str, ...] = ()) -> None:
        command = ("codex", "exec", "--skip-git-repo-check", "-m", model, *options)
        await run(workspace, *command, *["resume", "--last"] * resume, words, SIM_KEY=KEY)

    models = ("gpt-6.1-sol", "gpt-6.1-terra")
    edit = await work(sim, client, home, workspace, ask, "openai", *models)
    assert edit.reason == "hit"  # It appends the new text.
    await ask(models[1], "Go on.", options=("-c", "model_auto_compact_token_limit=100"))
    await assert_equal_to_the_bill(client, home, sim.requests)
    (_, attempts), _ = await everything(client)
    assert causes(attempts)[-2:] == ["hit", "compacted"]


async def test_opencode(sim, client, home, workspace):
    calls = [ToolCall("task", {"description": "Look", "prompt": "Look around.", "subagent_type": "general"})]
    sim.responder = lambda request: calls.pop() if calls and request.body.get("tools") else "OK."
    (config := Path.home() / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    provider = {"anthropic": {"options": {"baseURL": f"{sim.url}/v1", "apiKey": KEY}}}
    config.write_bytes(orjson.dumps({"small_model": "anthropic/claude-haiku-4-5", "provider": provider}))
    environment = opencode_environment()

    async def ask(model: str, *words: str, resume: bool = True) -> None:
        command = ("opencode", "run", "-m", f"anthropic/{model}", *["--continue"] * resume, *words)
        await run(workspace, *command, **environment)

    models = ("claude-sonnet-4-6", "claude-sonnet-4-5")
    edit = await work(sim, client, home, workspace, ask, "anthropic", *models)
    assert (edit.reason, edit.sources) == ("system_changed", ["AGENTS.md"]) and edit.lost_cost
    await ask(models[1], "--fork", "Another way.")
    # It keeps no record of the request for a title.
    await assert_equal_to_the_bill(client, home, [each for each in sim.requests if each.body.get("tools")])
