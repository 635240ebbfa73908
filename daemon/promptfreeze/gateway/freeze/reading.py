"""Reads an agent's request far enough to freeze it. What the previous one held is not hashed again."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import orjson
from attrs import evolve, frozen
from cachetools import LRUCache

from promptfreeze.core.freezing.record import FrozenTool, Preamble
from promptfreeze.core.freezing.turns import AgentTurn, HashedMessage
from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.observed.matching import short_hash
from promptfreeze.observe.blocks import tool_print
from promptfreeze.observe.fingerprint import plain_message, read_prompt
from promptfreeze.observe.identity import INSTRUCTION_WITHIN, read_purpose, read_speaker
from promptfreeze.providers.api import Api
from promptfreeze.providers.apis import is_compaction
from promptfreeze.providers.raw_edits import has_thinking, unmarked
from promptfreeze.providers.raw_request import Located, RawRequest, field_of, is_answer, is_billing_line
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import Speaker

from .parsing import Parser

_SIGNATURES = ("content-md5", "content-digest", "repr-digest", "digest", "signature", "x-amz-content-sha256")
_SIGNED = re.compile(r"aws4-|hmac|signature\b", re.IGNORECASE)
_SERVER_HISTORIES = ("conversation", "thread", "previous_response_id")
_USER_FIELDS = ("user", "safety_identifier")
_MOVING_MESSAGES = 4
_REMEMBERED_TOKENS = 8_000_000


class Untouchable(Exception):
    def __init__(self, why: Literal["signed", "continues", "unreadable"]) -> None:
        self.why = why


@frozen(eq=False)
class AgentRequest:
    api: Api
    raw: bytes
    body: JsonObject
    parts: RawRequest
    speaker: Speaker
    turn: AgentTurn
    beginning: str
    """The hash of its first words, in this workspace and API."""
    is_errand: bool
    """A title, a summary or another request that is not a turn."""


class RequestReader:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._parser = Parser()
        self._previous: LRUCache[tuple[str, str | None], tuple[list[Any], AgentTurn]] = LRUCache(
            _REMEMBERED_TOKENS, lambda each: min(_REMEMBERED_TOKENS, 50_000 + each[1].tokens())
        )

    def read(self, api: Api, url: str, headers: Mapping[str, str], raw: bytes) -> AgentRequest:
        """The names of `headers` are in lower case."""
        query = url.partition("?")[2]
        scheme = headers.get("authorization", "").partition(" ")[0]
        if any(name in headers for name in _SIGNATURES) or _SIGNED.search(f"{scheme} {query}"):
            raise Untouchable("signed")
        if headers.get("content-encoding", "identity") != "identity":
            raise Untouchable("unreadable")
        speaker = read_speaker(headers)
        body = self._parser.parse(speaker.conversation, raw, api.history_field)
        if any(body.get(name) for name in _SERVER_HISTORIES):
            raise Untouchable("continues")
        parts = api.read_request(body, headers)
        if speaker.subscription and any("cch=" in text_of(each) for each in billing_lines(api, body)):
            raise Untouchable("signed")
        if not (parts.model and parts.messages and isinstance(body.get(api.history_field), list)):
            raise Untouchable("unreadable")
        # One program may serve many people, who begin alike.
        users = [*map(body.get, _USER_FIELDS), field_of(body.get("metadata"), "user_id")]
        first = _message(parts.messages[0].value).first_block
        scope = [self._workspace, api.name, None if speaker.conversation else users, first]
        beginning = short_hash(orjson.dumps(scope))
        turn = self._turn(api, body, parts, speaker, beginning)
        # Only these tell what a request is for.
        system = [Located((), text_of(block.value)[:INSTRUCTION_WITHIN]) for block in parts.system]
        ending = read_prompt(
            evolve(parts, tools=parts.tools[:1], system=system, messages=parts.messages[-3:])
        )
        is_errand = is_compaction(url) or read_purpose(headers, speaker, ending) is not None
        return AgentRequest(api, raw, body, parts, speaker, turn, beginning, is_errand)

    def remember(self, request: AgentRequest) -> None:
        """Once it has been sent, so that the next is read sooner."""
        settled = request.parts.messages[:-_MOVING_MESSAGES]
        self._parser.remember(request.speaker.conversation, [message.value for message in settled])

    def _turn(
        self, api: Api, body: JsonObject, parts: RawRequest, speaker: Speaker, beginning: str
    ) -> AgentTurn:
        key = beginning, speaker.conversation
        before, known = self._previous.get(key, ([], None))
        items = body[api.history_field][-len(parts.messages) :]
        # The last few often differ, by a marker or a note.
        kept = max(0, len(before) - _MOVING_MESSAGES)
        messages = list(known.messages[:kept]) if known and before[:kept] == items[:kept] else []
        for at in range(len(messages), len(items)):
            is_same = at < len(before) and before[at] == items[at]
            messages.append(known.messages[at] if known and is_same else _message(items[at]))
        definitions = [orjson.dumps(unmarked(tool.value)).decode() for tool in parts.tools]
        if known and definitions == [tool.definition for tool in known.opening.tools]:
            tools = known.opening.tools
        else:
            tools = _tools(parts.tools, definitions)
        texts = [text_of(block.value) for block in parts.system]
        opening = Preamble(
            system="\n".join(texts),
            block_sizes=tuple(map(len, texts)),
            system_json=orjson.dumps(_system_of(api, body, parts)).decode(),
            tools=tools,
        )
        turn = AgentTurn(
            opening, messages, is_subagent=speaker.parent is not None, has_id=speaker.conversation is not None
        )
        self._previous[key] = items, turn
        return turn


def billing_lines(api: Api, body: JsonObject) -> list[Any]:
    field = body.get(api.system_field)
    return [*filter(is_billing_line, field)] if isinstance(field, list) else []


def head_of(api: Api, body: JsonObject, parts: RawRequest) -> list[Any]:
    """The items before the history: system messages, and Codex's tools."""
    items: list[Any] = body[api.history_field]
    return items[: len(items) - len(parts.messages)]


def text_of(block: object) -> str:
    text = block if isinstance(block, str) else field_of(block, "text")
    return text if isinstance(text, str) else orjson.dumps(unmarked(block)).decode()


def _system_of(api: Api, body: JsonObject, parts: RawRequest) -> list[Any]:
    field = body.get(api.system_field)
    if isinstance(field, list):
        field = [unmarked(block) for block in field if not is_billing_line(block)]
    head = [item for item in head_of(api, body, parts) if "tools" not in item]
    return [field, [item | {"content": unmarked(item.get("content"))} for item in head]]


def _tools(tools: list[Located], definitions: list[str]) -> tuple[FrozenTool, ...]:
    found: dict[str, FrozenTool] = {}
    for tool, definition in zip(tools, definitions, strict=True):
        printed = tool_print(unmarked(tool.value))
        name = printed.name
        while name in found:
            name += "+"
        found[name] = FrozenTool(name=name, hash=printed.sorted_hash, definition=definition)
    return tuple(found.values())


def _message(item: object) -> HashedMessage:
    plain, overcount = plain_message(item)
    encoded, content = orjson.dumps(plain), field_of(plain, "content")
    digest, tokens = short_hash(encoded), max(0, estimate_tokens(encoded) - overcount)
    first = short_hash(orjson.dumps(content[0])) if content else digest
    return HashedMessage(digest, first, tokens, is_answer(item), has_thinking(item))
