"""A bare JSON-RPC peer on the real relay. It shares no code with the product's client."""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

COMMAND = [sys.executable, "-m", "promptfreeze"]
HANG_SECONDS = 120
Json = dict[str, Any]


def frame(body: bytes | Json) -> bytes:
    if isinstance(body, dict):
        body = json.dumps({"jsonrpc": "2.0", **body}).encode()
    return b"Content-Length: %d\r\n\r\n" % len(body) + body


class StdioPeer:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self.stdin, self.stdout = process.stdin, process.stdout
        self.unread: list[Json] = []
        """Messages that arrived while another was awaited."""
        self._ids = itertools.count(1000)

    @classmethod
    async def start(cls, *flags: str, **options: Any) -> Self:
        pipe = asyncio.subprocess.PIPE
        command = [*COMMAND, "serve", "--stdio", *flags]
        return cls(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, **options))

    async def initialize(self, *folders: Path, **params: Any) -> Json:
        """The result of `initialize`."""
        listed = [{"uri": folder.as_uri(), "name": folder.name} for folder in folders]
        defaults: Json = {"processId": None, "rootUri": None, "capabilities": {}, "workspaceFolders": listed}
        result: Json = await self.call("initialize", defaults | params)
        self.notify("initialized", {})
        return result

    @property
    def unread_responses(self) -> list[Json]:
        return [message for message in self.unread if "method" not in message]

    def write(self, data: bytes) -> None:
        self.stdin.write(data)

    def send(self, body: bytes | Json) -> None:
        self.write(frame(body))

    def notify(self, method: str, params: Any = None) -> None:
        self.send({"method": method, "params": params})

    async def request(self, method: str, params: Any = None) -> Json:
        """The whole response, with its `result` or `error`."""
        request_id = next(self._ids)
        self.send({"id": request_id, "method": method, "params": params})
        return await self.response(request_id)

    async def call(self, method: str, params: Any = None) -> Any:
        response = await self.request(method, params)
        assert "error" not in response, response
        return response["result"]

    async def response(self, request_id: int | str | None) -> Json:
        return await self.receive(lambda message: "method" not in message and message["id"] == request_id)

    async def notification(self, method: str, predicate: Callable[[Any], object] = lambda _: True) -> Any:
        """The params of the first such message from the daemon."""
        found = await self.receive(
            lambda sent: sent.get("method") == method and predicate(sent.get("params"))
        )
        return found.get("params")

    async def receive(self, wanted: Callable[[Json], object] = lambda _: True) -> Json:
        async with asyncio.timeout(HANG_SECONDS):
            for index in itertools.count():
                if index == len(self.unread):
                    header = await self.stdout.readuntil(b"\r\n\r\n")
                    self.unread.append(json.loads(await self.stdout.readexactly(int(header.split()[1]))))
                if wanted(self.unread[index]):
                    break
        return self.unread.pop(index)

    async def exit_status(self) -> int:
        """Wait for the relay to end by itself."""
        async with asyncio.timeout(HANG_SECONDS):
            while await self.stdout.read(1 << 20):
                pass
            return await self.process.wait()

    async def close(self) -> None:
        self.stdin.close()
        with suppress(ProcessLookupError):
            if self.process.returncode is None and self.stdin.transport.get_write_buffer_size():
                self.process.kill()
        await self.exit_status()
