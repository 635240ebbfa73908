"""Parses a request, but for the history that the one before it held in the very same bytes."""

from secrets import token_hex
from typing import Any

import orjson
from cachetools import LRUCache

from promptfreeze.providers.raw_edits import read_exactly

_REMEMBERED_BYTES = 32 * 2**20
_OPENING_BYTES = 256


class Parser:
    def __init__(self) -> None:
        self._gap = token_hex(16)
        self._known: LRUCache[str | None, tuple[bytes, list[Any]]] = LRUCache(
            _REMEMBERED_BYTES, lambda each: min(_REMEMBERED_BYTES, len(each[0]))
        )

    def remember(self, conversation: str | None, messages: list[Any]) -> None:
        """Most agents write JSON as orjson does. For the others, nothing is found."""
        if messages:
            self._known[conversation] = orjson.dumps(messages)[1:-1], messages

    def parse(self, conversation: str | None, raw: bytes, history_field: str) -> Any:
        known, messages = self._known.get(conversation, (b"", []))
        start = raw.find(known[:_OPENING_BYTES]) if known else -1
        if start >= 0 and raw.startswith(known, start):
            body = read_exactly(raw[:start] + orjson.dumps(self._gap) + raw[start + len(known) :])
            history = body.get(history_field)
            if isinstance(history, list) and self._gap in history:
                at = history.index(self._gap)
                history[at : at + 1] = messages
                return body
        return read_exactly(raw)
