"""`promptfreeze run`."""

import asyncio
import os
import shutil
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import existing_folder
from promptfreeze.gateway.launch.agents import AGENTS, Launch, point
from promptfreeze.gateway.launch.child import exit_like, run_child

from .gateway import freeze_option, print_notes, should_freeze

if TYPE_CHECKING:
    from promptfreeze.gateway.service import Gateway

# As a shell reports them.
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--agent",
    type=click.Choice(list(AGENTS)),
    help="The agent to which COMMAND passes all of its arguments. Default: by its name.",
)
@freeze_option
@click.argument("words", metavar="-- COMMAND [ARGUMENT]...", nargs=-1, required=True)
def command(agent: str | None, freeze: bool | None, words: tuple[str, ...]) -> None:
    """Run an agent through the gateway, as in `promptfreeze run -- opencode`.

    None of its files is edited, and without --freeze its requests pass unchanged. Each conversation shows
    up as an observed task, and a summary follows on stderr. The exit status is the agent's.
    """
    from promptfreeze.gateway.service import Gateway

    program = shutil.which(words[0]) or (
        words[0] if os.sep in words[0] and os.path.exists(words[0]) else None
    )
    if program is None:
        print_notes([f"{words[0]}: command not found."])
        sys.exit(_NOT_FOUND)
    gateway: Gateway = Gateway(lambda: launch.workspace, quiet=True, freezes=should_freeze(freeze))
    launch: Launch = Launch(list(words), dict(os.environ), existing_folder(None), gateway.open)
    try:
        status = asyncio.run(_run(gateway, launch, program, agent))
    except OSError as error:
        print_notes([f"{words[0]} cannot be run: {error.strerror}."])
        sys.exit(_NOT_RUNNABLE)
    with suppress(KeyboardInterrupt):
        gateway.finish(print_notes)
    unobserved = ["Nothing was observed.", *launch.notes]
    print_notes(gateway.summary(" ".join([*launch.notes, launch.hint])) or [" ".join(unobserved)])
    exit_like(status)


async def _run(gateway: "Gateway", launch: Launch, program: str, agent: str | None) -> int:
    try:
        await point(launch, agent)
        gateway.guard(launch.guessed)
        if not launch.is_pointed and not launch.notes:
            launch.notes.append(launch.hint)
        print_notes([f"Not observed: {note}" for note in launch.notes])
        status = await run_child(program, launch.runner + launch.command, launch.environment)
        with suppress(asyncio.CancelledError):  # Ctrl-C
            await _serve_what_is_left(gateway, launch)
        return status
    finally:
        await gateway.close()


async def _serve_what_is_left(gateway: "Gateway", launch: Launch) -> None:
    from promptfreeze.gateway.successor import hand_over

    left = "A program that the agent started is still running"
    try:
        pid = await hand_over(gateway, launch.workspace)
    except OSError:
        print_notes([f"{left}, but the gateway could not stay for it. Start that program again."])
        return
    if pid:
        print_notes([f"{left}. The gateway stays, as process {pid}, until that has ended."])
        if gateway.is_busy:
            print_notes(["Waiting for an answer that it is receiving. Ctrl-C cuts that off."])
            await gateway.drain()
