"""Keeps a run's addresses alive for the programs that outlive its agent, such as a background session."""

import asyncio
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import orjson
import psutil

from .processes import start_process
from .proxy.forwarder import HOST
from .service import Gateway

_SECONDS_TO_FOLLOW_THE_AGENT = 0.5
_SECONDS_BETWEEN_LOOKS = 2


def heirs(ports: Collection[int], since: float) -> list[psutil.Process]:
    """The processes that were started after `since`, and given one of these addresses."""
    addresses, found = [f"//{HOST}:{port}" for port in ports], []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= since:
                given = "\n".join([*process.environ().values(), *process.cmdline()])
                if any(address in given for address in addresses):
                    found.append(process)
    return found


async def hand_over(gateway: Gateway, workspace: Path) -> int | None:
    """The id of the process that serves in the gateway's place from now on. None if nobody needs one."""
    ports, since = gateway.ports, psutil.Process().create_time()
    if not (ports and heirs(ports.values(), since)):
        return None
    await asyncio.sleep(_SECONDS_TO_FOLLOW_THE_AGENT)  # as its MCP servers do
    if not heirs(ports.values(), since):
        return None
    successor = start_process(__name__)
    assert successor.stdin and successor.stdout
    # Not as arguments, which other users can read: a base URL's path may hold a token.
    settings = {"workspace": os.fspath(workspace), "ports": ports, "since": since, "freezes": gateway.freezes}
    successor.stdin.write(orjson.dumps(settings | {"guessed": gateway.guessed}))
    # It loads first, so that the ports are closed for only an instant.
    with successor.stdout:
        await asyncio.to_thread(successor.stdout.readline)
        await gateway.stop_listening()
        successor.stdin.close()
        if not await asyncio.to_thread(successor.stdout.readline):
            raise ChildProcessError
    return successor.pid


async def _serve(
    workspace: str, ports: dict[str, int], since: float, freezes: bool, guessed: list[str]
) -> None:
    gateway = Gateway(lambda: Path(workspace), quiet=True, freezes=freezes)
    try:
        for base_url, port in ports.items():
            await gateway.open(base_url, port)
            gateway.guard({base_url}.intersection(guessed))
        print("listening", flush=True)
        while alive := await asyncio.to_thread(heirs, ports.values(), since):
            while alive := [process for process in alive if _is_alive(process)]:
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await asyncio.sleep(_SECONDS_TO_FOLLOW_THE_AGENT)  # it may be starting itself anew
        await gateway.drain()
    finally:
        await gateway.close()
        gateway.finish()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    print("loaded", flush=True)
    asyncio.run(_serve(**orjson.loads(sys.stdin.buffer.read())))
