"""The pages that `watch` opens over its overview: text to scroll, and the choice of a refresh."""

from collections.abc import Callable, Iterable

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from promptfreeze.cli.render.task_lines import Fact
from promptfreeze_protocol.models.tasks import RefreshPreview, StrategyPreview, Task

from .overview import fact_rows
from .widgets import ACCENT, FRAME_COLUMNS, FRAME_ROWS, frame, line


def moved(position: int, key: str, page: int, last: int) -> int:
    steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -last, "end": last}
    return max(0, min(position + steps.get(key, 0), last))


def wrapped(console: Console, lines: Iterable[tuple[str, str | None]], width: int) -> list[Text]:
    rows: list[Text] = []
    for piece in lines:
        text = line(piece)
        rows += (
            [text]
            if cell_len(text.plain) <= width
            else text.wrap(console, width, overflow="fold", no_wrap=False)
        )
    return rows


class Pager:
    hints = (("↑↓", "scroll"), ("space", "page"), ("esc", "back"))

    def __init__(self, task: Task, title: str, rows_at: Callable[[int], list[Text]]) -> None:
        self.task_id = task.task_id
        self._title = title
        self._rows_at = rows_at
        self._rows: list[Text] = []
        self._width = self._top = self._room = 0

    def move(self, key: str) -> None:
        self._top = moved(self._top, key, self._room, max(0, len(self._rows) - self._room))

    def draw(self, width: int, height: int) -> RenderableType:
        if width != self._width:
            self._width, self._rows = width, self._rows_at(max(1, width - FRAME_COLUMNS))
        self._room = height - FRAME_ROWS
        self.move("")
        shown = self._rows[self._top : self._top + self._room]
        note = f"{self._top + 1:,}-{self._top + len(shown):,} of {len(self._rows):,}" if shown else ""
        return frame(line((self._title, "bold")), shown, height, note, ACCENT)


class RefreshChoice:
    hints = (("↑↓", "choose"), ("enter", "refresh"), ("d", "diff"), ("esc", "cancel"))

    def __init__(self, console: Console, task: Task, preview: RefreshPreview) -> None:
        self.task_id = task.task_id
        self.preview_id = preview.preview_id
        self._console, self._task, self._preview = console, task, preview
        self._available = [choice for choice in preview.strategies if choice.available]
        self._position = 0

    @property
    def chosen(self) -> StrategyPreview:
        return self._available[self._position]

    def move(self, key: str) -> None:
        self._position = moved(self._position, key, 1, len(self._available) - 1)

    def draw(self, width: int, height: int) -> RenderableType:
        width -= FRAME_COLUMNS
        rows = wrapped(self._console, [(self._task.view.button.confirmation, None)], width)
        for choice in self._preview.strategies:
            style = f"bold {ACCENT}" if choice is self.chosen else "bold" if choice.available else "dim"
            rows += [line(), line((("▸ " if choice is self.chosen else "  ") + choice.label, style))]
            detail = wrapped(self._console, [(choice.detail, None if choice.available else "dim")], width - 2)
            rows += [line("  ").append_text(row) for row in detail]
        changes = [Fact("" if n else "Changes", text) for n, text in enumerate(self._preview.summaries)]
        rows += [line(), *fact_rows(self._console, changes, width)]
        return frame(line((f"Refresh {self._task.view.title}", "bold")), rows, height, color="yellow")
