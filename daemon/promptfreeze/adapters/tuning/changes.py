"""Carries out `tune`'s edits, and takes them back."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from promptfreeze.adapters.files.rewrite import rewrite
from promptfreeze_protocol.errors import Refusal

from .edits import Edit, Undo, edited, read_settings, undo_for, undone, unusable, value_at
from .journal import read_journal, write_journal


class Reversal(NamedTuple):
    texts: dict[Path, tuple[str, str]]
    """Each file as it is, and as it will be."""
    kept: list[str]
    """Why a setting stays."""
    left: list[Undo]
    """Of files that cannot be read now."""


def apply_edits(state_dir: Path, edits: Sequence[tuple[str, Edit]]) -> None:
    """Each edit comes with its action's id. A file gets all of its edits in one step."""
    for path in dict.fromkeys(edit.path for _, edit in edits):
        journal, undos, text = read_journal(state_dir), [], read_settings(path)
        for action, edit in edits:
            if edit.path == path and (after := edited(edit, text)) != text:
                undos.append(undo_for(action, edit, text, after))
                text = after
        try:
            # First, so that an interruption leaves no edit that cannot be undone.
            write_journal(state_dir, journal + undos)
        except OSError as error:
            raise unusable(state_dir, str(error.strerror)) from None
        try:
            _write(path, text)
        except Refusal:
            write_journal(state_dir, journal)
            raise


def plan_reversal(state_dir: Path) -> Reversal:
    reversal = Reversal({}, [], [])
    for undo in reversed(read_journal(state_dir)):
        path = Path(undo.path)
        try:
            before, text = reversal.texts.get(path) or (read_settings(path),) * 2
            if (restored := undone(undo, text)) is not None:
                reversal.texts[path] = before, restored
            elif value_at(path, text, undo.keys) != undo.earlier:
                reversal.kept.append(f"{'.'.join(undo.keys)} in {path} stays, since you have changed it.")
        except Refusal as refusal:
            reversal.kept.append(refusal.message)
            reversal.left.insert(0, undo)
    return reversal


def reverse(state_dir: Path, reversal: Reversal) -> None:
    made = {Path(undo.path) for undo in read_journal(state_dir) if undo.is_new_file}
    for path, (_, text) in reversal.texts.items():
        _write(path, None if path in made and not text else text)
    write_journal(state_dir, reversal.left)


def _write(path: Path, text: str | None) -> None:
    try:
        if text is None:
            path.resolve().unlink(missing_ok=True)
        else:
            rewrite(path, text)
    except OSError as error:
        raise unusable(path, str(error.strerror)) from None
