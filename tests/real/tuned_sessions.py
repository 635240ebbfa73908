"""Real agents obey the settings that `tune` writes. test_tuning.py runs each."""

import asyncio
import os
from pathlib import Path

import orjson

from promptfreeze.adapters.tuning.changes import apply_edits
from promptfreeze.cli.commands.tune.agents import status_line_edit, ttl_edit
from tests.history.conftest import task_once
from tests.simulator import Simulator, ToolCall
from tests.support import COMMAND
from tests.support.gateway import KEY, recorded

from . import agent_sessions
from .agent_sessions import run
from .agents import claude_code_environment, opencode_environment

MODEL = "claude-sonnet-4-6"
sim = agent_sessions.sim


def written_ttls(sim: Simulator, subagent: bool = False) -> set[str]:
    turns = [each for each in sim.requests if each.body.get("tools")]
    chosen = [each for each in turns if ("x-claude-code-agent-id" in each.headers) == subagent]
    splits = (each.usage.written_by_ttl for each in chosen)
    return {ttl for split in splits for ttl, tokens in split.items() if tokens}


async def test_claude_code(sim, home, workspace):
    calls = []
    sim.responder = lambda request: calls.pop() if calls and request.body.get("tools") else "OK."
    apply_edits(home.state_dir, [("line", status_line_edit())])
    for main, subagent in (("1h", "5m"), ("5m", "1h")):
        ttls = {"claude-code-ttl": main, "claude-code-subagent-ttl": subagent}
        apply_edits(home.state_dir, [(name, ttl_edit(name, ttl)) for name, ttl in ttls.items()])
        calls.append(
            ToolCall("Agent", {"description": "Look", "prompt": "Look.", "run_in_background": False})
        )
        sim.evict()
        sim.requests.clear()
        await run(
            workspace, "claude", "--model", MODEL, "-p", "Delegate.", **claude_code_environment(sim.url)
        )
        assert (written_ttls(sim), written_ttls(sim, subagent=True)) == ({main}, {subagent})


async def test_clear(sim, client, workspace):
    """The session before `/clear` is over while the agent still runs."""
    words = ("claude", "-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json")
    agent = await asyncio.create_subprocess_exec(
        *(*COMMAND, "run", "--", *words, "--model", MODEL),
        cwd=workspace,
        env=os.environ | claude_code_environment(sim.url),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**22,
    )
    try:
        for text in ("One.", "/clear", "Two."):
            agent.stdin.write(
                orjson.dumps({"type": "user", "message": {"role": "user", "content": text}}) + b"\n"
            )
            while orjson.loads(await agent.stdout.readline())["type"] != "result":
                pass
        (cleared, _), (current, _) = await recorded(client, 2)
        await task_once(client, lambda task: task.task_id == cleared.task_id and task.freshness.ended)
        assert not (await client.get_task(task_id=current.task_id)).freshness.ended
    finally:
        agent.stdin.close()
        await agent.wait()


async def test_opencode(sim, home, workspace):
    (config := Path.home() / ".config/opencode/opencode.jsonc").parent.mkdir(parents=True)
    provider = {"anthropic": {"options": {"baseURL": f"{sim.url}/v1", "apiKey": KEY}}}
    config.write_bytes(b"// Mine\n" + orjson.dumps({"provider": provider}, option=orjson.OPT_INDENT_2))
    apply_edits(home.state_dir, [("ttl", ttl_edit(f"opencode-ttl:{MODEL}", "1h"))])
    for words in (["One."], ["--continue", "After a break."]):
        await run(workspace, "opencode", "run", "-m", f"anthropic/{MODEL}", *words, **opencode_environment())
        sim.advance(1_800)
    first, second = (each.usage for each in sim.requests if each.body.get("tools"))
    assert written_ttls(sim) == {"1h"} and second.read == first.written and not sim.rejections
