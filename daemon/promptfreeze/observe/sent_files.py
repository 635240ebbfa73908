"""Finds the text of a workspace's rules, skills, workflows and subagents in an agent's request."""

import re
from pathlib import Path
from xml.sax.saxutils import unescape

from cachetools import LRUCache

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import SourceKind
from promptfreeze.core.observed.matching import file_hash, sendable_text
from promptfreeze_protocol.models.observed import SentFile

from .fingerprint import Prompt, strings

# Anything shorter turns up in a prompt by chance.
_SHORTEST_TEXT = 8
_VERSIONS_KEPT = 8
# As agents' tools for reading put them before each line.
_LINE_NUMBER = re.compile(r"^ *\d+[\t→:|]", re.MULTILINE)
_QUOTES = {"&quot;": '"', "&apos;": "'", "&#39;": "'"}

_Found = dict[str, str]
"""The hash of each file's version, by its path."""


class SentFileFinder:
    def __init__(self, workspace: Path) -> None:
        self._scanner = Scanner(workspace)
        self._versions: dict[str, dict[str, str]] = {}
        """By path and hash. An agent goes on sending a version that is no longer on disk."""
        self._kinds: dict[str, SourceKind] = {}
        self._searched: LRUCache[str, _Found] = LRUCache(20_000)

    def look_at_disk(self) -> None:
        for source in self._scanner.scan(DEFAULT_CONVENTIONS).scan.sources:
            versions, version = self._versions.setdefault(source.path, {}), file_hash(source)
            self._kinds[source.path] = source.kind
            if version not in versions:
                versions[version] = _flattened(sendable_text(source))
                if len(versions) > _VERSIONS_KEPT:
                    del versions[next(iter(versions))]
                self._searched.clear()

    def find(self, prompt: Prompt) -> list[SentFile]:
        self.look_at_disk()
        latest: dict[str, SentFile] = {}
        for piece, content in prompt.contents if self._versions else ():
            found = self._searched.get(piece)
            if found is None:
                found = self._searched[piece] = self._search(content)
            for path, version in found.items():
                latest[path] = SentFile(path=path, kind=self._kinds[path], hash=version, piece=piece)
        return list(latest.values())

    def _search(self, content: object) -> _Found:
        text = _flattened("\n".join(strings(content)))
        found = {}
        for path, versions in self._versions.items():
            # Of a version and a part of it, the whole is what was sent.
            matches = [
                (start + len(wanted), len(wanted), version)
                for version, wanted in versions.items()
                if len(wanted) >= _SHORTEST_TEXT and (start := text.rfind(wanted)) >= 0
            ]
            if matches:
                found[path] = max(matches)[2]
        return found


def _flattened(text: str) -> str:
    """Without what agents change in passing. They list skills with XML's escapes."""
    return "".join(unescape(_LINE_NUMBER.sub("", text), _QUOTES).split())
