"""An agent's request as the model's cache sees it: without markers, item ids and other such noise."""

from collections.abc import Iterator
from typing import Any

import orjson
from attrs import frozen

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.providers import raw_request
from promptfreeze.providers.raw_request import BETAS, CACHE_SETTINGS, MARKER_FIELDS, RawRequest
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import ObservedPrompt, Piece

_TEXT_TYPES = ("text", "input_text", "output_text")
_HOLDERS_OF_BLOCKS = ("content", "output")
_UNSEEN_IN_ITEMS = ("id", "internal_chat_message_metadata_passthrough")


@frozen
class Prompt:
    outline: ObservedPrompt
    """All that leaves the gateway."""
    contents: list[tuple[str, object]]
    """Each piece's hash and plain form: tools, system prompt, then messages."""


def read_prompt(request: RawRequest) -> Prompt:
    plain = _Plainer()
    contents: list[object] = [[plain.block(tool.value) for tool in request.tools]]
    pieces = [plain.piece(contents[-1])]
    contents.append([plain.block(block.value) for block in request.system])
    pieces.append(plain.piece(contents[-1]))
    for message in request.messages:
        contents.append(plain.message(message.value))
        pieces.append(plain.piece(contents[-1]))
    outline = ObservedPrompt(
        tools=pieces[0],
        system=pieces[1],
        messages=pieces[2:],
        tool_count=len(request.tools),
        params_hash=_settings_hash(request.settings),
        marked=plain.marked or request.marked,
        long_ttl=plain.long_ttl or request.long_ttl,
        has_images=plain.has_images,
        continues=None if request.continues is None else short_hash(request.continues),
    )
    return Prompt(outline, [(piece.hash, content) for piece, content in zip(pieces, contents, strict=True)])


def _settings_hash(settings: JsonObject) -> str:
    """Stored conversations hold these hashes, so the same request must always give the same one."""
    values = [*map(settings.get, CACHE_SETTINGS), settings.get(BETAS, [""])]
    if others := raw_request.without(settings, *CACHE_SETTINGS, BETAS):
        values.append(others)
    return short_hash(orjson.dumps(values, option=orjson.OPT_SORT_KEYS))


def strings(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list | dict):
        for value in content.values() if isinstance(content, dict) else content:
            yield from strings(value)


class _Plainer:
    """Takes the markers out, and remembers them. Schemas and tool arguments stay as they are."""

    def __init__(self) -> None:
        self.marked = False
        self.long_ttl = False
        self.has_images = False
        self._overcount = 0
        """Tokens that the bytes of the current piece's attachments suggest, and that they do not cost."""

    def piece(self, content: object) -> Piece:
        """Of what was made plain since the last piece."""
        encoded = orjson.dumps(content)
        overcount, self._overcount = self._overcount, 0
        return Piece(hash=short_hash(encoded), tokens=max(estimate_tokens(encoded) - overcount, 0))

    def message(self, item: object) -> object:
        if not isinstance(item, dict):
            return item
        if item.get("type") != "item_reference":
            item = {name: value for name, value in item.items() if name not in _UNSEEN_IN_ITEMS}
        return self.block(item)

    def blocks(self, content: object) -> list[object]:
        return [self.block(block) for block in _items(content)]

    def block(self, block: object) -> object:
        if not isinstance(block, dict):
            return block
        if marker := raw_request.marker_of(block):
            self.marked = True
            self.long_ttl |= raw_request.has_long_ttl(marker)
        if block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str):
            return block["text"]
        plain = {
            name: self.blocks(value) if name in _HOLDERS_OF_BLOCKS else value
            for name, value in sorted(block.items())
            if name not in MARKER_FIELDS and value is not None and (name, value) != ("type", "message")
        }
        if (tokens := raw_request.attachment_tokens(block)) is not None:
            self.has_images |= raw_request.is_image(block)
            self._overcount += estimate_tokens(orjson.dumps(plain)) - tokens
        return plain


def _items(value: object) -> list[Any]:
    """A string stands for one block of text."""
    return value if isinstance(value, list) else [value] if value else []
