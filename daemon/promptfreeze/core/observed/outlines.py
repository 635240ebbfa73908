"""A system prompt's lines and a message's blocks, in a few characters each.

A tag is two bytes of a checksum, which tell two versions apart 65,535 times in 65,536.
"""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple
from zlib import crc32

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze_protocol.models.causes import BlockKind, ValueKind
from promptfreeze_protocol.models.observed import Piece

OUTLINE_VERSION = 2
"""Raise this when the same request would get another outline or detail."""

# In characters.
TAG_LENGTH = 4
_HEAD, _CHUNK = 48, 2_048
_SHORT_LINE = 400
_LONG, _WITHIN_NOTE = "l", "x"
# A longer block is a file or a document, and too slow to search for values.
_LONGEST_NOTE = 32_768
_CALENDAR_WORD = (
    r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun|January|February|March|April"
    r"|May|June|July|August|September|October|November|December|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
    r"|[AP]M)\b"
)
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_VALUE_WORD = rf"\b(?:{_UUID}|[^\W\d]*+\d\w*+|{_CALENDAR_WORD})"
_VALUE = re.compile(rf"{_VALUE_WORD}(?:[-:/., ]{{1,2}}{_VALUE_WORD})*")
_DATE = re.compile(
    rf"\b{_CALENDAR_WORD}|\b\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}(?![\da-f])|\d:\d\d|^1\d{{9}}\b|^1\d{{12}}$"
)
_ID = re.compile(r"(?=\w{5})\w*?(?:\d[^\W\d]+\d|[^\W\d]\d+[^\W\d])|(?!\d{8,9}\b)\w{8}")
_VALUE_KINDS: tuple[ValueKind, ...] = ("date", "id", "counter")
_KINDS: dict[str, BlockKind] = {
    "t": "text",
    "i": "image",
    "f": "file",
    "c": "call",
    "r": "result",
    "g": "reasoning",
    "o": "other",
    "j": "image",
}
_LETTERS = {kind: letter for letter, kind in reversed(_KINDS.items())}
_ROLES = {"u": "user", "a": "assistant", "t": "tool", "s": "system"}


class Line(NamedTuple):
    wording: str
    """The tag of the line without its dates, ids and numbers."""
    values: tuple[str, ...]
    """The tags of those three, or nothing."""

    @property
    def is_long(self) -> bool:
        return self.wording.endswith(_LONG)


class OutlinedBlock(NamedTuple):
    kind: BlockKind
    tokens: int
    tag: str
    inner: str = ""
    """For text, the tags of its start and of each whole chunk. For a call, those of its arguments as written
    and with sorted keys."""
    nested: bool = False
    """An image in the tool result before it."""
    note: Line | None = None
    """For text that holds a date, an id or a number."""

    @property
    def wording(self) -> str:
        return self.note.wording if self.note else self.tag


class Outline(NamedTuple):
    role: str | None
    blocks: list[OutlinedBlock]


def tag(data: str | bytes) -> str:
    return f"{crc32(data.encode() if isinstance(data, str) else data) & 0xFFFF:04x}"


def text_tags(text: str) -> str:
    chunks = (text[start : start + _CHUNK] for start in range(0, len(text) - _CHUNK + 1, _CHUNK))
    return tag(text[:_HEAD]) + "".join(map(tag, chunks))


def shared_start_tokens(old: Piece, new: Piece) -> int:
    """Of two messages that differ: the blocks, and the whole chunks of text, that they both start with."""
    shared = 0
    for was, now in zip(read_message(old.outline).blocks, read_message(new.outline).blocks, strict=False):
        if was != now:
            same = takewhile(lambda pair: pair[0] == pair[1], zip(was.inner, now.inner, strict=False))
            tags = len(list(same)) // TAG_LENGTH if was.kind == now.kind == "text" else 0
            return shared + min(max(0, tags - 1) * estimate_tokens(bytes(_CHUNK)), was.tokens)
        shared += was.tokens
    return shared


def outline_lines(text: str) -> str:
    return " ".join(_written(_outline_line(line), ",") for line in text.split("\n"))


def note_of(text: str) -> Line | None:
    line = _outline_line(text) if len(text) <= _LONGEST_NOTE else None
    return line if line and line.values else None


def read_lines(piece: Piece) -> list[Line]:
    return [_read_line(line, ",") for line in (piece.outline or "").split()]


def changed_value(old: Line, new: Line) -> ValueKind | None:
    """What differs between two lines of the same wording."""
    pairs = zip(_VALUE_KINDS, old.values, new.values, strict=False)
    return next((kind for kind, before, after in pairs if before != after), None)


def is_respelled(old: OutlinedBlock, new: OutlinedBlock) -> bool:
    """Of two calls: the same arguments, with other spacing or in another order."""
    return old.inner != new.inner and old.inner[TAG_LENGTH:] == new.inner[TAG_LENGTH:]


def outline_message(role: str, blocks: Iterable[OutlinedBlock]) -> str:
    return " ".join([role[0] if role in _ROLES.values() else "o", *map(_written_block, blocks)])


def read_message(outline: str | None) -> Outline:
    """Any client may have made it, so what cannot be read is left out."""
    role, *fields = (outline or "o").split(" ")
    blocks = [
        _read_block(*parts)
        for parts in (field.split(",") for field in fields)
        if len(parts) in (4, 5) and parts[0] in _KINDS and parts[1].isdigit() and len(parts[1]) < 12
    ]
    return Outline(_ROLES.get(role), blocks)


def role_of(piece: Piece) -> str | None:
    return _ROLES.get(piece.outline[:1]) if piece.outline else None


def _written_block(block: OutlinedBlock) -> str:
    fields = f"{'j' if block.nested else _LETTERS[block.kind]},{block.tokens},{block.tag},{block.inner}"
    return f"{fields},{_written(block.note, _WITHIN_NOTE)}" if block.note else fields


def _read_block(letter: str, tokens: str, whole: str, inner: str, note: str = "") -> OutlinedBlock:
    line = _read_line(note, _WITHIN_NOTE) if note else None
    return OutlinedBlock(_KINDS[letter], int(tokens), whole, inner, letter == "j", line)


def _written(line: Line, separator: str) -> str:
    return separator.join([line.wording, *line.values])


def _read_line(written: str, separator: str) -> Line:
    wording, *values = written.split(separator)
    return Line(wording, tuple(values))


def _outline_line(line: str) -> Line:
    values = _VALUE.findall(line)
    words = _VALUE.sub("0", line) if values else line
    wording = tag(words) + _LONG * (len(words) > _SHORT_LINE)
    if not values:
        return Line(wording, ())
    groups: list[list[str]] = [[], [], []]
    for value in values:
        groups[
            0 if _DATE.search(value) and not re.search(_UUID, value) else 1 if _ID.search(value[:200]) else 2
        ].append(value)
    return Line(wording, tuple(tag(" ".join(group)) if group else "" for group in groups))
