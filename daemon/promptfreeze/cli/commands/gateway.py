"""`promptfreeze gateway`."""

import asyncio
import os
import signal
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import existing_folder
from promptfreeze.cli.output import safe_line, say
from promptfreeze_protocol.errors import Refusal

if TYPE_CHECKING:
    from promptfreeze.gateway.service import Gateway

# Below the ports that systems hand out for outgoing connections.
_PORTS = range(20_000, 30_000)
freeze_option = click.option(
    "--freeze/--no-freeze",
    default=None,
    help="Keep each conversation's prompt as it began, append what changes, and mend its cache markers. "
    "This stores system text and tools. Default: `freeze` under [gateway] in config.toml, or off.",
)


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
    help="The project of an agent that does not name its own. Default: the current folder.",
)
@click.option(
    "--attached",
    is_flag=True,
    help="For a program that starts the gateway: print only the address, and end when stdin closes.",
)
@freeze_option
def command(
    upstream: str, port: int | None, workspace: Path | None, attached: bool, freeze: bool | None
) -> None:
    """Serve the gateway on loopback, for an agent that lives in an editor.

    It prints the address to give the agent as its base URL, and passes every request on until it is
    interrupted: unchanged, unless you give --freeze. Each conversation shows up as an observed task.
    """
    from promptfreeze.gateway.service import Gateway

    folder = existing_folder(workspace)
    if port is None:
        port = _PORTS[zlib.crc32(bytes(folder) + ascii(upstream.rstrip("/")).encode()) % len(_PORTS)]
    gateway = Gateway(lambda: folder, quiet=attached, freezes=should_freeze(freeze))
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(gateway, upstream, port, attached))
    if attached:
        gateway.finish()
        return
    with suppress(KeyboardInterrupt):
        gateway.finish(print_notes)
    print_notes(gateway.summary("Check that the agent's base URL is the address above."))


async def _serve(gateway: "Gateway", upstream: str, port: int, attached: bool) -> None:
    stopped, loop = asyncio.Event(), asyncio.get_running_loop()
    if attached:
        _when_stdin_closes(lambda: loop.call_soon_threadsafe(stopped.set))
    with suppress(NotImplementedError):
        loop.add_signal_handler(signal.SIGTERM, stopped.set)
    try:
        say(await gateway.open(upstream, port))
        if not attached:
            print_notes(["Set the agent's base URL to this address. Ctrl-C stops the gateway."])
        await stopped.wait()
    finally:
        await gateway.close()


def _when_stdin_closes(stop: Callable[[], object]) -> None:
    """The system closes the pipe however its other end's process ends, a kill included."""
    # On Windows, a waiting read blocks whatever else looks at that handle, as a library does when it loads.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        with suppress(OSError):
            while os.read(pipe, 4096):
                pass
        with suppress(RuntimeError):  # The loop has ended already.
            stop()

    threading.Thread(target=wait, daemon=True).start()


def should_freeze(option: bool | None) -> bool:
    from promptfreeze.gateway.proxy.exchange import freezes_by_default

    try:
        return freezes_by_default() if option is None else option
    except Refusal as refusal:
        print_notes([f"Nothing is frozen. {refusal.message}"])
        return False


def print_notes(lines: list[str]) -> None:
    """On stderr, which may have gone with its terminal."""
    with suppress(OSError):
        for line in lines:
            say(f"promptfreeze: {safe_line(line)}", err=True)
