"""Which version of its project's rules an agent has: from their text, or else from when they were saved."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attrs import Factory, define

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import Source
from promptfreeze.core.observed.followed import line_hashes
from promptfreeze.core.observed.matching import file_hash, short_hash
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.observed import SentFile

_NEW_DATE = Cause(kind="system_value", looks_like="date")
_NO_PIECE = short_hash("")
# A file's time is taken from a coarser clock than the agent's.
_CLOCK_SLACK_SECONDS = 0.02


def sent_rules(folder: str, texts: dict[str, tuple[str, float]]) -> list[SentFile]:
    """`texts` has what the agent read, and when, by each file's absolute path."""
    read = {os.path.realpath(path): each for path, each in texts.items()}
    return [
        _version(source, path, *read[path]) for source, path in _rules(folder, lambda _: True) if path in read
    ]


def rules_within(folder: str, text: str, read_at: float) -> list[SentFile]:
    """Codex joins the AGENTS.md files into one text."""
    return [
        _version(source, path, text, read_at, is_joined=True)
        for source, path in _rules(folder, lambda source: source.path.endswith("AGENTS.md"))
        if _bare(source.text) in _bare(text) or (text and _saved_at(path) > read_at)
    ]


@define
class RuleFiles:
    """For an agent whose transcript has no system prompt, and that puts these files and the date in it."""

    _names: tuple[str, ...]
    _saved: dict[str, dict[str, float]] = Factory(dict)

    def changes(self, folder: str, since: float, until: float) -> tuple[Cause, ...]:
        """A file's time tells only of its last edit, so an earlier one stays unexplained."""
        if folder not in self._saved:
            self._saved[folder] = {
                os.path.relpath(each, folder): _saved_at(each) for each in self._paths(folder)
            }
        edited = [Path(path).as_posix() for path, at in self._saved[folder].items() if since < at <= until]
        changes = (Cause(kind="system_edited", files=edited),) if edited else ()
        return changes if time.localtime(since)[:3] == time.localtime(until)[:3] else (*changes, _NEW_DATE)

    def as_of(self, folder: str, read_at: float) -> list[SentFile]:
        paths = set(map(os.path.realpath, self._paths(folder)))
        return [
            _version(source, path, "", read_at)
            for source, path in _rules(folder, lambda _: True)
            if path in paths
        ]

    def _paths(self, folder: str) -> Iterator[str]:
        """From the folder up to its repository's root. The first name that exists hides the others."""
        above = [Path(folder), *Path(folder).parents]
        depth = next((at for at, each in enumerate(above) if os.path.exists(each / ".git")), 0)
        for name in self._names:
            if found := [str(each / name) for each in above[: depth + 1] if os.path.isfile(each / name)]:
                yield from found
                return


def _version(source: Source, path: str, text: str, read_at: float, is_joined: bool = False) -> SentFile:
    """Agents trim what they read, so a file that has not been saved since is current, whatever the text."""
    is_current = _saved_at(path) <= read_at + _CLOCK_SLACK_SECONDS
    is_current = is_current or (is_joined and _bare(source.text) in _bare(text))
    text = text.encode(errors="replace").decode()
    version = file_hash(source) if is_current else short_hash(_bare(text))
    lines = line_hashes(source.text if is_current else text)
    return SentFile(path=source.path, hash=version, lines=lines, piece=_NO_PIECE)


def _rules(folder: str, is_wanted: Callable[[Source], bool]) -> Iterator[tuple[Source, str]]:
    for source in _scanner(folder).scan(DEFAULT_CONVENTIONS).scan.sources:
        if source.kind == "rule" and is_wanted(source):
            yield source, os.path.realpath(os.path.join(folder, os.path.expanduser(source.path)))


@lru_cache(maxsize=16)
def _scanner(folder: str) -> Scanner:
    return Scanner(Path(folder))


def _saved_at(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0.0


def _bare(text: str) -> str:
    return "".join(text.split())
