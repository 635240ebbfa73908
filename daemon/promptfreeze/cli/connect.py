"""Running a command as a client of the daemon."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec

import click
from pydantic import ValidationError

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RouteInfo

P = ParamSpec("P")


def with_client(command: Callable[Concatenate[Client, P], Awaitable[int | None]]) -> Callable[P, None]:
    """Make a click callback of `async def command(client, ...)`, starting the daemon if none runs.

    It goes below the click decorators. What the command returns is the exit code. A `Refusal` needs no
    handling: `main` prints it.
    """

    @functools.wraps(command)
    def callback(*args: P.args, **options: P.kwargs) -> None:
        async def connected() -> int | None:
            async with await Client.connect(start=True) as client:
                try:
                    return await command(client, *args, **options)
                except ValidationError as error:  # An argument that the call's parameters refuse.
                    first = error.errors()[0]
                    field = ".".join(map(str, first["loc"]))
                    raise Refusal(Reason.INVALID_PARAMS, f"Invalid {field}: {first['msg']}.") from None

        click.get_current_context().exit(asyncio.run(connected()) or 0)

    return callback


def route_key(route: RouteInfo) -> str | None:
    """The key in the route's `api_key_env` variable, if set. The daemon knows whether the route needs one."""
    return os.environ.get(route.api_key_env or "", "").strip() or None
