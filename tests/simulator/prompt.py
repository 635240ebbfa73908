"""A request as the model and its cache see it, whatever API it came through."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from .models import Model

Json = dict[str, Any]
APIS = ANTHROPIC, CHAT, RESPONSES = "anthropic-messages", "openai-chat", "openai-responses"
CHARS_PER_TOKEN = 4
MEDIA_TOKENS = 1000


def count_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def text_of(tokens: int, letter: str = "x") -> str:
    """Filler that costs exactly this many tokens."""
    return (letter * (CHARS_PER_TOKEN - 1) + ".") * tokens


def dumps(value: object) -> str:
    return orjson.dumps(value).decode()


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


class Rejection(Exception):
    """The request broke one of the provider's rules."""

    def __init__(self, message: str, status: int = 400, code: str | None = None, param: str | None = None):
        super().__init__(message)
        self.message, self.status, self.code, self.param = message, status, code, param


def require(condition: object, message: str, code: str | None = None, param: str | None = None) -> None:
    if not condition:
        raise Rejection(message, code=code, param=param)


def unknown_key(value: Json, known: Collection[str]) -> str | None:
    return next((key for key in value if key not in known), None)


class Block(NamedTuple):
    """One piece of the prompt, free of markers."""

    section: str  # tools, system or messages
    role: str
    kind: str  # text, tool, call, result, reasoning, media, or the API's own name for another type
    text: str  # the text itself; compact JSON for other kinds
    tokens: int
    opens_message: bool


@dataclass
class Prompt:
    model: Model
    blocks: list[Block] = field(default_factory=list)
    markers: dict[int, str] = field(default_factory=dict)  # block index: TTL
    # Parameters that the cache depends on, by the first section that a change to them loses.
    settings: dict[str, Json] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)  # sent, but discarded by the server
    message_ends: list[int] = field(default_factory=list)  # where implicit caching may read and write
    opening_end: int | None = None  # the end of the leading developer messages
    implicit_ttl: str | None = None
    prewarm: bool = False
    seal: str = ""  # what reasoning made for this prompt is bound to
    transformations: list[Json] = field(default_factory=list)

    def add(
        self, section: str, role: str, kind: str, value: object, opens: bool = False, media: int = 0
    ) -> int:
        text = value if isinstance(value, str) else dumps(value)
        tokens = MEDIA_TOKENS if kind == "media" else count_tokens(text) + media * MEDIA_TOKENS
        self.blocks.append(Block(section, role, kind, text, tokens, opens))
        return len(self.blocks) - 1

    def discard_earlier_reasoning(self) -> None:
        """What older models do when the user speaks again."""
        self.dropped.update(index for index, block in enumerate(self.blocks) if block.kind == "reasoning")

    @property
    def tokens(self) -> int:
        return sum(block.tokens for block in self.blocks) - sum(self.blocks[i].tokens for i in self.dropped)
