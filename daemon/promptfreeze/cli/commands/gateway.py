"""`promptfreeze gateway`."""

import asyncio
import signal
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import existing_folder
from promptfreeze.cli.output import safe_line, say

if TYPE_CHECKING:
    from promptfreeze.gateway.service import Gateway

# Below the ports that systems hand out for outgoing connections.
_PORTS = range(20_000, 30_000)


@click.command("gateway")
@click.option("--upstream", required=True, metavar="URL", help="The base URL that the agent used so far.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    help="Default: always the same one for this folder and upstream. 0 takes any free port.",
)
@click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="The folder that the agent works in. Default: the current one.",
)
def command(upstream: str, port: int | None, workspace: Path | None) -> None:
    """Serve the gateway on loopback, for an agent that lives in an editor.

    It prints the address to give the agent as its base URL, and passes every request on unchanged until
    it is interrupted. Each conversation shows up as an observed task.
    """
    from promptfreeze.gateway.service import Gateway

    folder = existing_folder(workspace)
    if port is None:
        port = _PORTS[zlib.crc32(bytes(folder) + ascii(upstream.rstrip("/")).encode()) % len(_PORTS)]
    gateway = Gateway(lambda: folder, quiet=False)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(gateway, upstream, port))
    with suppress(KeyboardInterrupt):
        gateway.finish(print_notes)
    print_notes(gateway.summary("Check that the agent's base URL is the address above."))


async def _serve(gateway: "Gateway", upstream: str, port: int) -> None:
    stopped = asyncio.Event()
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    try:
        say(await gateway.open(upstream, port))
        print_notes(["Set the agent's base URL to this address. Ctrl-C stops the gateway."])
        await stopped.wait()
    finally:
        await gateway.close()


def print_notes(lines: list[str]) -> None:
    """On stderr, which may have gone with its terminal."""
    with suppress(OSError):
        for line in lines:
            say(f"promptfreeze: {safe_line(line)}", err=True)
