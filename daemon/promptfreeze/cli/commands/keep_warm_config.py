"""Editing the `[keep_warm]` table of config.toml, and nothing else in it."""

import codecs
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from pydantic.alias_generators import to_camel

from promptfreeze.adapters.config_file import parse_config, read_config_text
from promptfreeze_protocol.errors import Reason, Refusal

_TABLE = "keep_warm"


def save_settings(path: Path, changes: Mapping[str, object]) -> None:
    """The file is replaced in one step. A link to it, its comments, line ends and permissions are kept."""
    document = tomlkit.parse(read_config_text(path))
    name = _spelled(_TABLE, document)
    if name not in document:
        document[name] = tomlkit.table()
    for key, value in changes.items():
        document[name][_spelled(key, document[name])] = value
    text = tomlkit.dumps(document)
    parse_config(text)
    try:
        _replace(path.resolve(), text)
    except OSError as error:
        raise Refusal(Reason.CONFIG_INVALID, f"Cannot write {path}: {error.strerror}.") from None


def _spelled(key: str, table: Mapping[str, object]) -> str:
    """The config takes both snake_case and camelCase."""
    return to_camel(key) if to_camel(key) in table else key


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    before = path.read_bytes() if path.exists() else b""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(
            text,
            encoding="utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8",
            newline="\r\n" if b"\r\n" in before else "\n",
        )
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)
