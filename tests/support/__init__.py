"""What tests of the running product share."""

from .daemons import (
    Clock,
    in_process_daemon,
    kill_daemon,
    run_cli,
    start_daemon,
    start_version,
    wait_for,
    write_config,
)
from .stdio import COMMAND, StdioPeer

__all__ = [
    "COMMAND",
    "Clock",
    "StdioPeer",
    "in_process_daemon",
    "kill_daemon",
    "run_cli",
    "start_daemon",
    "start_version",
    "wait_for",
    "write_config",
]
