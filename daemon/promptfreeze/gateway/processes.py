"""The gateway's other processes."""

import subprocess
import sys


def start_process(module: str, *arguments: str, quiet: bool = True) -> "subprocess.Popen[bytes]":
    """With pipes for its input and output. With `quiet`, it leaves the terminal to the agent."""
    # -P keeps the workspace's files off the import path; the session keeps Ctrl-C away.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
