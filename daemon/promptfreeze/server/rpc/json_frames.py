"""From a frame's bytes to JSON that can be stored and sent again unchanged."""

import itertools
import re
from typing import Any

import orjson

from promptfreeze_protocol.errors import Reason, Refusal

# orjson and pydantic write at most 255 levels, and a value is wrapped in some more before it is.
MAX_DEPTH = 128
# Each can become an object or a validation error of some 500 bytes, however short its text.
MAX_MARKS = 2_000_000
_INTEGERS = range(-(2**63), 2**64)
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_NUMBER = re.compile(_STRING + rb"|(-?\d++)([.eE][\d.eE+-]*+)?", re.DOTALL)
_STRING_OR_BRACKETS = re.compile(_STRING + rb"|([\[{]++)|([\]}]++)", re.DOTALL)
_MARK = re.compile(_STRING + rb"|[,\[{]", re.DOTALL)
_ID_VALUE = re.compile(rb'\s*:\s*(-?\d{1,18}(?![\d.eE])|"(?:[^"\\]|\\.){0,1000}")')
_MAX_TOKENS_BEFORE_ID = 200_000


def decode(body: bytearray) -> Any:
    if _has_too_many_marks(body):
        message = (
            f"The message holds more than {MAX_MARKS:,} strings, commas and brackets. Send less at once."
        )
        raise Refusal(Reason.INVALID_PARAMS, message)
    try:
        message = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise _explain(body, error) from None
    if _has_huge_float(message) and _has_huge_integer(body):
        raise Refusal(
            Reason.INVALID_PARAMS,
            "An integer does not fit in 64 bits, and would lose digits. Send it as a string or a float.",
        )
    return message


def find_id(body: bytearray) -> int | str | None:
    """The id of a message that `decode` refused, so that its sender is not left waiting."""
    depth = 0
    for token in itertools.islice(_STRING_OR_BRACKETS.finditer(body), _MAX_TOKENS_BEFORE_ID):
        depth += len(token[1] or b"") - len(token[2] or b"")
        if depth == 1 and token[0] == b'"id"' and (value := _ID_VALUE.match(body, token.end())):
            try:
                request_id: int | str = orjson.loads(value[1])
            except orjson.JSONDecodeError:
                return None
            return request_id
    return None


def _has_too_many_marks(body: bytearray) -> bool:
    """Counting bytes is quick, and rules out all but a few messages."""
    if len(body) <= MAX_MARKS or sum(map(body.count, b'",[{')) <= MAX_MARKS:
        return False
    return any(itertools.islice(_MARK.finditer(body), MAX_MARKS, None))


def _has_huge_float(message: Any) -> bool:
    """Walks values, not bytes, so that long text costs nothing. Also refuses deep nesting."""
    found = False
    level = [[message]]
    for _ in range(MAX_DEPTH + 1):
        deeper: list[Any] = []
        for values in level:
            for value in values:
                kind = type(value)
                if kind is dict:
                    deeper.append(value.values())
                elif kind is list:
                    deeper.append(value)
                elif kind is float and abs(value) >= 2.0**63:
                    found = True
        if not deeper:
            return found
        level = deeper
    raise _too_deep()


def _has_huge_integer(body: bytearray) -> bool:
    """orjson turns such an integer into a float, which only the text can tell from a real one."""
    numbers = (token[1] for token in _STRING_OR_NUMBER.finditer(body) if token[1] and not token[2])
    return any(int(digits[:30]) not in _INTEGERS for digits in numbers)


def _explain(body: bytearray, error: orjson.JSONDecodeError) -> Refusal:
    try:
        body.decode()
    except UnicodeDecodeError as failure:
        return Refusal(Reason.PARSE_ERROR, f"The message is not valid UTF-8, at byte {failure.start}.")
    if "surrogate" in error.msg:
        return Refusal(
            Reason.INVALID_PARAMS,
            f"A string holds a lone surrogate, at character {error.pos}. It was probably cut in the middle "
            "of an emoji: send whole characters.",
        )
    if "memory" in error.msg:
        return Refusal(Reason.INVALID_PARAMS, "The daemon has no memory for so much. Send less at once.")
    if "depth" in error.msg or "recursion" in error.msg:
        return _too_deep()
    return Refusal(
        Reason.PARSE_ERROR, f"The message is not valid JSON: {error.msg}, at character {error.pos}."
    )


def _too_deep() -> Refusal:
    return Refusal(Reason.INVALID_PARAMS, f"The message is nested more than {MAX_DEPTH} levels deep.")
