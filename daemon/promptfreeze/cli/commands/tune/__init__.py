"""`promptfreeze tune`."""

from collections.abc import Sequence

import click

from promptfreeze.adapters.tuning.changes import apply_edits, plan_reversal, reverse
from promptfreeze.adapters.tuning.journal import read_journal
from promptfreeze.cli.output import confirm, json_option, print_json, safe_line, say, yes_option
from promptfreeze.core.cache.report_text import MEASURED_TITLE, measured_line
from promptfreeze.core.wording import plural
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.launcher import with_one_config
from promptfreeze_protocol.models.reports import Report

from .offers import Offer, chosen, diff_of, diffs, offers

_COLOURS = {"+": "green", "-": "red"}


@click.command("tune")
@click.option("--apply", "ids", multiple=True, metavar="ID", help="Apply only this action. May be repeated.")
@click.option("--undo", is_flag=True, help="Take back what tune has changed. Your later edits stay.")
@yes_option
@json_option
def command(ids: tuple[str, ...], undo: bool, yes: bool, as_json: bool) -> None:
    """Show the settings that would have cost you least, and apply them once you confirm.

    With --json and without --apply or --yes, it only lists them.
    """
    home = with_one_config(Home.from_environment())
    if undo and ids:
        raise click.UsageError("--undo takes back everything, so it takes no --apply.")
    if undo:
        _undo(home, yes, as_json)
        return
    report = _report()
    every = offers(report, home.config_path)
    if as_json and not (ids or yes):
        can_undo = bool(read_journal(home.state_dir))
        print_json(
            {"actions": every, "measured": report.measured, "note": report.headline, "canUndo": can_undo}
        )
        return
    wanted = chosen(every, ids)
    if not as_json:
        _print_offers(report, wanted if ids else every)
    if wanted and not (as_json and yes):
        edits = [edit for offer in wanted for edit in offer.edits]
        for text in (
            *diffs(edits).values(),
            *dict.fromkeys(each for offer in wanted for each in offer.terms),
        ):
            _print_diff(text, err=as_json)
    if wanted and not yes:
        confirm(f"Apply {plural(len(wanted), 'change')}?")
    apply_edits(home.state_dir, [(offer.action.id, edit) for offer in wanted for edit in offer.edits])
    _put_in_force()
    if as_json:
        print_json({"applied": [offer.action.id for offer in wanted]})
    elif wanted:
        say("\nApplied. A running agent may need a restart. `promptfreeze tune --undo` takes this back.")


def _report() -> Report:
    with BlockingClient.connect() as client:
        return Report.model_validate(client.request("getReport", {}))


def _put_in_force() -> None:
    """A running daemon reads the config now, and not when its watcher tells it."""
    try:
        with BlockingClient.connect(start=False) as client:
            client.request("daemonStatus", {})
    except Refusal:
        return


def _print_offers(report: Report, listed: Sequence[Offer]) -> None:
    say(safe_line(report.headline), bold=True)
    if report.measured:
        say(f"\n{MEASURED_TITLE}", dim=True)
    for measured in report.measured:
        say(safe_line(measured_line(measured)))
    if listed:
        say("\nWhat to change (the savings are estimates)", dim=True)
    elif report.attempts:
        say("\nThere is no setting to change.")
    for number, offer in enumerate(listed, 1):
        say(f"{number}. {safe_line(offer.action.summary)}")
        if offer.blocked:
            say(f"   Not applied: {safe_line(offer.blocked)}", fg="yellow")
        elif offer.edits:
            say(f"   Alone: promptfreeze tune --apply {safe_line(offer.action.id)}", dim=True)
        elif offer.action.command != "promptfreeze tune":
            say(f"   Yours to do: {safe_line(offer.action.command)}", dim=True)


def _print_diff(text: str, err: bool) -> None:
    say(err=err)
    for line in text.split("\n"):
        say(line, err=err, fg=_COLOURS.get(line[:1]))


def _undo(home: Home, yes: bool, as_json: bool) -> None:
    reversal = plan_reversal(home.state_dir)
    if not (as_json and yes):
        for path, texts in reversal.texts.items():
            _print_diff(diff_of(path, *texts), err=as_json)
    if reversal.texts and not yes:
        confirm(f"Restore {plural(len(reversal.texts), 'file')}?")
    if reversal.texts or read_journal(home.state_dir):
        reverse(home.state_dir, reversal)
        _put_in_force()
    if as_json:
        print_json({"restored": list(map(str, reversal.texts)), "kept": reversal.kept})
        return
    for line in reversal.kept:
        say(safe_line(line), fg="yellow")
    say(
        f"\nRestored {plural(len(reversal.texts), 'file')}."
        if reversal.texts
        else "There is nothing to undo."
    )
