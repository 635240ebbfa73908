"""`promptfreeze import`."""

import os
import sys
from collections import deque
from typing import Any

import click

from promptfreeze.cli.output import json_option, print_json, print_table, safe_line, say
from promptfreeze.core.wording import plural
from promptfreeze_protocol import PREFIX, calls
from promptfreeze_protocol.agent_variables import own_agent_variables
from promptfreeze_protocol.blocking import BlockingClient

_TOKEN = "import"
_STEPS = 1000


@click.command("import")
@click.option("--stop", is_flag=True, help="Read no more. What was imported stays.")
@json_option
def command(stop: bool, as_json: bool) -> None:
    """Read your sessions of Claude Code, Codex, OpenCode and Cline, and follow new ones from now on.

    The agents' files are only read, and no prompt text is stored.
    """
    with BlockingClient.connect() as client:
        history = client.request("stopImport") if stop else _import(client, shows_bar=not as_json)
    if as_json:
        print_json(history)
    elif stop:
        say("No transcript is read any more. What was imported stays, until `promptfreeze purge` deletes it.")
    else:
        _print_history(history)


def _import(client: BlockingClient, shows_bar: bool) -> Any:
    params = {
        "home": os.path.expanduser("~"),
        "variables": own_agent_variables(),
        "partialResultToken": _TOKEN,
    }
    news = client.progress[_TOKEN] = deque()
    is_hidden = not (shows_bar and sys.stderr.isatty())
    with click.progressbar(
        length=_STEPS, label="Reading transcripts", file=sys.stderr, hidden=is_hidden
    ) as bar:
        for response in client.exchange(f"{PREFIX}importHistory", params):
            while news:
                progress = news.popleft()
                bar.update(max(0, _STEPS * progress["doneBytes"] // max(1, progress["totalBytes"]) - bar.pos))
            if response:
                history = calls.result_of(response, client.server)
                bar.update(_STEPS - bar.pos)
    return history


def _print_history(history: Any) -> None:
    agents = history["agents"]
    rows = [
        (each["agent"], f"{each['sessions']:,}", f"{each['requests']:,}", ", ".join(each["folders"]))
        for each in agents
    ]
    print_table([("AGENT", "SESSIONS", "REQUESTS", "READ FROM"), *rows])
    say()
    for each in agents:
        if skipped := each["skipped"]:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in skipped.items())
            say(
                f"Skipped {plural(sum(skipped.values()), 'record')} of {each['agent']}: {causes}.",
                fg="yellow",
            )
    for problem in history["problems"]:
        say(safe_line(problem), fg="yellow")
    if any(each["requests"] for each in agents):
        say(f"Imported {plural(history['newRequests'], 'new request')}. `promptfreeze report` sums them up.")
    elif not any(each["files"] for each in agents):
        say("No transcripts were found. If a variable moves your agent's files, set it and import again.")
    say("New sessions are followed from now on, until `promptfreeze import --stop`.")
