"""`promptfreeze daemon`. No subcommand starts one."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import relative_name
from promptfreeze.cli.output import Exit, json_option, print_json, say
from promptfreeze.cli.quick_client import QuickClient
from promptfreeze.cli.render.task_lines import Fact, print_fact
from promptfreeze.core.wording import duration, plural
from promptfreeze_protocol import launcher
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home

if TYPE_CHECKING:
    from promptfreeze_protocol.models.daemon import DaemonStatus


@click.group("daemon")
def command() -> None:
    """Describe or stop the daemon. Other commands start it when they need it."""


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Describe the daemon. Exits with 0 if it runs, 1 if not, and 2 on an error."""
    found = _find(Home.from_environment())
    if as_json:
        print_json({"running": True, **found.to_wire()} if found else {"running": False, "pid": None})
    elif found:
        for fact in _facts(found):
            print_fact(fact)
    else:
        say("The daemon is not running.")
    sys.exit(Exit.OK if found else Exit.ATTENTION)


@command.command()
@json_option
def stop(as_json: bool) -> None:
    """End the daemon, for all of its clients, and return once it has exited. Tasks are kept."""
    stopped = launcher.stop_daemon(Home.from_environment())
    if as_json:
        print_json({"stopped": stopped})
    else:
        say("The daemon has stopped." if stopped else "The daemon is not running.")


@command.command()
@click.option(
    "--start-config", is_flag=True, help="If there is no config yet, write one of commented examples."
)
@json_option
def paths(start_config: bool, as_json: bool) -> None:
    """Say where the config, the state and the log are. It needs no daemon."""
    home = Home.from_environment()
    if start_config:
        from promptfreeze.adapters import config_file

        config_file.start_config(home.config_path)
    found = {"config": home.config_file, "state": home.state_folder, "log": str(home.log_path)}
    if as_json:
        print_json(found)
        return
    for name, path in found.items():
        print_fact(Fact(name.title(), path))


def _find(home: Home) -> DaemonStatus | None:
    try:
        with QuickClient.connect(home=home, start=False) as client:
            return client.daemon_status()
    except Refusal as refusal:
        if refusal.reason != Reason.DAEMON_UNAVAILABLE:
            raise
        if process := launcher.daemon_process(home):
            message = f"The daemon (pid {process.pid}) cannot be reached. `promptfreeze daemon stop` ends it."
            raise Refusal(refusal.reason, message, pid=process.pid) from None
        return None


def _facts(daemon: DaemonStatus) -> list[Fact]:
    age = duration(max(0, time.time() - daemon.started_at))
    return [
        Fact("Daemon", f"running for {age}, pid {daemon.pid}, version {daemon.version}", "ok"),
        Fact("Serving", f"{plural(daemon.clients, 'client')}, {plural(daemon.tasks, 'task')}"),
        *(Fact("Watching", relative_name(watched.workspace)) for watched in daemon.workspaces),
        Fact("Config", daemon.config_path),
        Fact("State", daemon.state_path),
        Fact("Log", daemon.log_path),
        *(Fact("Problem", f"{relative_name(p.uri)}: {p.message}", "warning") for p in daemon.problems),
    ]
