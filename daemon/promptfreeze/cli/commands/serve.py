"""Help for `serve`. The entry point runs the relay itself, so that an editor does not wait for click."""

import click


@click.command("serve")
@click.option("--stdio", is_flag=True, required=True, help="Speak JSON-RPC on stdin and stdout.")
def command(stdio: bool) -> None:
    """Connect an editor or another host to the daemon, starting it if none runs."""
    raise click.UsageError("Run exactly: promptfreeze serve --stdio")
