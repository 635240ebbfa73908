"""The `promptfreeze` command. It picks one of its programs, and imports only that one."""

import sys

from promptfreeze_protocol import install
from promptfreeze_protocol.launcher import DAEMON_ENTRY


def main() -> None:
    install.is_command = True
    arguments = sys.argv[1:]
    # LSP clients add flags of their own, such as --clientProcessId.
    if arguments[:1] == ["serve"] and "--stdio" in arguments and "--help" not in arguments:
        from . import relay

        relay.main()
    elif arguments == ["statusline"]:
        from promptfreeze.cli import status_line

        status_line.main()
    elif arguments[:1] == [DAEMON_ENTRY]:
        from promptfreeze.server import process

        process.main(*arguments[1:])
    elif arguments[:1] == [install.MODULE_ENTRY]:
        import runpy

        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        from promptfreeze.cli import main as cli

        cli.main()


if __name__ == "__main__":
    main()
