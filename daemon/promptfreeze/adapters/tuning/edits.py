"""One setting of one file: what changing it would do to the text, and how to take that back."""

import hashlib
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from attrs import frozen

from promptfreeze.adapters import config_file
from promptfreeze.adapters.files.rewrite import read_as_saved
from promptfreeze.core.prompt.line_diff import LineDiff
from promptfreeze_protocol.errors import Refusal

from . import jsonc

MOST_JSON_BYTES = 2**20


class Edit(NamedTuple):
    path: Path
    keys: tuple[str, ...]
    value: object


@frozen
class Undo:
    """It holds none of the file but the setting, since the file may hold keys."""

    action: str
    path: str
    keys: list[str]
    value: Any
    earlier: Any
    """None where the setting was absent."""
    depth: int
    """How many of the keys were there already."""
    is_new_file: bool
    text_hash: str
    """Of the file as it was written. While that holds, the patches restore every byte."""
    patches: list[tuple[int, int, str]]
    """From where to where in that text, and what stood there."""


def read_settings(path: Path) -> str:
    most = config_file.MOST_BYTES if path.suffix == ".toml" else MOST_JSON_BYTES
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > most):
            raise ValueError(f"it is not a regular file of at most {most // 2**20} MiB")
        text = read_as_saved(path)
        _load(path, text)
        return text
    except UnicodeDecodeError:
        raise unusable(path, "it is not UTF-8 text") from None
    except (OSError, ValueError) as error:
        raise unusable(path, str(getattr(error, "strerror", error))) from None


def unusable(path: Path, cause: str) -> Refusal:
    return Refusal("settings_unusable", f"{path} cannot be changed: {cause}.")


def value_at(path: Path, text: str, keys: Sequence[str]) -> Any:
    depth, value = _descend(path, text, keys)
    return value if depth == len(keys) else None


def edited(edit: Edit, text: str) -> str:
    if value_at(edit.path, text, edit.keys) == edit.value:
        return text
    try:
        return _set(edit.path, text, edit.keys, edit.value)
    except ValueError as error:
        raise unusable(edit.path, str(error)) from None


def undo_for(action: str, edit: Edit, before: str, after: str) -> Undo:
    return Undo(
        action=action,
        path=str(edit.path),
        keys=list(edit.keys),
        value=edit.value,
        earlier=value_at(edit.path, before, edit.keys),
        depth=_descend(edit.path, before, edit.keys)[0],
        is_new_file=not (before or edit.path.exists()),
        text_hash=_hash(after),
        patches=_patches(after, before),
    )


def undone(undo: Undo, text: str) -> str | None:
    """None where the user has changed that setting since."""
    path = Path(undo.path)
    if _hash(text) == undo.text_hash:
        for start, end, earlier in reversed(undo.patches):
            text = text[:start] + earlier + text[end:]
        return text
    if value_at(path, text, undo.keys) != undo.value:
        return None
    text = _set(path, text, undo.keys, undo.earlier)
    for depth in range(len(undo.keys) - 1, undo.depth, -1):
        if value_at(path, text, undo.keys[:depth]) == {}:
            text = _set(path, text, undo.keys[:depth], None)
    return text


def _load(path: Path, text: str) -> dict[str, Any]:
    return config_file.settings_in(text) if path.suffix == ".toml" else jsonc.load(text)


def _set(path: Path, text: str, keys: Sequence[str], value: object) -> str:
    """None removes the setting."""
    if path.suffix == ".toml":
        return config_file.with_setting(text, keys, value)
    return jsonc.without(text, keys) if value is None else jsonc.with_value(text, keys, value)


def _descend(path: Path, text: str, keys: Sequence[str]) -> tuple[int, Any]:
    value: Any = _load(path, text)
    for depth, key in enumerate(keys):
        if not isinstance(value, dict) or key not in value:
            return depth, None
        value = value[key]
    return len(keys), value


def _patches(text: str, wanted: str) -> list[tuple[int, int, str]]:
    """Word by word, since a comment between two changes may hold a key."""
    words, wanted_words = (re.findall(r"\w+|\W", each) for each in (text, wanted))
    starts = [0, *accumulate(map(len, words))]
    return [
        (starts[i], starts[j], "".join(wanted_words[start:end]))
        for tag, i, j, start, end in LineDiff(words, wanted_words).get_opcodes()
        if tag != "equal"
    ]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
