"""Reads and changes one value of a JSON text that may have comments and trailing commas.

Every other character stays as it is, which no JSON library promises.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""(?P<skipped>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)|"(?:[^"\\\n]++|\\.)*+"|[{}\[\]:,]|[\w.+-]+""", re.DOTALL
)
_REST_OF_LINE = re.compile(r"(?:[ \t]|/\*[^\r\n]*?\*/)*+(?://[^\r\n]*)?(?=\r?\n)")
_BEFORE_COLON = re.compile(r"\s*+:")
_MAX_DEPTH = 64
_Place = tuple[str, ...]


class _Node(NamedTuple):
    start: int
    end: int
    value: Any
    members: list["_Member"]


class _Member(NamedTuple):
    key: str
    start: int
    node: _Node
    comma: int | None


def load(text: str) -> dict[str, Any]:
    """Raises ValueError, with the line and none of the text."""
    root = _parse(text)
    return root.value if root else {}


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    if (node := _parse(text)) is None:
        gap = newline if text.strip("\ufeff") and not text.endswith("\n") else ""
        return with_value(f"{text}{gap}{{}}{newline}", keys, value)
    indented = re.search(r'\n([ \t]+)"', text)
    unit = indented[1] if indented else "  "
    for depth, key in enumerate(keys):
        if not isinstance(node.value, dict):
            raise ValueError(f"`{'.'.join(keys[:depth])}` is not an object")
        if (member := _find(node, key)) is None:
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            return _added(text, node, key, value, unit, newline)
        node = member.node
    return text[: node.start] + json.dumps(value, ensure_ascii=False) + text[node.end :]


def without(text: str, keys: Sequence[str]) -> str:
    parent = _parse(text)
    for key in keys[:-1]:
        parent = found.node if parent and (found := _find(parent, key)) else None
    if not (parent and (member := _find(parent, keys[-1]))):
        return text
    before = text[: member.start].rstrip(" \t")
    rest = text[member.node.end :]
    if member.comma is not None:
        rest = text[member.node.end : member.comma] + text[member.comma + 1 :]
    elif len(parent.members) > 1 and (comma := parent.members[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    if not before.endswith("\n"):
        return before + rest
    if blank := re.match(r"[ \t]*\r?\n", rest):
        return before + rest[blank.end() :]
    return before + _indent_at(text, member.start) + rest.lstrip(" \t")


def masked(before: str, after: str) -> tuple[str, str]:
    """Both texts, with "..." for each comment, and for each string value that is the same in both."""
    old, new = (dict(_strings(root, ())) if (root := _parse(text)) else {} for text in (before, after))

    def mask(text: str, own: dict[_Place, _Node], other: dict[_Place, _Node]) -> str:
        changed = {node.start for at, node in own.items() if at not in other or other[at].value != node.value}

        def shown(token: re.Match[str]) -> str:
            if token[0].startswith("/"):
                return "// ..." if token[0][1] == "/" else "/* ..." + "\n" * token[0].count("\n") + " */"
            is_value = token[0].startswith('"') and not _BEFORE_COLON.match(text, token.end())
            return '"..."' if is_value and token.start() not in changed else token[0]

        return _TOKEN.sub(shown, text)

    return mask(before, old, new), mask(after, new, old)


def _strings(node: _Node, place: _Place) -> Iterator[tuple[_Place, _Node]]:
    """Those outside arrays."""
    if isinstance(node.value, str):
        yield place, node
    for member in {member.key: member for member in node.members}.values():
        yield from _strings(member.node, (*place, member.key))


def _find(node: _Node, key: str) -> _Member | None:
    """The last, where a key is repeated."""
    return next((member for member in reversed(node.members) if member.key == key), None)


def _added(text: str, node: _Node, key: str, value: object, unit: str, newline: str) -> str:
    def lines(indent: str) -> str:
        entry = f"{json.dumps(key)}: {json.dumps(value, indent=unit, ensure_ascii=False)}"
        return f"\n{entry}".replace("\n", newline + indent)

    if not node.members:
        indent, inside = _indent_at(text, node.start), text[node.start + 1 : node.end - 1]
        at = node.start + 1 + len(inside.rstrip())
        closing = "" if "\n" in text[at : node.end] else newline + indent
        return text[:at] + lines(indent + unit) + closing + text[at:]
    last = node.members[-1]
    end = last.node.end if last.comma is None else last.comma + 1
    comma, trailing = (",", "") if last.comma is None else ("", ",")
    if (rest := _REST_OF_LINE.match(text, end)) is None:
        return (
            f"{text[:end]}{comma} {json.dumps({key: value}, ensure_ascii=False)[1:-1]}{trailing}{text[end:]}"
        )
    return text[:end] + comma + rest[0] + lines(_indent_at(text, last.start)) + trailing + text[rest.end() :]


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


@lru_cache(2)
def _parse(text: str) -> _Node | None:
    """None where there is nothing but space and comments."""
    parser = _Parser(text)
    if not parser.word:
        return None
    root = parser.node(0)
    if parser.word:
        raise parser.fault()
    if not isinstance(root.value, dict):
        raise ValueError("it is not a JSON object")
    return root


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._start, self._end, self.word = text, 0, 0, ""
        self._take()

    def fault(self) -> ValueError:
        line = self._text.count("\n", 0, self._start) + 1
        return ValueError(f"line {line} is not valid JSON")

    def node(self, depth: int) -> _Node:
        start, end = self._start, self._end
        if depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
        if not (closing := {"{": "}", "[": "]"}.get(self.word)):
            return _Node(start, end, self._scalar(), [])
        self._take()
        members = []
        while self.word != closing:
            key, at = "", self._start
            if closing == "}":
                if not isinstance(key := self._scalar(), str) or self.word != ":":
                    raise self.fault()
                self._take()
            node = self.node(depth + 1)
            members.append(_Member(key, at, node, self._start if self.word == "," else None))
            if self.word == ",":
                self._take()
            elif self.word != closing:
                raise self.fault()
        end = self._end
        self._take()
        if closing == "]":
            return _Node(start, end, [member.node.value for member in members], [])
        return _Node(start, end, {member.key: member.node.value for member in members}, members)

    def _scalar(self) -> Any:
        try:
            value = json.loads(self.word, strict=False)
        except ValueError:
            raise self.fault() from None
        self._take()
        return value

    def _take(self) -> None:
        self._start, self.word = self._end, ""
        while self._start < len(self._text):
            if not (token := _TOKEN.match(self._text, self._start)):
                raise self.fault()
            self._end = token.end()
            if not token["skipped"]:
                self.word = token[0]
                return
            self._start = self._end
