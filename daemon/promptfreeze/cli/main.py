"""The `promptfreeze` command: the table of its subcommands, and how each of them ends."""

import importlib
import io
import os
import sys
from typing import Any

import click

from promptfreeze_protocol import VERSION
from promptfreeze_protocol.errors import Refusal

from .output import Exit, print_refusal

# `name` is `commands.<name>:command`. The summaries stand here so that --help imports none of them.
COMMANDS = {
    "See your agent's bill": {
        "import": "Read your agents' past sessions, and follow new ones.",
        "report": "Sum up cost and avoidable cost.",
        "explain": "Say why each of a task's requests hit or missed the cache.",
        "statusline": "Print a status line for Claude Code.",
    },
    "Lower it": {
        "tune": "Find the cheapest settings for your record, and apply them.",
        "run": "Run an agent through the gateway.",
        "gateway": "Serve the gateway on loopback.",
        "keep-warm": "See or set what may be spent on keeping caches warm.",
        "probe": "Test whether a route really caches.",
    },
    "The frozen prompt": {
        "watch": "See a workspace's tasks live, and refresh them.",
        "status": "Say whether a task is fresh, and whether its cache works.",
        "show": "Print a task's frozen prompt.",
        "diff": "Show what a refresh would change, and its price.",
        "refresh": "Bring a task's prompt up to date.",
    },
    "Conversations": {
        "ask": "Ask a model, with the workspace's frozen prompt.",
        "threads": "Show a task's tree of threads.",
        "tasks": "List, close or delete tasks.",
        "purge": "Delete tasks that have not been used for some days.",
    },
    "The daemon": {
        "doctor": "Check the setup, and name the remedy for each fault.",
        "daemon": "Describe or stop the daemon.",
        "serve": "With --stdio: connect an editor or another host.",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = "import_history" if cmd_name == "import" else cmd_name.replace("-", "_")
        module = importlib.import_module(f"{__package__}.commands.{name}")
        command: click.Command = module.command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=self.list_commands(ctx), ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            except Refusal as refusal:
                print_refusal(refusal)
                ctx.exit(Exit.ERROR)
            finally:
                sys.stdout.flush()
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(Exit.PIPE_CLOSED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with `promptfreeze import`, then `promptfreeze report`. Each command has its own --help.",
)
@click.version_option(VERSION, message="promptfreeze %(version)s")
def cli() -> None:
    """Keeps an AI agent's prompt cache hitting, and says what each miss cost."""


def main() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr) if sys.platform == "win32" else ():
        # A pipe or a file would get the ANSI code page, which turns most of the world's text into "?".
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    cli(prog_name="promptfreeze")
