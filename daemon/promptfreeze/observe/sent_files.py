"""Finds the text of a workspace's rules, skills, workflows and subagents in an agent's request."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath

from attrs import frozen
from cachetools import LRUCache

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import Scan, Source
from promptfreeze.core.observed.copies import Sentences, flattened, is_start_of, passage_like, share_in
from promptfreeze.core.observed.followed import SHORTEST_TEXT, line_hashes, text_hash
from promptfreeze.core.observed.matching import sendable_text
from promptfreeze_protocol.models.observed import SentFile

from .fingerprint import Fingerprint, strings

_VERSIONS_KEPT = 8
_NO_PIECE = "0" * 16
# Agents cut long descriptions, and Codex cuts its rules at 32 KiB.
_DESCRIPTION_START = 60
_RULE_BUDGET = 30_000
# How Claude Code and OpenCode head a rule file.
_HEADING = re.compile(
    r"(?:Contents of|Instructions from:) (.{1,1000}?\.md)(?: \(.{0,200}\))?:?$", re.MULTILINE
)
# Arguments and commands, which an agent fills in.
_PLACEHOLDER = re.compile(r"\$[A-Z0-9{]|!`")
_INSTRUCTING_ROLES = ("user", "system", "developer")


@frozen(eq=False)
class _Version:
    source: Source
    text: str

    @cached_property
    def hash(self) -> str:
        return text_hash(self.text)

    @cached_property
    def flat(self) -> str:
        return flattened(self.text)

    @cached_property
    def sentences(self) -> Sentences:
        return Sentences.of_file(self.text)

    @cached_property
    def lines(self) -> str:
        return line_hashes(self.text)

    def sent(self, piece: str, *, guessed: bool = False) -> SentFile:
        path, kind = self.source.path, self.source.kind
        return SentFile(path=path, kind=kind, hash=self.hash, piece=piece, lines=self.lines, guessed=guessed)


class _Texts:
    """One text of each file. An agent goes on sending a version that is no longer on disk."""

    def __init__(self) -> None:
        self.current: list[_Version] = []
        self.known: dict[str, dict[str, _Version]] = {}

    def update(self, texts: list[tuple[Source, str]]) -> None:
        self.current = []
        for source, text in texts:
            versions, new = self.known.setdefault(source.path, {}), _Version(source, text)
            old = versions.pop(new.hash, None)
            versions[new.hash] = old if old and old.source == source else new
            self.current.append(versions[new.hash])
            if len(versions) > _VERSIONS_KEPT:
                del versions[next(iter(versions))]

    def exactly_in(self, flat: str) -> dict[str, _Version]:
        found = {}
        for path, versions in self.known.items():
            # Of a version and a part of it, the whole is what was sent.
            matches = [
                (start + len(version.flat), len(version.flat), version)
                for version in versions.values()
                if len(version.flat) >= SHORTEST_TEXT and (start := flat.rfind(version.flat)) >= 0
            ]
            if matches:
                found[path] = max(matches, key=lambda match: match[:2])[2]
        return found


class SentFileFinder:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._scanner = Scanner(workspace)
        self._scan = Scan()
        self._listings = _Texts()
        self._bodies = _Texts()
        self._searched: LRUCache[tuple[str, str], list[SentFile]] = LRUCache(20_000)

    def look_at_disk(self) -> None:
        scan = self._scanner.scan(DEFAULT_CONVENTIONS).scan
        if not scan.has_same_texts(self._scan):
            self._scan = scan
            self._listings.update([(source, sendable_text(source)) for source in scan.sources])
            self._bodies.update([(source, source.body) for source in scan.sources if _has_fixed_body(source)])
            self._searched.clear()

    def find(self, prompt: Fingerprint) -> dict[str, list[SentFile]]:
        """The `files` and `bodies` of the prompt's outline."""
        self.look_at_disk()
        if not self._listings.known:
            return {}
        answers = [at for at, (_, content) in enumerate(prompt.contents) if _is_answer(content)]
        opening, news = (answers[0], answers[-1] + 1) if answers else (len(prompt.contents), 1)
        files: dict[str, SentFile] = {}
        for at, (piece, content) in enumerate(prompt.contents):
            for file in self._files_in(piece, content, may_guess=at < opening):
                # A whole text, wherever it stands, counts for more than a likeness.
                if not file.guessed or file.path not in files or files[file.path].guessed:
                    files[file.path] = file
        # A body that was current when it joined the history is no fault of the agent's.
        fresh_pieces = prompt.contents[max(news, 2 if prompt.outline.continues else 1) :]
        bodies = {
            file.path: file for piece, content in fresh_pieces for file in self._bodies_in(piece, content)
        }
        return {"files": list(files.values()), "bodies": list(bodies.values())}

    def within(self, text: str) -> list[SentFile]:
        """For rules that are known as one joined text. Call `look_at_disk` first."""
        return self._search(text, _NO_PIECE, may_guess=True)

    def _files_in(self, piece: str, content: object, may_guess: bool) -> list[SentFile]:
        key = (piece, "likenesses" if may_guess else "texts")
        if key not in self._searched:
            self._searched[key] = self._search("\n".join(strings(content)), piece, may_guess)
        return self._searched[key]

    def _search(self, text: str, piece: str, may_guess: bool) -> list[SentFile]:
        flat = flattened(text)
        exact = self._listings.exactly_in(flat)
        unseen = [version for version in self._listings.current if version.source.path not in exact]
        likenesses = [
            version
            for version in unseen
            if version.source.loading == "listed"
            and len(version.flat) >= SHORTEST_TEXT
            and version.flat[:_DESCRIPTION_START] in flat
        ]
        rules = [v for v in unseen if v.source.loading != "listed" and len(v.flat) >= SHORTEST_TEXT]
        if may_guess and rules:
            size = sum(len(v.text.encode()) for v in self._listings.current if v.source.loading == "always")
            likenesses += _copies(rules, text, exact, self._headed(text), may_be_cut=size > _RULE_BUDGET)
        guesses = (version.sent(piece, guessed=True) for version in likenesses)
        return [*(version.sent(piece) for version in exact.values()), *guesses]

    def _bodies_in(self, piece: str, content: object) -> list[SentFile]:
        if not self._bodies.known or not (text := _instructions(content)):
            return []
        if (key := (piece, "bodies")) not in self._searched:
            exact = self._bodies.exactly_in(flattened(text))
            # A subagent's body is its system prompt.
            unseen = [
                v for v in self._bodies.current if v.source.kind == "subagent" and v.source.path not in exact
            ]
            copies = (
                _copies(unseen, text, exact, set(), may_be_cut=False) if isinstance(content, list) else ()
            )
            self._searched[key] = [version.sent(piece) for version in (*exact.values(), *copies)]
        return self._searched[key]

    def _headed(self, text: str) -> set[str]:
        whole = {os.path.normpath(path) for path in _HEADING.findall(text)}
        paths = (source.path for source in self._scan.sources if whole and source.kind == "rule")
        return {path for path in paths if os.path.normpath(PurePath(self._workspace, path)) in whole}


def _copies(
    unseen: list[_Version], text: str, exact: dict[str, _Version], headed: set[str], may_be_cut: bool
) -> Iterator[_Version]:
    """The versions of these files that `text` seems to hold. Each sentence speaks for one file only."""
    if not unseen:
        return
    sent = Sentences(text)
    free = sent.distinct.difference(*(version.sentences.distinct for version in exact.values()))
    for version in sorted(unseen, key=lambda version: -share_in(version.sentences, free)):
        file, is_headed = version.sentences, version.source.path in headed
        passage = passage_like(file, sent) if is_headed or share_in(file, free) else None
        if passage is None and not is_headed:
            continue
        free -= file.distinct
        # An import may stand between two sentences.
        is_whole = file.flat in sent.flat or ("@" in version.text and file.distinct <= sent.distinct)
        is_cut = may_be_cut and passage and is_start_of(file, passage)
        yield version if is_whole or is_cut else _Version(version.source, passage or "")


def _has_fixed_body(source: Source) -> bool:
    return bool(source.body) and (source.kind == "subagent" or not _PLACEHOLDER.search(source.body))


def _is_answer(content: object) -> bool:
    return isinstance(content, dict) and content.get("role") not in _INSTRUCTING_ROLES


def _instructions(content: object) -> str:
    """The plain text of a system prompt or a message, without tool results."""
    blocks = content.get("content") if isinstance(content, dict) else content
    return "\n".join(block for block in blocks if isinstance(block, str)) if isinstance(blocks, list) else ""
