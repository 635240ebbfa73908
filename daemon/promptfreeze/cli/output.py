"""Printing. File names, titles, prompts and answers are untrusted, and reach a terminal only as text."""

import re
import signal
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click
import orjson

from promptfreeze_protocol.errors import Refusal

if TYPE_CHECKING:
    from rich.console import Console

_JSON_MODE = "promptfreeze.json"
# Controls other than tab and newline, bidi controls, line separators and lone surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    OK = 0
    ATTENTION = 1
    """The command worked, and the answer is no: stale, not running, declined, a fault found."""
    ERROR = 2
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def _remember_json(ctx: click.Context, _option: click.Parameter, value: bool) -> bool:
    if value:
        ctx.meta[_JSON_MODE] = True
    return value


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print JSON, errors too."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def safe(text: str) -> str:
    """Spell out what a terminal would obey. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def safe_line(text: str) -> str:
    """As `safe`, on one line."""
    return re.sub(r"[\t\n]+", " ", safe(text))


def say(text: str = "", *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Print text safely, and flush. `style` is that of `click.style`, and applies only on a terminal."""
    click.echo(click.style(safe(text), **style) if style else safe(text), err=err, nl=nl)


def print_table(rows: Sequence[Sequence[str]], *, err: bool = False) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so that ids can be copied and lines searched."""
    cells = [[safe_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip(), err=err)


def print_json(value: object) -> None:
    """Print one line of JSON, and flush. Wire models may stand anywhere in `value`."""
    text = orjson.dumps(value, default=lambda model: model.to_wire()).decode()
    click.echo(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def print_refusal(refusal: Refusal) -> None:
    if click.get_current_context().meta.get(_JSON_MODE):
        message = safe(refusal.message)
        print_json({"error": {"reason": refusal.reason, "message": message, **refusal.details}})
    else:
        say(f"promptfreeze: {safe_line(refusal.message)}", err=True, fg="red")
        if example := refusal.details.get("example"):
            say(f"\n{example}", err=True)


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup. Pass untrusted text through `safe` or `safe_line` first."""
    from rich.console import Console

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return PipeAwareConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


def confirm(question: str) -> None:
    """Ask on stderr, and end the command unless the answer is yes. Commands skip this with --yes."""
    # Under asyncio, the first Ctrl-C would leave the question waiting.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        agreed = click.confirm(safe(question), err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo(err=True)
        raise Refusal("not_confirmed", "Nothing was done: there was no answer. Pass --yes.") from None
    finally:
        signal.signal(signal.SIGINT, handler)
    if not agreed:
        say("Nothing was done.", err=True)
        sys.exit(Exit.ATTENTION)
