"""One line that gives a program, with its own SDK and its own history, a frozen and explained connection."""

import os
import subprocess
import threading

from . import install
from .errors import Reason, Refusal

_gateways: dict[tuple[str, ...], tuple["subprocess.Popen[str]", str]] = {}
"""Holds each gateway's stdin open. It ends when the system closes that, however this program ends."""
_starting = threading.Lock()


def frozen_url(
    upstream: str,
    *,
    workspace: str | os.PathLike[str] = ".",
    executable: str | os.PathLike[str] | None = None,
) -> str:
    """The base URL to give an SDK in place of `upstream`. It works until this program ends.

    The first call starts `promptfreeze gateway --freeze`, and a repeat gives the same address. Each
    conversation becomes a task of `workspace`. `executable` names a `promptfreeze` that you ship.
    """
    program = [os.fspath(executable)] if executable else install.own_command()
    if not program:
        message = "This application holds no gateway. Give the path of `promptfreeze` as `executable`."
        raise Refusal(Reason.DAEMON_UNAVAILABLE, message)
    options = [f"--upstream={upstream}", f"--workspace={os.path.abspath(workspace)}", "--port=0"]
    command = (*program, "gateway", "--freeze", "--attached", *options)
    with _starting:
        if command not in _gateways or _has_ended(_gateways[command][0]):
            _gateways[command] = _start(command)
        return _gateways[command][1]


def _has_ended(gateway: "subprocess.Popen[str]") -> bool:
    # After a fork the gateway is the parent's child, for which `poll` gives 0.
    return gateway.poll() not in (None, 0)


def _start(command: tuple[str, ...]) -> tuple["subprocess.Popen[str]", str]:
    try:
        # A session of its own keeps away a Ctrl-C that the program may want to outlive.
        gateway = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise _failure(str(error)) from None
    assert gateway.stdout and gateway.stderr
    with gateway.stdout, gateway.stderr:
        if address := gateway.stdout.readline().strip():
            return gateway, address
        last_line = gateway.communicate()[1].strip().rpartition("\n")[2]
        raise _failure(last_line.removeprefix("promptfreeze: "))


def _failure(cause: str) -> Refusal:
    return Refusal(Reason.DAEMON_UNAVAILABLE, f"The gateway could not start: {cause}")
