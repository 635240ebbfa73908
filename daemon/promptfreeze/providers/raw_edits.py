"""Changes to a body that another program wrote. Each gives a new body, and shares what it leaves alone."""

import json
from typing import Any

import orjson

from promptfreeze_protocol.models.base import JsonObject

from .raw_request import MARKER_FIELDS, Path, field_of, without

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TOO_MANY_DIGITS = 19
_THINKING = ("thinking", "redacted_thinking")
_NOTHING_SAID = {"type": "text", "text": "(no text)"}


def read_exactly(data: bytes) -> Any:
    """orjson would round an integer that does not fit in 64 bits."""
    if not _has_long_number(data):
        return orjson.loads(data)
    return json.loads(
        data,
        parse_int=lambda text: int(text) if len(text) < _TOO_MANY_DIGITS else orjson.Fragment(text),
        parse_constant=orjson.Fragment,
    )


def _has_long_number(data: bytes) -> bool:
    """So many digits in a row hold three of every sixth byte, and those are quicker to search."""
    may_have = b"000" in data[::6].translate(_DIGITS_AS_ZEROS)
    return may_have and b"0" * _TOO_MANY_DIGITS in data.translate(_DIGITS_AS_ZEROS)


def value_at(holder: Any, path: Path) -> Any:
    for key in path:
        holder = holder[key]
    return holder


def replaced(holder: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    copy = holder.copy()
    copy[path[0]] = replaced(holder[path[0]], path[1:], value) if path[1:] else value
    return copy


def unmarked(value: Any) -> Any:
    """A block, or each of a list."""
    if isinstance(value, list):
        return [*map(unmarked, value)]
    return without(value, *MARKER_FIELDS) if isinstance(value, dict) else value


def marker_fields(block: object) -> JsonObject:
    if not isinstance(block, dict) or block.keys().isdisjoint(MARKER_FIELDS):
        return {}
    return {name: block[name] for name in MARKER_FIELDS if block.get(name)}


def with_marker(body: JsonObject, path: Path, marker: JsonObject, text_type: str) -> JsonObject:
    """A string first becomes the one block that it stands for."""
    value = value_at(body, path)
    marked = [{"type": text_type, "text": value, **marker}] if isinstance(value, str) else value | marker
    result: JsonObject = replaced(body, path, marked)
    return result


def has_thinking(message: object) -> bool:
    content = field_of(message, "content")
    return isinstance(content, list) and any(field_of(block, "type") in _THINKING for block in content)


def without_thinking(message: Any) -> Any:
    """Claude's, which is bound to all that came before it."""
    if not has_thinking(message):
        return message
    kept = [block for block in message["content"] if field_of(block, "type") not in _THINKING]
    return message | {"content": kept or [_NOTHING_SAID]}
