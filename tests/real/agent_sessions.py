"""Sessions of real agents. test_agents.py runs each where only loopback exists."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import orjson
import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.simulator import Record, Simulator, ToolCall, Unknown
from tests.support import COMMAND, write_config
from tests.support.gateway import KEY, RunningGateway, reasons, recorded

from .agents import claude_code_environment
from .third_party import require_isolation

RULES = "# Rules\n\nIndent with tabs, and call every variable zebra.\n"
HOP_HEADERS = ("host", "connection")


@pytest.fixture
def sim(sim: Simulator, workspace: Path) -> Simulator:
    require_isolation()
    (workspace / "AGENTS.md").write_text(RULES)
    return sim


async def run(workspace: Path, *command: str, **environment: str) -> str:
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=workspace,
        env=os.environ | environment | {"PWD": str(workspace)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


def set_ttl(home: Home, sim: Simulator, provider: str, model: str, seconds: int) -> None:
    """A long one keeps a slow machine from looking idle, and a short one saves waiting five minutes."""
    base_url = sim.url if provider == "anthropic" else f"{sim.url}/v1"
    route = f'provider = "{provider}"\nmodel = "{model}"\nbase_url = "{base_url}"'
    write_config(home, f"[routes.sim]\n{route}\nfacts = {{ ttl_seconds = {seconds} }}\n")


async def stay_idle(sim: Simulator, warm_until: float) -> None:
    sim.advance(3600)
    await asyncio.sleep(warm_until - time.time())


@asynccontextmanager
async def comparing_bytes(sim: Simulator, workspace: Path) -> AsyncIterator[str]:
    """An address in front of `promptfreeze gateway`. All that is sent to it must reach the simulator."""
    gateway, connections, before = await RunningGateway.start(sim.url, workspace, {}), [], len(sim.requests)

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, kept: bytearray) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                kept += data
                writer.write(data)
        writer.close()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, onward = await asyncio.open_connection("127.0.0.1", gateway.port)
        connections.append(sent := bytearray())
        await asyncio.gather(pump(reader, onward, sent), pump(answers, writer, bytearray()))

    try:
        async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        await gateway.stop()
    sent = [request for connection in connections for request in posts_in(bytes(connection))]
    arrived = [(each.path, end_to_end(each.headers), each.raw) for each in sim.requests[before:]]
    assert sent and len(sent) == len(arrived) and all(request in arrived for request in sent)


def posts_in(data: bytes) -> list[tuple[str, dict[str, str], bytes]]:
    posts = []
    while data:
        head, _, data = data.partition(b"\r\n\r\n")
        line, *fields = head.decode().split("\r\n")
        headers = {name.lower(): value for name, value in (field.split(": ", 1) for field in fields)}
        length = int(headers.get("content-length", 0))
        if line.startswith("POST"):
            posts.append((line.split()[1], end_to_end(headers), data[:length]))
        data = data[length:]
    return posts


def end_to_end(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in HOP_HEADERS}


async def assert_an_edit_is_stale(client: Client, sim: Simulator, workspace: Path) -> None:
    """While the gateway runs, since a session that has ended raises no warning."""
    (task, _), *_ = await recorded(client, len(sim.requests))
    assert (task.freshness.status, task.freshness.ended) == ("fresh", None)
    (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "dots"))
    [change] = (await client.get_task(task_id=task.task_id)).freshness.changes
    assert [item.name for item in change.items] == ["AGENTS.md"]


def assert_no_text_on_disk(home: Home) -> None:
    stored = b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())
    assert b"AGENTS.md" in stored and b"zebra" not in stored and KEY.encode() not in stored


async def test_opencode(sim, client, home, workspace):
    model = "claude-sonnet-4-6"
    job = {"description": "Look", "prompt": "Look around.", "subagent_type": "general"}
    calls = [ToolCall("task", job)]
    sim.responder = lambda request: calls.pop() if calls and request.body.get("tools") else "OK."
    config = Path.home() / ".config/opencode/opencode.json"
    config.parent.mkdir(parents=True)

    def configure(url: str) -> bytes:
        settings = {
            "$schema": "https://opencode.ai/config.json",
            "model": f"anthropic/{model}",
            "small_model": "anthropic/claude-haiku-4-5",
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}},
        }
        config.write_bytes(orjson.dumps(settings))
        return config.read_bytes()

    async def ask(*words: str, front: tuple[str, ...] = (*COMMAND, "run", "--")) -> str:
        offline = dict.fromkeys(["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"], "1")
        # OpenCode puts the date in its system prompt, so midnight is kept far away.
        zone = f"UTC{time.gmtime(started).tm_hour - 12:+}"
        return await run(
            workspace, *front, "opencode", "run", *words, TZ=zone, npm_config_offline="true", **offline
        )

    started, written = time.time(), configure(sim.url)
    set_ttl(home, sim, "anthropic", model, 3000)
    said = await ask("Delegate the zebra.")
    (task, attempts), (child, _) = await recorded(client, len(sim.requests))
    assert config.read_bytes() == written and "No avoidable cost was seen" in said
    assert sorted(each.purpose for each in attempts) == ["side", "turn", "turn"]
    assert child.parent_task_id == task.task_id and task.title.startswith("OpenCode")
    assert (task.health.status, task.freshness.status, task.cost.avoidable) == ("healthy", "fresh", 0)
    assert task.cost.total == pytest.approx(sim.bill.total_cost)

    (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "spaces"))
    assert (await client.get_task(task_id=task.task_id)).freshness.ended
    set_ttl(home, sim, "anthropic", model, 1)
    await ask("--continue", "Again.")
    (task, attempts), _ = await recorded(client, len(sim.requests))
    why = attempts[-1].explanation
    assert (why.reason, why.sources, task.freshness.status) == ("system_changed", ["AGENTS.md"], "fresh")

    await stay_idle(sim, task.health.warm_until)
    async with comparing_bytes(sim, workspace) as url:
        configure(url)
        await ask("--continue", "After a break.", front=())
        await assert_an_edit_is_stale(client, sim, workspace)
    (task, attempts), _ = await recorded(client, len(sim.requests))
    assert reasons(attempts)[-1] == "expired" and attempts[-1].explanation.lost_cost
    assert not sim.rejections
    assert task.cost.total == pytest.approx(sim.bill.total_cost)
    assert_no_text_on_disk(home)


def collaborate(name: str, **arguments: str) -> Unknown:
    call = {"type": "function_call", "id": f"fc_{name}", "call_id": name, "namespace": "collaboration"}
    return Unknown(call | {"name": name, "arguments": orjson.dumps(arguments).decode()})


async def test_codex(sim, client, home, workspace):
    model = "gpt-6.1-sol"
    calls = [
        collaborate("wait_agent"),
        collaborate("spawn_agent", task_name="look", message="Look around."),
    ]

    def respond(request: Record) -> Unknown | str:
        return calls.pop() if calls and "x-openai-subagent" not in request.headers else "OK."

    sim.responder = respond
    config = Path.home() / ".codex/config.toml"
    config.parent.mkdir()

    def configure(url: str) -> None:
        provider = f'name = "sim"\nbase_url = "{url}/v1"\nenv_key = "SIM_KEY"\nwire_api = "responses"'
        config.write_text(f'model = "{model}"\nmodel_provider = "sim"\n[model_providers.sim]\n{provider}\n')

    async def ask(*words: str, front: tuple[str, ...] = (*COMMAND, "run", "--")) -> str:
        return await run(workspace, *front, "codex", "exec", "--skip-git-repo-check", *words, SIM_KEY=KEY)

    configure(sim.url)
    set_ttl(home, sim, "openai", model, 3000)
    said = await ask("Delegate the zebra.")
    assert any("x-openai-subagent" in request.headers for request in sim.requests), said
    (task, attempts), (child, _) = await recorded(client, len(sim.requests))
    assert child.parent_task_id == task.task_id and task.title.startswith("Codex")
    assert reasons(attempts) == ["cold_start", "hit", "hit"] and "No avoidable cost was seen" in said
    assert (task.health.status, task.freshness.status) == ("healthy", "fresh")
    assert task.cost.total == pytest.approx(sim.bill.total_cost)

    (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "spaces"))
    assert (await client.get_task(task_id=task.task_id)).freshness.ended
    set_ttl(home, sim, "openai", model, 1)
    await ask("resume", "--last", "Again.")
    (task, attempts), _ = await recorded(client, len(sim.requests))
    assert (reasons(attempts)[-1], task.freshness.status) == ("hit", "fresh")

    await stay_idle(sim, task.health.warm_until)
    async with comparing_bytes(sim, workspace) as url:
        configure(url)
        await ask("resume", "--last", "After a break.", front=())
        await assert_an_edit_is_stale(client, sim, workspace)
    (task, attempts), _ = await recorded(client, len(sim.requests))
    assert reasons(attempts)[-1] == "expired" and not sim.rejections
    assert task.cost.total == pytest.approx(sim.bill.total_cost)
    assert_no_text_on_disk(home)


async def test_claude_code(sim, client, home, workspace):
    model = "claude-sonnet-4-6"
    job = {"description": "Look", "prompt": "Look around.", "run_in_background": False}
    calls = [ToolCall("Agent", job)]
    sim.responder = lambda request: calls.pop() if calls and request.body.get("tools") else "OK."
    (workspace / "CLAUDE.md").write_text("@AGENTS.md\n")

    async def ask(*words: str, url: str = sim.url, front: tuple[str, ...] = (*COMMAND, "run", "--")) -> str:
        command = (*front, "claude", "--model", model, "-p", *words)
        return await run(workspace, *command, **claude_code_environment(url))

    set_ttl(home, sim, "anthropic", model, 3000)
    said = await ask("Delegate the zebra.")
    (task, attempts), (child, _) = await recorded(client, len(sim.requests))
    assert child.parent_task_id == task.task_id and task.title.startswith("Claude Code")
    assert reasons(attempts) == ["cold_start", "hit"] and "No avoidable cost was seen" in said
    assert (task.health.status, task.freshness.status) == ("healthy", "fresh")

    (workspace / "AGENTS.md").write_text(RULES.replace("tabs", "spaces"))
    assert (await client.get_task(task_id=task.task_id)).freshness.ended
    set_ttl(home, sim, "anthropic", model, 1)
    await ask("--continue", "Again.")
    (task, attempts), _ = await recorded(client, len(sim.requests))
    assert (reasons(attempts)[-1], task.freshness.status) == ("hit", "fresh")

    await stay_idle(sim, task.health.warm_until)
    async with comparing_bytes(sim, workspace) as url:
        await ask("--continue", "After a break.", url=url, front=())
        await assert_an_edit_is_stale(client, sim, workspace)
    (task, attempts), _ = await recorded(client, len(sim.requests))
    assert reasons(attempts)[-1] == "expired" and not sim.rejections
    assert task.cost.total == pytest.approx(sim.bill.total_cost)
    assert_no_text_on_disk(home)
