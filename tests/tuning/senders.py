"""The same conversation, sent in each way that reaches the ledger, and billed by the simulator."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from promptfreeze.gateway.analysis.bodies import read_answer
from promptfreeze.gateway.analysis.call import read_call
from promptfreeze.observe.flat_copies import FlatCopyFinder
from promptfreeze.observe.projects import Projects
from promptfreeze.providers.apis import api_named
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.methods import Methods
from promptfreeze_protocol.models.observed import ObservedAnswer, PingRequested
from tests.simulator import ANTHROPIC, text_of
from tests.support import run_cli, transcripts
from tests.support.costs import KEY, Rig

Json = dict[str, Any]
Converse = Callable[[Rig, Sequence[float]], Awaitable[None]]
"""Sends a turn before each pause."""
TOKENS = 6_000
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358"}


async def cli(*args: str | Path, **options: Any) -> str:
    done = await asyncio.to_thread(run_cli, *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def wait(rig: Rig, seconds: float) -> None:
    """As `rig.wait`, in longer steps. Each ping's interval is a whole number of them."""
    for step in [60] * int(seconds // 60) + [seconds % 60]:
        await rig.jump(step)


async def leave(rig: Rig, client: Client) -> None:
    before = (await rig.client.daemon_status()).clients
    await client.close()
    while (await rig.client.daemon_status()).clients >= before:
        await asyncio.sleep(0)


async def generate(rig: Rig, pauses: Sequence[float], route: str = "claude") -> None:
    task = await rig.open(route)
    for pause in pauses:
        await rig.say(task, TOKENS)
        await wait(rig, pause)


async def ask(rig: Rig, pauses: Sequence[float]) -> None:
    task = await rig.open()
    for pause in pauses:
        client = await rig.connect()
        await client.add_message(thread_id=task.thread_id, content=text_of(TOKENS))
        await client.generate(thread_id=task.thread_id, api_key=KEY)
        await leave(rig, client)
        await wait(rig, pause)


async def host(rig: Rig, pauses: Sequence[float]) -> None:
    task = await rig.open()
    for pause in pauses:
        await rig.client.add_message(thread_id=task.thread_id, content=text_of(TOKENS))
        request = await rig.client.prepare_request(thread_id=task.thread_id)
        sent = rig.sim.send(ANTHROPIC, json.loads(request.body) | {"stream": False})
        await rig.client.settle_request(request_id=request.request_id, response=sent.response)
        await wait(rig, pause)


def setting(path: str, *keys: str) -> Any:
    file = Path.home() / path
    value = json.loads(file.read_text()) if file.exists() else {}
    for key in keys:
        value = (value or {}).get(key)
    return value


@dataclass
class Agent:
    """Marks its system prompt and its last message, with the TTL of its settings file."""

    name: str = "Claude Code"
    model: str = "claude-sonnet-5-5"
    default_ttl: str = "5m"
    extra: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    is_subagent: bool = False
    stays: bool = True
    system: str | None = None
    """The same in each session, where it is given."""

    def ttl(self) -> str:
        keys = ("provider", "anthropic", "models", self.model, "options", "cacheControl", "ttl")
        chosen = {
            "Claude Code": setting(
                ".claude/settings.json", "subagentPromptCacheTtl" if self.is_subagent else "promptCacheTtl"
            ),
            "OpenCode": setting(".config/opencode/opencode.json", *keys),
        }
        return chosen.get(self.name) or self.default_ttl

    def body(self, session: str, turn: int) -> Json:
        marker = {"cache_control": {"type": "ephemeral", "ttl": self.ttl()}}
        messages: list[Json] = []
        for number in range(turn + 1):
            text = {"type": "text", "text": f"{session} {number} {text_of(TOKENS)}"}
            messages.append({"role": "user", "content": [text | marker if number == turn else text]})
            messages.append({"role": "assistant", "content": "OK."})
        return {
            "model": self.model,
            "max_tokens": 4_096,
            "tools": [{"name": "run", "input_schema": {"type": "object"}}],
            "system": [{"type": "text", "text": self.system or f"{session} {text_of(5_000)}", **marker}],
            "messages": messages[:-1],
        } | self.extra

    async def reported(self, rig: Rig, pauses: Sequence[float]) -> None:
        task = await rig.open()
        for turn, pause in enumerate(pauses):
            sent = rig.sim.send(ANTHROPIC, self.body(task.task_id, turn))
            await rig.client.report_usage(task_id=task.task_id, usage=sent.response["usage"])
            await wait(rig, pause)

    async def transcript(self, rig: Rig, pauses: Sequence[float]) -> None:
        kind = transcripts.ClaudeCode if self.name == "Claude Code" else transcripts.OpenCode
        session = kind(Path.home(), rig.workspace)
        if self.is_subagent:
            session = session.subagent()
        session.model = self.model
        for turn, pause in enumerate(pauses):
            usage = rig.sim.send(ANTHROPIC, self.body(session.id, turn)).response["usage"]
            names = (
                "input_tokens",
                "cache_read_input_tokens",
                "cache_creation_input_tokens",
                "output_tokens",
            )
            session.now, session.usage = rig.clock(), lambda _, usage=usage: usage
            session.sent.append(transcripts.Counts(*map(usage.get, names)))
            session.write_turn(session.sent[-1])
            await wait(rig, pause)

    async def gateway(self, rig: Rig, pauses: Sequence[float]) -> None:
        """The gateway's own analysis, on the test's clock."""
        session, client, serving = uuid.uuid4().hex, None, []
        named = {"Claude Code": CLAUDE_CODE, "OpenCode": {"user-agent": "opencode"}}.get(self.name, {})
        headers = named | {"x-session-id": session} | self.headers
        head: Any = {"api": ANTHROPIC, "url": f"{rig.sim.url}/v1/messages", "headers": list(headers.items())}

        def send(body: Json) -> ObservedAnswer:
            answer = orjson.dumps(rig.sim.send(ANTHROPIC, body).response)
            its_head: Any = {"chunks": [(len(answer), 1.0)], "encoding": "", "broke": False, "status": 200}
            return read_answer(ANTHROPIC, its_head, answer, rig.clock())

        async def serve_pings(client: Client) -> None:
            async for news in client.notifications():
                if isinstance(news, PingRequested):
                    await client.settle_ping(
                        ping_id=news.ping_id, answer=send(api_named(ANTHROPIC).ping(body))
                    )

        for turn, pause in enumerate(pauses):
            if client is None or client.closed:
                serving.append(asyncio.create_task(serve_pings(client := await rig.connect())))
            body = self.body(session, turn)
            call = read_call(head, orjson.dumps(body), Projects(rig.workspace), FlatCopyFinder())
            await client.call(Methods.observe_request, call.report(rig.workspace.as_uri(), send(body)))
            if not self.stays:
                await leave(rig, client)
            await wait(rig, pause)
        if client and not client.closed:
            await leave(rig, client)
        await asyncio.gather(*serving)
