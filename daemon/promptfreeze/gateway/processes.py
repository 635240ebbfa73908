"""The gateway's other processes."""

import subprocess

from promptfreeze_protocol.install import MODULE_ENTRY, own_command


def start_process(module: str, *arguments: str, quiet: bool = True) -> "subprocess.Popen[bytes]":
    """With pipes for its input and output. With `quiet`, it leaves the terminal to the agent."""
    # A session of its own keeps Ctrl-C away.
    return subprocess.Popen(
        [*own_command(), MODULE_ENTRY, module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
