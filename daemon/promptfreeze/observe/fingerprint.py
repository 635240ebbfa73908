"""An agent's request as the model's cache sees it: without markers, item ids and other such noise."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import orjson
from attrs import frozen
from cachetools import LRUCache

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.observed.outlines import OUTLINE_VERSION, outline_lines, read_message
from promptfreeze.providers import raw_request
from promptfreeze.providers.raw_request import BETAS, CACHE_SETTINGS, MARKER_FIELDS, Located, RawRequest
from promptfreeze.providers.settings import shown_settings
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import MarkerPlace, ObservedPrompt, Piece, PromptDetail, ToolPrint

from .blocks import outline_of, tool_prints

_TEXT_TYPES = ("text", "input_text", "output_text")
_HOLDERS_OF_BLOCKS = ("content", "output")
_UNSEEN_IN_ITEMS = ("id", "internal_chat_message_metadata_passthrough")
# By hash. A request repeats nearly all of the one before, so only what is new has to be outlined.
_PIECES: LRUCache[tuple[str, object], Piece] = LRUCache(20_000)
_TOOLS: LRUCache[str, list[ToolPrint]] = LRUCache(32)


@frozen
class Fingerprint:
    outline: ObservedPrompt
    """All that leaves the gateway."""
    contents: list[tuple[str, object]]
    """Each piece's hash and plain form: tools, system prompt, then messages."""


def read_prompt(request: RawRequest) -> Fingerprint:
    plain = _Plainer()
    tools = plain.start("tools", request.tools)
    pieces = [plain.piece(tools, _no_outline)]
    system = plain.start("system", request.system, pieces[0].tokens)
    pieces.append(plain.piece(system, _outline_of_system))
    contents: list[object] = [tools, system]
    for number, message in enumerate(request.messages):
        contents.append(plain.message(message.value, number))
        pieces.append(plain.piece(contents[-1], outline_of))
    if request.marked and request.messages:
        last_block = max(0, len(read_message(pieces[-1].outline).blocks) - 1)
        plain.markers.append(
            MarkerPlace(part="messages", message=len(request.messages) - 1, block=last_block)
        )
    if pieces[0].hash not in _TOOLS:
        _TOOLS[pieces[0].hash] = list(tool_prints(tools))
    outline = ObservedPrompt(
        tools=pieces[0],
        system=pieces[1],
        messages=pieces[2:],
        tool_count=len(request.tools),
        params_hash=_settings_hash(request.settings),
        marked=bool(plain.markers) or request.marked,
        long_ttl=plain.long_ttl or request.long_ttl,
        has_images=plain.has_images,
        continues=None if request.continues is None else short_hash(request.continues),
        detail=PromptDetail(
            version=OUTLINE_VERSION,
            tools=_TOOLS[pieces[0].hash],
            settings=shown_settings(request.settings),
            markers=plain.markers,
            billing_line=short_hash(orjson.dumps(request.billing_line)) if request.billing_line else None,
            explicit_only=request.explicit_only,
        ),
    )
    return Fingerprint(
        outline, [(piece.hash, content) for piece, content in zip(pieces, contents, strict=True)]
    )


def plain_message(item: object) -> tuple[object, int]:
    """With the tokens that its attachments' bytes suggest, and that they do not cost."""
    plain = _Plainer()
    return plain.message(item, 0), plain.overcount


def _no_outline(tools: object) -> None:
    """Each tool has a print of its own."""


def _outline_of_system(blocks: object) -> str:
    return outline_lines("\n".join(strings(blocks)))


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
        self.markers: list[MarkerPlace] = []
        self.long_ttl = False
        self.has_images = False
        self._marked = False
        """A marker was met that is not in `markers` yet."""
        self.overcount = 0
        """Tokens that the bytes of the current piece's attachments suggest, and that they do not cost."""

    def piece(self, content: object, outline: Callable[[object], str | None]) -> Piece:
        """Of what was made plain since the last piece."""
        encoded = orjson.dumps(content)
        overcount, self.overcount = self.overcount, 0
        key = (short_hash(encoded), outline)
        if (piece := _PIECES.get(key)) is None:
            tokens = max(estimate_tokens(encoded) - overcount, 0)
            piece = _PIECES[key] = Piece(hash=key[0], tokens=tokens, outline=outline(content))
        return piece

    def start(self, part: Literal["tools", "system"], blocks: list[Located], before: int = 0) -> list[object]:
        plain = []
        for block in blocks:
            plain.append(self.block(block.value))
            if self._marked:
                self._place(MarkerPlace(part=part, tokens=before + estimate_tokens(orjson.dumps(plain))))
        return plain

    def message(self, item: object, number: int) -> object:
        if not isinstance(item, dict):
            return item
        if item.get("type") != "item_reference":
            item = {name: value for name, value in item.items() if name not in _UNSEEN_IN_ITEMS}
        plain = self.block(item)
        if self._marked:
            content = _items(item.get("content"))
            marked = [index for index, block in enumerate(content) if _has_marker(block)]
            for index in marked or [max(0, len(content) - 1)]:
                self._place(MarkerPlace(part="messages", message=number, block=index))
        return plain

    def _place(self, marker: MarkerPlace) -> None:
        self.markers.append(marker)
        self._marked = False

    def blocks(self, content: object) -> list[object]:
        return [self.block(block) for block in _items(content)]

    def block(self, block: object) -> object:
        if not isinstance(block, dict):
            return block
        if marker := raw_request.marker_of(block):
            self._marked = True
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
            self.overcount += estimate_tokens(orjson.dumps(plain)) - tokens
        return plain


def _items(value: object) -> list[Any]:
    """A string stands for one block of text."""
    return value if isinstance(value, list) else [value] if value else []


def _has_marker(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    return bool(raw_request.marker_of(block)) or any(map(_has_marker, _items(block.get("content"))))
