"""Runs a command as the shell would have: on the same terminal, with the same signals and status."""

import asyncio
import errno
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress


async def run_child(program: str, command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, or the negated number of the signal that ended it. Raises `OSError`."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends it to the child as well
        return await asyncio.to_thread(
            subprocess.call, windows_command_line(program, command[1:]), env=environment
        )
    loop = asyncio.get_running_loop()
    from_keys = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
    others = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT)
    # What nohup or the shell has set to be ignored stays so, in the child too.
    passed = [number for number in from_keys + others if signal.getsignal(number) != signal.SIG_IGN]

    def pass_on(number: int) -> None:
        # A key reaches all of the terminal's foreground group, and a second Ctrl-C would end an agent.
        if not (number in from_keys and _has_terminal()):
            os.kill(child.pid, number)

    changed = asyncio.Event()
    loop.add_signal_handler(signal.SIGCHLD, changed.set)
    for number in passed:
        loop.add_signal_handler(number, pass_on, number)
    try:
        child = subprocess.Popen(command, executable=program, env=environment, close_fds=False)
        while child.returncode is None:
            changed.clear()
            pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
            if not pid:
                await changed.wait()
            elif not os.WIFSTOPPED(status):
                child.returncode = os.waitstatus_to_exitcode(status)
            elif _has_terminal():
                os.kill(os.getpid(), signal.SIGSTOP)  # only then does the shell take the terminal back
        return child.returncode
    finally:
        for number in (signal.SIGCHLD, *passed):
            loop.remove_signal_handler(number)


def windows_command_line(program: str, arguments: Sequence[str]) -> str:
    """npm installs agents as batch files, and cmd.exe would obey an `&` or a `%` in their arguments."""
    is_batch = program.lower().endswith((".cmd", ".bat"))
    if not (is_batch and re.search(r"[&|<>^%\r\n]", "".join([program, *arguments]))):
        return subprocess.list2cmdline([program, *arguments])
    if any("\n" in argument or "\r" in argument for argument in arguments):
        raise OSError(errno.EINVAL, "a batch file cannot be given an argument with a line break")
    shell = os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")
    return f'{shell} /d /e:on /v:off /s /c "{" ".join(map(_quoted_for_batch, [program, *arguments]))}"'


def _quoted_for_batch(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    # After a doubled quote, cmd.exe is still inside quotes. The empty `%cd:~,%` breaks up a `%NAME%`.
    word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""').replace("%", "%%cd:~,%")
    return f'"{word}"'


def exit_like(status: int) -> None:
    """A shell tells a program that was interrupted from one that exited with 130."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would hold prompts and keys
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(128 - status if status < 0 else status)


def _has_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
