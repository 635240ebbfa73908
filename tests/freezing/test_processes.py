"""`--freeze` through the real gateway and daemon."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest

from promptfreeze.core.wording import dollars
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from tests.gateway.conftest import no_inherited_endpoints as no_inherited_endpoints
from tests.simulator import HttpError, Reasoning, Record, Reply, Simulator
from tests.support import COMMAND, in_process_daemon, kill_daemon, write_config
from tests.support.gateway import KEY, RunningGateway, all_headers, reasons, recorded

from .careless import RULES, Agent
from .conftest import enabled_routes

SESSION = {"x-session-id": "one"}
RULE = "Indent with tabs, and call every variable zebra."


@pytest.fixture
async def start(sim: Simulator, workspace: Path) -> AsyncIterator[Callable[..., Awaitable[RunningGateway]]]:
    async with AsyncExitStack() as stack:

        async def start(*options: str) -> RunningGateway:
            gateway = await RunningGateway.start(sim.url, workspace, {}, *options)
            stack.push_async_callback(gateway.stop)
            return gateway

        yield start


async def turn(gateway: RunningGateway, sim: Simulator, agent: Agent) -> Record:
    url, headers = f"{gateway.url}/v1/messages", all_headers(agent.headers)
    async with aiohttp.request("POST", url, headers=headers, json=agent.ask()) as response:
        assert response.status == 200, await response.read()
    agent.hear(sim.requests[-1])
    return sim.requests[-1]


def stored(home: Home) -> bytes:
    return b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())


async def test_a_task_is_shown_refreshed_and_erased(start, sim, connect, home, workspace):
    client, gateway = await connect(), await start("--freeze")
    (workspace / "AGENTS.md").write_text(RULE)
    agent = Agent(system=[*RULES, RULE], headers=SESSION)
    await turn(gateway, sim, agent)
    await recorded(client, 1)
    (workspace / "AGENTS.md").write_text(edited := RULE.replace("tabs", "spaces"))
    agent.system[-1] = edited
    await turn(gateway, sim, agent)
    [(task, attempts)] = await recorded(client, 2)
    task_id = task.task_id
    assert reasons(attempts) == ["cold_start", "hit"] and task.freshness.status == "fresh"
    assert task.frozen.amendments == 1 and {"show", "diff", "refresh"} <= set(task.actions)
    assert "1 amendment appended" in next(row.text for row in task.view.rows if row.key == "frozen")
    assert "freezing saved about" in task.view.cost and task.cost.total == pytest.approx(sim.bill.total_cost)
    assert (
        f"Freezing saved about {dollars(task.cost.saved_by_freezing)}." in (await client.get_report()).notes
    )
    assert f"Added (system prompt):\n{edited}" in (await client.inspect_prompt(task_id=task_id)).document
    assert b"zebra" in stored(home) and b"Question" not in stored(home) and KEY.encode() not in stored(home)

    preview = await client.preview_refresh(task_id=task_id)
    assert f"-{RULE}\n+{edited}\n" in preview.diff
    with pytest.raises(Refusal, match="changed after the preview"):
        await client.refresh_prompt(task_id=task_id, preview_id="another")
    assert (await client.refresh_prompt(task_id=task_id, preview_id=preview.preview_id)).frozen.is_rebuild_due
    assert "instructions-update" not in (await turn(gateway, sim, agent)).text
    [(task, attempts)] = await recorded(client, 3)
    assert reasons(attempts)[-1] == "rebuilt" and not (task.frozen.amendments or task.frozen.is_rebuild_due)
    assert attempts[-1].explanation.lost_cost == pytest.approx(preview.strategies[0].estimated_cost, rel=0.1)

    assert "Freezing saved about $" in await gateway.stop()
    await client.delete_task(task_id=task_id)
    assert b"zebra" not in stored(home)


async def test_reasoning_survives_restarts_and_dropping_the_flag(start, sim, connect, home):
    write_config(home, "[gateway]\nfreeze = true\n")
    sim.responder = lambda record: Reply(Reasoning(f"Thought {record.number}."), "OK.")
    agent, gateway = Agent(headers=SESSION), await start()
    await turn(gateway, sim, agent)
    agent.system.append(RULE)
    amended = await turn(gateway, sim, agent)
    await gateway.stop()
    kill_daemon(home)
    gateway = await start()
    assert (await turn(gateway, sim, agent)).extends(amended) and not sim.rejections
    await gateway.stop()

    gateway, before = await start("--no-freeze"), [*(home.state_dir / "frozen").rglob("*.json")]
    texts = [path.read_bytes() for path in before]
    thawed, later = await turn(gateway, sim, agent), await turn(gateway, sim, agent)
    assert "instructions-update" not in thawed.text and RULE in thawed.text
    assert later.extends(thawed) and later.usage.read and texts == [path.read_bytes() for path in before]
    await gateway.stop()
    client = await connect()
    [(task, _)] = await recorded(client, 5)
    assert task.frozen is None and "refresh" not in task.actions
    await client.close_task(task_id=task.task_id)
    await client.purge_tasks(older_than_days=0)
    assert b"zebra" not in stored(home)


async def test_after_a_rejection_the_original_is_sent_once_and_the_task_says_why(start, sim, connect):
    def refuse_system_messages(record: Record) -> HttpError | None:
        roles = [message["role"] for message in record.body["messages"]]
        return HttpError(400, "Unexpected role.") if "system" in roles else None

    sim.responder = refuse_system_messages
    agent, gateway, client = Agent(headers=SESSION), await start("--freeze"), await connect()
    await turn(gateway, sim, agent)
    for rule in (RULE, "Be brief."):
        agent.system.append(rule)
        body = agent.fork().ask()
        assert (await turn(gateway, sim, agent)).body == body
    [(task, attempts)] = await recorded(client, 3)
    assert [record.status for record in sim.requests] == [200, 400, 200, 200] and len(attempts) == 3
    assert "rejected the frozen request (HTTP 400)" in task.frozen.not_frozen
    assert "--freeze" not in str(attempts[-1].explanation.remedy)


async def test_a_ping_repeats_what_went_out(start, sim, home, workspace):
    write_config(home, "[keep_warm]\npings = true\n" + enabled_routes(sim.url, ["claude-sonnet-5-5"]))
    ahead = 0.0
    async with (
        in_process_daemon(home, lambda: time.time() + ahead) as app,
        await Client.connect([workspace], home, start=False) as client,
    ):
        agent, gateway = Agent(headers=SESSION, marks=()), await start("--freeze")
        await turn(gateway, sim, agent)
        agent.system.append(RULE)
        amended = await turn(gateway, sim, agent)
        [(_, attempts)] = await recorded(client, 2)
        ahead = attempts[-1].started_at + 280 - time.time()
        await app.keep_warm.tick()
        [(_, attempts)] = await recorded(client, 3)
        await gateway.stop()
    ping = sim.requests[2]
    assert (ping.blocks, ping.body["max_tokens"], ping.usage.written) == (amended.blocks, 0, 0)
    assert reasons(attempts)[:3] == ["cold_start", "hit", "hit"]


async def test_run_offers_freezing_and_then_says_what_it_saved(sim, connect, workspace, monkeypatch):
    script = (
        "import json, os, sys, urllib.request\n"
        "from tests.freezing.careless import Agent\n"
        "from tests.support.gateway import all_headers\n"
        "agent = Agent(headers={'x-session-id': sys.argv[1]})\n"
        "agent.system[1] = f'This run is {sys.argv[1]}.'\n"
        "for day in range(3):\n"
        "    agent.system[0] = f'Today is 2027-01-0{day + 1}.'\n"
        "    body = json.dumps(agent.ask()).encode()\n"
        "    url = os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages'\n"
        "    urllib.request.urlopen(urllib.request.Request(url, body, all_headers(agent.headers))).read()\n"
        "    agent.history.append({'role': 'assistant', 'content': 'OK.'})\n"
    )
    monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))

    async def run(*options: str) -> tuple[str, float]:
        before, command = (
            sim.bill.total_cost,
            (sys.executable, "-c", script, "frozen" if options else "plain"),
        )
        process = await asyncio.create_subprocess_exec(
            *COMMAND, "run", *options, "--", *command, cwd=workspace, stderr=asyncio.subprocess.PIPE
        )
        return (await process.communicate())[1].decode(), sim.bill.total_cost - before

    client = await connect()
    said, plain = await run()
    report = await client.get_report()
    assert "promptfreeze run --freeze" in said and "--freeze" in report.advice.command
    assert "would have saved about" in report.advice.summary
    said, frozen = await run("--freeze")
    assert "Freezing saved about" in said and "No avoidable cost was seen" in said
    assert plain - frozen == pytest.approx(report.advice.saving, rel=0.1)
    assert f"Freezing saved about {dollars(plain - frozen)}." in (await client.get_report()).notes
