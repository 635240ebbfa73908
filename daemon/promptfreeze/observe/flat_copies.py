"""Finds a conversation's history in a request that repeats it as plain text, as some compactions do."""

import heapq
import re
from typing import NamedTuple

from attrs import evolve
from cachetools import LRUCache

from .fingerprint import Fingerprint, strings

_SAMPLED_MESSAGES = 8
_HISTORIES_KEPT = 16
# An instruction, the copy, and perhaps a word from the assistant.
_MOST_MESSAGES = 3
_LEAST_TOKENS = 1_024
# Without the characters that a copy might escape, and from the start, which a shortened copy keeps.
_SAMPLE = re.compile(r"[^\n\r\t\"'\\<>&]{24,48}")
_SEARCHED_CHARACTERS = 2_000


class _Sample(NamedTuple):
    message: str
    tokens: int
    text: str


class FlatCopyFinder:
    """It holds a few words of each recent conversation, in memory only."""

    def __init__(self) -> None:
        self._histories: LRUCache[str, list[_Sample]] = LRUCache(_HISTORIES_KEPT)

    def noted(self, prompt: Fingerprint) -> Fingerprint:
        """With the history that it copies, if any, in its detail."""
        messages, found = prompt.outline.messages, None
        size = sum(each.tokens for each in [prompt.outline.system, *messages][_first_searched(prompt) - 1 :])
        if len(messages) <= _MOST_MESSAGES and size >= _LEAST_TOKENS:
            found = self._copied(prompt)
        if len(messages) > 1 and not found:
            self._histories[messages[0].hash] = _samples(prompt)
        if not (found and prompt.outline.detail):
            return prompt
        detail = prompt.outline.detail.model_copy(update={"flattens": found})
        return evolve(prompt, outline=prompt.outline.model_copy(update={"detail": detail}))

    def _copied(self, prompt: Fingerprint) -> str | None:
        """The hash of that history's largest message."""
        own = {message.hash for message in prompt.outline.messages}
        others = [each for each in self._histories.values() if each and each[0].message not in own]
        searched = prompt.contents[_first_searched(prompt) :]
        texts = [text for _, content in searched for text in strings(content)] if others else []
        best, most = None, 0
        for samples in others:
            copied = sum(sample.tokens for sample in samples if any(sample.text in text for text in texts))
            if copied > most and 2 * copied > sum(sample.tokens for sample in samples):
                best, most = samples[0].message, copied
        return best


def _first_searched(prompt: Fingerprint) -> int:
    """A request that has no tools may hold the copy in its system prompt."""
    return 2 if prompt.outline.tool_count else 1


def _samples(prompt: Fingerprint) -> list[_Sample]:
    """Largest first."""
    pairs = zip(prompt.outline.messages, prompt.contents[2:], strict=True)
    samples = []
    for piece, (_, content) in heapq.nlargest(_SAMPLED_MESSAGES, pairs, key=lambda pair: pair[0].tokens):
        if match := _SAMPLE.search(max(strings(content), key=len, default=""), 0, _SEARCHED_CHARACTERS):
            samples.append(_Sample(piece.hash, piece.tokens, match[0]))
    return samples
