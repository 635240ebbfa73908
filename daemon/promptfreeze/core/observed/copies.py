"""Recognising an earlier version of a file in a prompt, when only today's version is known."""

import re
from collections.abc import Iterable
from functools import cached_property
from xml.sax.saxutils import unescape

from attrs import frozen

from promptfreeze.core.inputs import front_matter

# As agents' tools for reading put them before each line.
_LINE_NUMBER = re.compile(r"^ *\d+[\t→:|]", re.MULTILINE)
_QUOTES = {"&quot;": '"', "&apos;": "'", "&#39;": "'"}
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)")
_IMPORT = re.compile(r"(?<!\S)@\S")
# Less than this turns up in a prompt by chance.
_LEAST_SHARE, _LEAST_SENTENCES, _LEAST_CHARACTERS = 0.5, 2, 30
_LEAST_GAP = 200


def flattened(text: str) -> str:
    """Without what agents change in passing. They list skills with XML's escapes."""
    return "".join(unescape(_LINE_NUMBER.sub("", text), _QUOTES).split())


@frozen
class Sentences:
    """A text, less the comments that some agents drop."""

    text: str

    @classmethod
    def of_file(cls, text: str) -> "Sentences":
        """Agents may also drop front matter, and put an imported file in place of its line."""
        lines = front_matter.split(text)[1].split("\n")
        return cls("\n".join(line for line in lines if not _IMPORT.search(line)))

    @cached_property
    def lines(self) -> list[str]:
        return _COMMENT.sub("", self.text).split("\n")

    @cached_property
    def numbered(self) -> list[tuple[int, str]]:
        """Each sentence, flattened, with its line."""
        parts = ((at, part) for at, line in enumerate(self.lines) for part in _SENTENCE_END.split(line))
        return [(at, flat) for at, part in parts if (flat := flattened(part))]

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(sentence for _, sentence in self.numbered)

    @cached_property
    def flat(self) -> str:
        return "".join(sentence for _, sentence in self.numbered)

    @cached_property
    def size(self) -> int:
        return _size(self.distinct)


def share_in(file: Sentences, present: frozenset[str]) -> float:
    """How much of the file these sentences hold; 0 if it is too little to tell."""
    common = file.distinct & present
    size = _size(common)
    tells = len(common) >= _LEAST_SENTENCES and size >= max(_LEAST_CHARACTERS, _LEAST_SHARE * file.size)
    return size / file.size if tells else 0


def passage_like(file: Sentences, sent: Sentences) -> str | None:
    """The lines of `sent` in which most of the file stands close together."""
    runs: list[list[tuple[int, str]]] = [[]]
    gap = 0
    for at, sentence in sent.numbered:
        if sentence not in file.distinct:
            gap += len(sentence)
            continue
        if gap > max(file.size, _LEAST_GAP):
            runs.append([])
        runs[-1].append((at, sentence))
        gap = 0
    share, best = max((share_in(file, frozenset(sentence for _, sentence in run)), run) for run in runs)
    return "\n".join(sent.lines[best[0][0] : best[-1][0] + 1]) if share else None


def is_start_of(file: Sentences, passage: str) -> bool:
    """Apart from its last line, in which the cut may lie."""
    return file.flat.startswith(Sentences(passage.rpartition("\n")[0]).flat)


def _size(sentences: Iterable[str]) -> int:
    return sum(map(len, sentences))
