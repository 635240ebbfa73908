"""The daemon's end of the process that reads transcripts."""

import asyncio
import pickle
import subprocess
from contextlib import suppress
from typing import Self

from promptfreeze_protocol.install import MODULE_ENTRY, own_command

# The reader waits once it is this far ahead, so memory does not grow with the history.
_BUFFER_BYTES = 2**19


class TranscriptProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._orders, self._news = process, process.stdin, process.stdout

    @classmethod
    async def start(cls) -> Self:
        """It ends by itself when its input closes, so it cannot outlive the daemon."""
        return cls(
            await asyncio.create_subprocess_exec(
                *(*own_command(), MODULE_ENTRY, "promptfreeze.transcripts.follower"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # A traceback could quote a transcript.
                stderr=subprocess.DEVNULL,
                limit=_BUFFER_BYTES,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        )

    def send(self, message: object) -> None:
        self._orders.write(pickle.dumps(message))

    async def receive(self) -> object:
        """Raises EOFError once the process has ended."""
        size = int.from_bytes(await self._news.readexactly(4))
        return pickle.loads(await self._news.readexactly(size))

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        self._orders.close()
        await self._news.read()
        await self._process.wait()
