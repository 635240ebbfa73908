"""The project that an agent works in, which most agents tell their model."""

import os
import re
from pathlib import Path

from cachetools import LRUCache

from promptfreeze_protocol.models.observed import Speaker

from .fingerprint import Fingerprint, strings
from .sent_files import SentFileFinder

# As Claude Code, OpenCode, Cline and Codex put it.
_NAMED = re.compile(
    r"^(?: - Primary working directory| *Working directory|\d+\. Working Directory): (.+)$|<cwd>(.+)</cwd>",
    re.MULTILINE,
)
# The tools, the system prompt and the opening messages. Later ones quote files and the web.
_OPENING = slice(1, 5)


class Projects:
    def __init__(self, default: Path) -> None:
        self._default = default
        self._by_piece: LRUCache[str, Path | None] = LRUCache(1024)
        self._by_conversation: LRUCache[str, Path] = LRUCache(1024)
        self._finders: LRUCache[Path, SentFileFinder] = LRUCache(32)

    def named_in(self, speaker: Speaker, prompt: Fingerprint) -> Path | None:
        """A session stays in the project that it first named, and a subagent in its parent's."""
        folder = self._known(speaker)
        for piece, content in prompt.contents[_OPENING] if folder is None else ():
            if piece not in self._by_piece:
                self._by_piece[piece] = _named(content)
            if folder := self._by_piece[piece]:
                break
        if folder and speaker.conversation:
            self._by_conversation[speaker.conversation] = folder
        return folder

    def folder_for(self, speaker: Speaker, named: Path | None) -> Path:
        """A request for a title names none, but its session may have done so by now."""
        return named or self._known(speaker) or self._default

    def finder(self, folder: Path | None) -> SentFileFinder:
        folder = folder or self._default
        if folder not in self._finders:
            self._finders[folder] = SentFileFinder(folder)
        return self._finders[folder]

    def _known(self, speaker: Speaker) -> Path | None:
        return self._by_conversation.get(speaker.parent or "") or self._by_conversation.get(
            speaker.conversation or ""
        )


def _named(content: object) -> Path | None:
    for text in strings(content):
        for found in _NAMED.finditer(text):
            # An agent in a container names a folder that is not ours.
            if os.path.isabs(path := (found[1] or found[2]).strip()) and os.path.isdir(path):
                return Path(os.path.realpath(path))
    return None
