"""The real gateway process, a bare upstream, and a scripted agent."""

import asyncio
import copy
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import aiohttp

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import text_of
from tests.support import COMMAND
from tests.support.stdio import HANG_SECONDS

KEY = "sk-dummy-7f3a9c"
MODEL = "claude-sonnet-4-6"
TOOLS = [{"name": name, "description": "A tool.", "input_schema": {"type": "object"}} for name in "ab"]
MARKER = {"cache_control": {"type": "ephemeral"}}


class RunningGateway:
    def __init__(self, process: asyncio.subprocess.Process, url: str) -> None:
        self.process, self.url = process, url
        self.port = int(re.findall(r":(\d+)", url)[0])
        self._said: str | None = None

    @classmethod
    async def start(cls, upstream: str, workspace: Path, environment: dict[str, str], *options: str) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(*COMMAND, "gateway", "--upstream", upstream, "--port", "0", *options),
            cwd=workspace,
            env=os.environ | environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        assert process.stdout
        url = (await process.stdout.readline()).decode().strip()
        assert url, await process.communicate()
        return cls(process, url)

    async def stop(self) -> str:
        """What it wrote to stderr. By then every report is with the daemon."""
        if self._said is None:
            self.process.terminate()
            self._said = (await self.process.communicate())[1].decode()
            assert self.process.returncode == 0 and "Traceback" not in self._said, self._said
        return self._said

    async def exchange(self, head: str, body: bytes = b"") -> bytes:
        """Send these very bytes, and return all that comes back."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(f"{head}\nConnection: close\n\n".replace("\n", "\r\n").encode() + body)
        try:
            return await reader.read()
        finally:
            writer.close()


class Wire:
    """An upstream that keeps the bytes that it gets, and answers with given ones."""

    url = ""

    def __init__(self) -> None:
        self.answer = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
        self.heads: list[list[str]] = []
        self.bodies: list[bytes] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode().strip().split("\r\n"))
        if b"chunked" in head:
            self.bodies.append(await reader.readuntil(b"0\r\n\r\n"))
        else:
            length = re.search(rb"(?i)content-length: (\d+)", head)
            self.bodies.append(await reader.readexactly(int(length[1]) if length else 0))
        writer.write(self.answer)
        writer.close()


@dataclass
class Agent:
    """Talks the Messages API with a moving marker, as coding agents do."""

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    system: str = text_of(5000)
    tools: list[dict[str, Any]] = field(default_factory=lambda: list(TOOLS))
    messages: list[dict[str, Any]] = field(default_factory=list)

    def body(self, text: str) -> dict[str, Any]:
        return {
            "model": MODEL,
            "max_tokens": 100,
            "stream": True,
            "system": [{"type": "text", "text": self.system, **MARKER}],
            "messages": [
                *self.messages,
                {"role": "user", "content": [{"type": "text", "text": text, **MARKER}]},
            ],
        } | ({"tools": self.tools} if self.tools else {})

    async def say(self, text: str) -> bytes:
        answer = await post(f"{self.url}/v1/messages", self.headers, json=self.body(text))
        self.messages += [{"role": "user", "content": text}, {"role": "assistant", "content": "OK."}]
        return answer

    def fork(self, **changes: Any) -> "Agent":
        return Agent(**copy.deepcopy(vars(self)) | changes)


def all_headers(extra: dict[str, str]) -> dict[str, str]:
    return {"x-api-key": KEY, "anthropic-version": "2023-06-01", "content-type": "application/json"} | extra


async def post(url: str, headers: dict[str, str], **body: Any) -> bytes:
    async with aiohttp.request("POST", url, headers=all_headers(headers), **body) as response:
        answer = await response.read()
        assert response.status == 200, answer
        return answer


async def recorded(client: Client, count: int) -> list[tuple[Task, list[Attempt]]]:
    """The tasks, oldest first, once they have this many attempts in all."""
    async with asyncio.timeout(HANG_SECONDS):
        while True:
            tasks = sorted((await client.list_tasks()).tasks, key=lambda task: task.created_at)
            found = [(task, (await client.list_attempts(task_id=task.task_id)).attempts) for task in tasks]
            if sum(len(attempts) for _, attempts in found) >= count:
                return [(await client.get_task(task_id=task.task_id), attempts) for task, attempts in found]
            await client.next_notification()


def reasons(attempts: list[Attempt]) -> list[str]:
    return [attempt.explanation.reason for attempt in attempts]
