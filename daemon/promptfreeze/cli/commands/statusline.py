"""`promptfreeze statusline`. With no arguments, `__main__` runs it without loading click."""

import click

from promptfreeze.cli import status_line


@click.command("statusline")
def command() -> None:
    """Print Claude Code's status line: warm or cold, what going cold costs, the last miss, and stale rules.

    It reads Claude Code's JSON on its input. Run `promptfreeze import` once, and add this to
    ~/.claude/settings.json:

    \b
        "statusLine": {"type": "command", "command": "promptfreeze statusline", "refreshInterval": 5}
    """
    status_line.main()
