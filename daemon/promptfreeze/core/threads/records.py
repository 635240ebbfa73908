"""Threads and their messages.

Each message points at the one before it, and a thread points at its last. So a fork, an edit and a rewind
only move a pointer, and what a fork inherited can never change.
"""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from promptfreeze.core.cache.sent_request import RequestShape
from promptfreeze.core.prompt.snapshot import Snapshot
from promptfreeze.core.request import LateUpdate, RequestSpec
from promptfreeze_protocol.models.parts import Anchor, Content, Part, QuotePart, TextPart, ToolCallPart
from promptfreeze_protocol.models.requests import PrefixBreak
from promptfreeze_protocol.models.threads import Message
from promptfreeze_protocol.models.usage import Purpose

Recovery = Literal["history_repair", "reasoning_dropped"]


@frozen
class SentPrefix:
    """A request that reached the model, for the next one to be checked against."""

    attempt_id: str
    thread_id: str
    head_id: str
    length: int
    """How many messages the model saw."""
    prefix_hash: str
    kernel_hash: str
    params_hash: str
    endpoint: str
    epoch: int
    native_tools: bool = True
    overridden: bool = False
    response_id: str | None = None


@frozen
class Note:
    """Why a `context` message is there. A repair and a drop of reasoning apply to all before them."""

    kind: Literal["runtime", "amendment", "rule", Recovery]
    key: str = ""
    version: str = ""


@frozen(eq=False)
class Entry:
    message: Message
    task_id: str
    thread_id: str
    parent_id: str | None
    total_tokens: int
    """An estimate for the history that the model sees, up to and with this message."""
    note: Note | None = None
    keep_from_id: str | None = None
    """Of a summary: the first earlier message that stays visible."""
    sent: SentPrefix | None = None
    """Of an assistant message: the request that produced it."""
    late: LateUpdate | None = None
    """Of an amendment: what the model gets in place of its text."""

    @property
    def id(self) -> str:
        return self.message.id


@frozen(eq=False)
class OpenRequest:
    """Enough to make the same bytes again. The body itself is never stored."""

    id: str
    message_id: str
    head_id: str
    purpose: Purpose
    snapshot: Snapshot
    spec: RequestSpec
    shape: RequestShape
    sent: SentPrefix
    started_at: float
    compact_at_tokens: int | None = None
    tries: int = 0
    acknowledged_at: float | None = None
    compaction_prompt: str | None = None

    @property
    def acknowledged(self) -> bool:
        return self.acknowledged_at is not None


@frozen(eq=False)
class ThreadRecord:
    id: str
    task_id: str
    created_at: float
    title: str | None = None
    parent_thread_id: str | None = None
    fork_message_id: str | None = None
    fork_anchor: Anchor | None = None
    head_id: str | None = None
    message_count: int = 0
    last_sent: SentPrefix | None = None
    breaks: tuple[PrefixBreak, ...] = ()
    """What was done to the history since `last_sent`."""
    recoveries: tuple[str, ...] = ()
    """The one-time recoveries that the current turn has used."""
    request: OpenRequest | None = None


@frozen
class DraftRecord:
    text: str = ""
    quotes: tuple[QuotePart, ...] = ()
    origin_comment: str | None = None


def pending_calls(newest_first: Iterable[Entry]) -> list[ToolCallPart]:
    """The calls of the latest answer that have no result yet."""
    answered: set[str] = set()
    for entry in newest_first:
        message = entry.message
        if message.role == "tool":
            answered.update(part.call_id for part in message.parts if part.type == "toolResult")
        elif message.role == "assistant" and message.status == "completed":
            return [call for call in message.tool_calls if call.call_id not in answered]
        elif message.role != "context":
            break
    return []


def is_seen(message: Message) -> bool:
    """A failed answer is never replayed, and a stopped one only as its text."""
    if message.status == "completed":
        return bool(parts_of(message.parts))
    return message.status == "stopped" and bool(message.text.strip())


def parts_of(content: Content | list[Part]) -> list[Part]:
    """Blank text is left out, because providers refuse it."""
    parts: list[Part] = [TextPart(text=content)] if isinstance(content, str) else list(content)
    return [part for part in parts if part.type != "text" or part.text.strip()]
