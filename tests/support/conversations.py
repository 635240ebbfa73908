"""A task on the simulator, and the calls that a host makes for it."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.inputs import Inputs
from promptfreeze_protocol.models.requests import PreparedRequest, Settlement
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import Message, Thread
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Gate, Record, Simulator, text_of
from tests.simulator.script import Step

KEY = "sk-test-key"
MODELS = {ANTHROPIC: "claude-sonnet-5-5", CHAT: "gpt-6.1-sol", RESPONSES: "gpt-6.1-sol"}
KERNEL = text_of(5_000, "k")
READ = {
    "name": "read",
    "description": "Read a file",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PDF = "JVBERi0xLjQKMSAwIG9iajw8L1R5cGUvUGFnZT4+ZW5kb2JqCiUlRU9GCg=="


def route(sim: Simulator, api: str, model: str | None = None) -> dict[str, str]:
    return {
        "provider": "anthropic" if api == ANTHROPIC else "openai",
        "model": model or MODELS[api],
        "api": api,
        "baseUrl": sim.base_url(api),
        "rollout": "enabled",
    }


async def refusal(call: Awaitable[object]) -> Refusal:
    with pytest.raises(Refusal) as caught:
        await call
    return caught.value


@dataclass
class Chat:
    """One thread of a task. `dataclasses.replace(chat, thread_id=...)` gives another."""

    client: Client
    sim: Simulator
    task_id: str
    thread_id: str

    @classmethod
    async def open(cls, client: Client, sim: Simulator, workspace: Path, api: str, **inputs: Any) -> "Chat":
        """`inputs` are spelled as on the wire."""
        given = {"route": route(sim, api), "kernel": KERNEL, "tools": [READ]} | inputs
        task = await client.open_task(workspace=workspace.as_uri(), inputs=Inputs.model_validate(given))
        return cls(client, sim, task.task_id, task.thread_id)

    @property
    def last(self) -> Record:
        return self.sim.requests[-1]

    async def call(self, method: str, **params: Any) -> Any:
        """A call on this thread, with plain JSON both ways."""
        return await self.client.request(method, {"threadId": self.thread_id, **params})

    async def update(self, **inputs: Any) -> Task:
        return await self.client.update_task(task_id=self.task_id, inputs=Inputs.model_validate(inputs))

    async def refresh(self, strategy: Any = "rebuild") -> Task:
        return await self.client.refresh_prompt(task_id=self.task_id, strategy=strategy)

    async def task(self) -> Task:
        return await self.client.get_task(task_id=self.task_id)

    async def thread(self, **options: Any) -> Thread:
        return await self.client.get_thread(thread_id=self.thread_id, **options)

    async def say(self, content: Any = "Go on.", **params: Any) -> Message:
        return Message.model_validate(await self.call("addMessage", content=content, **params))

    async def give_results(self, *call_ids: str, content: Any = "contents", **params: Any) -> None:
        results = [{"callId": call_id, "content": content} for call_id in call_ids]
        await self.call("addToolResults", results=results, **params)

    async def generate(self, *steps: Step, **params: Any) -> Message:
        self.sim.enqueue(*steps)
        return Message.model_validate(await self.call("generate", **{"apiKey": KEY} | params))

    async def turn(self, content: Any = "Go on.", *steps: Step, **params: Any) -> Message:
        await self.say(content, **params)
        return await self.generate(*steps)

    async def held(self, gate: Gate, **params: Any) -> asyncio.Task[Message]:
        """Start `generate`, and return once the daemon has seen what comes before the gate."""
        content = asyncio.Event()
        self.client.progress_handlers["held"] = lambda event: (
            content.set() if event["type"] == "text" else None
        )
        running = asyncio.create_task(self.generate(gate, partialResultToken="held", **params))
        await gate.reached
        if gate.after == "content":
            await content.wait()
        return running

    async def prepare(self, **params: Any) -> PreparedRequest:
        return PreparedRequest.model_validate(await self.call("prepareRequest", **params))

    async def settle(self, request: PreparedRequest, **outcome: Any) -> Settlement:
        params = {"requestId": request.request_id, **outcome}
        return Settlement.model_validate(await self.client.request("settleRequest", params))

    async def send(self, request: PreparedRequest, *steps: Step) -> Settlement:
        """Send a prepared request as its host would, and settle it."""
        self.sim.enqueue(*steps)
        record = self.sim.send(request.manifest.route.api or "", request.body, request.headers)
        if record.status == 200:
            return await self.settle(request, response=record.response)
        body = orjson.dumps(record.response).decode()
        error = {"status": record.status, "headers": record.response_headers, "body": body}
        return await self.settle(request, error=error)
