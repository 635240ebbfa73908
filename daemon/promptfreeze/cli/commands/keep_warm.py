"""`promptfreeze keep-warm`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptfreeze.cli.choose import task_option, workspace_option
from promptfreeze.cli.output import confirm, json_option, print_json, say, yes_option
from promptfreeze.cli.quick_client import QuickClient, with_quick_client
from promptfreeze.cli.render.task_lines import Fact, print_fact
from promptfreeze.core.wording import dollars
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.launcher import with_one_config

# `pause` and `resume` only ask the daemon, so whatever loads pydantic is imported where it is used.
if TYPE_CHECKING:
    from promptfreeze.core.config import KeepWarmConfig


def _amount(_ctx: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter("give an amount of US dollars, such as 0.50")
    return value


@click.group("keep-warm", invoke_without_command=True)
@click.option("--pings/--no-pings", default=None, help="Give or withdraw consent to spend on pings.")
@click.option("--long-ttl/--no-long-ttl", default=None, help="Give or withdraw consent to longer retention.")
@click.option(
    "--gap-cap", type=float, callback=_amount, metavar="USD", help="The most for one pause's pings."
)
@click.option("--daily-cap", type=float, callback=_amount, metavar="USD", help="The most in 24 hours.")
@yes_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    pings: bool | None,
    long_ttl: bool | None,
    gap_cap: float | None,
    daily_cap: float | None,
    yes: bool,
    as_json: bool,
) -> None:
    """See or set what may be done to keep caches warm. Both consents are off until you give them."""
    given = {"pings": pings, "long_ttl": long_ttl, "gap_cap_usd": gap_cap, "daily_cap_usd": daily_cap}
    changes = {name: value for name, value in given.items() if value is not None}
    if ctx.invoked_subcommand:
        if changes or yes or as_json:
            raise click.UsageError(f"Put options after `{ctx.invoked_subcommand}`.")
        return
    from promptfreeze.adapters.config_file import parse_config, read_config_text, save_settings

    home = Home.from_environment()
    if home.rival_config and changes and all(value is False for value in changes.values()):
        # Withdrawing must not wait for the merge, and must hold whichever file survives it.
        for file in (home.config_file, home.rival_config):
            save_settings(Path(file), "keep_warm", changes)
        say("Consent is withdrawn in both config files.", err=True)
    path = with_one_config(home).config_path
    before = parse_config(read_config_text(path)).keep_warm
    settings = before.model_copy(update=changes)
    if changes:  # A "no" is written even where it is the default, so that no other file takes over.
        _get_consent(before, settings, yes)
        save_settings(path, "keep_warm", changes)
    _print_state(settings, path, as_json)


def _get_consent(before: KeepWarmConfig, after: KeepWarmConfig, yes: bool) -> None:
    from promptfreeze.cli.render.consent_terms import new_terms

    for question, terms in new_terms(before, after).items():
        say(f"{terms}\n", err=True)
        if not yes:
            confirm(question)


@with_quick_client
def _print_state(client: QuickClient, settings: KeepWarmConfig, path: Path, as_json: bool) -> None:
    from promptfreeze.core.cache.report_text import measured_line

    client.daemon_status()  # It reads the file now, so what is printed is in force.
    if as_json:
        print_json(settings)
        return
    report = client.get_report(days=30)
    caps = f"{dollars(settings.gap_cap_usd)} in one pause, {dollars(settings.daily_cap_usd)} in 24 hours"
    facts = [
        Fact("Pings", "allowed" if settings.pings else "off; --pings allows them"),
        Fact("Caps", caps),
        Fact("Long TTL", "allowed" if settings.long_ttl else "off; --long-ttl allows it"),
        Fact("Config", str(path)),
    ]
    for index, measured in enumerate(report.measured):
        facts.append(Fact("" if index else "Measured", measured_line(measured)))
    for index, replay in enumerate(report.policies[1:]):
        outcome = (
            f"would have {'saved' if replay.saving >= 0 else 'cost'} about {dollars(abs(replay.saving))}"
        )
        facts.append(Fact("" if index else "Estimate", f"{replay.label} {outcome} in 30 days"))
    for fact in facts:
        print_fact(fact)


def _add_switch(name: str, paused: bool, summary: str) -> None:
    @command.command(name, help=summary)
    @workspace_option
    @task_option
    @json_option
    @with_quick_client
    def switch(client: QuickClient, workspace: Path | None, task_id: str | None, as_json: bool) -> None:
        task = client.choose_task(workspace, task_id)
        task = client.pause_keep_warm(task_id=task.task_id, paused=paused)
        if as_json:
            print_json(task)
        else:
            say(f"{task.task_id}: {task.view.keep_warm or 'pings are off for all tasks'}")


_add_switch("pause", True, "Send no pings for one task.")
_add_switch("resume", False, "Allow a paused task's pings again.")
