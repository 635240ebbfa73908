"""The pieces that every page of `watch` is drawn from. All text passes through `line`."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from promptfreeze.cli.output import safe

ACCENT = "cyan"
FRAME_ROWS, FRAME_COLUMNS = 2, 4
"""What a frame's border and padding take."""


def line(*pieces: str | tuple[str, str | None]) -> Text:
    """One line of plain or (text, style) pieces. It is cut with an ellipsis, unless wrapped first."""
    text = Text(no_wrap=True, overflow="ellipsis")
    for piece in pieces:
        words, style = (piece, None) if isinstance(piece, str) else piece
        text.append(safe(words).replace("\n", " ").expandtabs(4), style)
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """`right` at the far end of the line, and `left` cut to fit."""
    left.truncate(max(1, width - right.cell_len - (right.cell_len > 0)), overflow="ellipsis", pad=True)
    return left.append(" " if right else "").append_text(right)


def frame(
    title: Text, rows: Sequence[Text], height: int, note: str = "", color: str = "bright_black"
) -> Panel:
    title.stylize_before("default")
    return Panel(
        Group(*rows[: height - FRAME_ROWS]),
        box.ROUNDED,
        title=title,
        title_align="left",
        subtitle=line((note, "default dim")) if note else None,
        subtitle_align="right",
        border_style=color,
        height=height,
    )


def side_by_side(left: RenderableType, left_width: int, right: RenderableType, width: int) -> Table:
    grid = Table.grid()
    grid.add_column(width=left_width)
    grid.add_column(width=width - left_width)
    grid.add_row(left, right)
    return grid


def key_hints(keys: Iterable[tuple[str, str]]) -> Text:
    return line(*(piece for key, does in keys for piece in ((f" {key}", f"bold {ACCENT}"), f" {does} ")))
