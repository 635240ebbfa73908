"""A kernel and a history, encoded and hashed one message at a time."""

import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from attrs import frozen

from promptfreeze.core.hashing import digest, digest_json, estimate_tokens
from promptfreeze.core.prompt import tool_profile
from promptfreeze.core.request import CONTRACT_VERSION, Kernel, LateUpdate, ModelMessage
from promptfreeze.core.routes import Route
from promptfreeze.providers.encoding import Block, Encoder, Role, block
from promptfreeze_protocol.models.parts import Part, TextPart

from .attachments import carried
from .content import assistant_parts, derived_call_id, estimated_tokens, unsupported, user_parts
from .late import late_changes
from .tools import TEXT_CALLS, call_text

_NOT_PORTABLE = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64
_TOKENS_PER_MESSAGE = 4
_NOTHING_SAID = TextPart(text="(no text)")


class Slot(NamedTuple):
    """A place for a marker."""

    piece: int
    from_end: int
    """Bytes before the end of that piece."""
    position: int
    """Blocks up to here, for the look-back."""


@frozen
class Step:
    """The state after some number of messages."""

    role: Role | None
    """Of the last message that was not empty."""
    size: int
    positions: int
    slot: Slot | None
    """The last one so far."""
    warm: int | None = None
    """The length of the longest prefix that a model is known to have answered."""
    calls: tuple[tuple[str, str], ...] = ()
    """This message's call ids: as stored, and as sent."""
    text_calls: frozenset[str] = frozenset()
    """The sent ids of those that went to a free-text tool."""


def tools_json(kernel: Kernel) -> bytes:
    return tool_profile.tools_json(kernel.tools, kernel.server_tools)


class EncodedHistory:
    """In each list, index n is about the first n messages, or the nth alone. Index 0 is the kernel.

    A message's bytes depend only on what comes before it, which is what makes requests append-only.
    """

    def __init__(self, encoder: Encoder, kernel: Kernel, route: Route, epoch: int) -> None:
        self._encoder, self._kernel, self._route, self._epoch = encoder, kernel, route, epoch
        self._shown: list[ModelMessage] = []
        self._call_ids: set[str] = set()
        self._tool_names = {tool.name for tool in kernel.tools}
        self._text_tools = {tool.name for tool in kernel.tools if tool.format}
        tools = tools_json(kernel)
        self.tools_hash, self.system_hash = digest(tools), digest(kernel.system)
        opening = encoder.opening(kernel, route)
        piece, from_end, _ = _join(opening.blocks, b"")
        self.pieces = [piece]
        self.digests = [bytes.fromhex(digest(self.tools_hash + self.system_hash))]
        self.hashes = [digest_json([CONTRACT_VERSION, route.api, route.model, self.digests[0].hex()])]
        self.tokens = [estimate_tokens(kernel.system) + estimate_tokens(tools.strip(b"[]"))]
        self.steps = [Step(opening.role, len(piece), 0, Slot(0, from_end, 0) if from_end else None)]

    def serves(self, kernel: Kernel, route: Route, epoch: int) -> bool:
        mine = self._route
        return (
            kernel is self._kernel
            and epoch == self._epoch
            and (route.api, route.model, route.facts) == (mine.api, mine.model, mine.facts)
        )

    def follow(
        self, history: Sequence[ModelMessage], should_pause: Callable[[], bool] = lambda: False
    ) -> bool:
        """False if it paused before the end."""
        wanted = list(history)
        shared = min(len(wanted), len(self._shown))
        # Messages compare by identity.
        if wanted[:shared] != self._shown[:shared]:
            shared = next(n for n in range(shared) if wanted[n] is not self._shown[n])
        for step in self.steps[shared + 1 :]:
            self._call_ids.difference_update(sent for _, sent in step.calls)
        del self._shown[shared:]
        for column in (self.pieces, self.digests, self.hashes, self.tokens, self.steps):
            del column[shared + 1 :]
        for message in wanted[shared:]:
            self._add(message)
            if should_pause():
                return False
        return True

    def _add(self, message: ModelMessage) -> None:
        last, number, facts = self.steps[-1], len(self.steps), self._route.facts
        answered_this = message.role == "assistant" and message.answers == self.hashes[-1]
        parts, calls = self._visible(message, answered_this)
        text_calls = self._text_calls(parts) if calls else frozenset()
        answered_calls = last.text_calls if message.role == "tool" else text_calls
        blocks = (
            self._late_blocks(message.late)
            if message.late
            else self._encoder.blocks(message.role, parts, facts, answered_calls)
        )
        role, lead_in = last.role, b""
        fillers = _turns_between(role, message.role) if blocks else ()
        for filler in fillers:
            said = self._encoder.blocks(filler, [_NOTHING_SAID], facts, ())[0].json
            role, lead_in = filler, lead_in + self._encoder.joint(role, filler) + said
        content, from_end, slot_position = _join(blocks, b",")
        piece = lead_in + self._encoder.joint(role, message.role) + content if blocks else b""
        own_digest = sha256(message.role.encode() + content).digest() if blocks else b""
        tokens = _TOKENS_PER_MESSAGE + sum(map(estimated_tokens, parts)) if blocks else 0
        tokens += estimate_tokens(content) if message.late else 0
        positions = last.positions + len(fillers)
        step = Step(
            role=message.role if blocks else role,
            size=last.size + len(piece),
            positions=positions + sum(each.positions for each in blocks),
            slot=Slot(number, from_end, positions + slot_position) if from_end else last.slot,
            warm=number - 1 if answered_this else last.warm,
            calls=calls,
            text_calls=text_calls,
        )
        # Nothing is changed until here, so a refused message leaves the rest usable.
        self._shown.append(message)
        self._call_ids.update(sent for _, sent in calls)
        self.pieces.append(piece)
        self.digests.append(own_digest)
        self.hashes.append(digest(self.hashes[-1].encode() + own_digest) if blocks else self.hashes[-1])
        self.tokens.append(self.tokens[-1] + tokens)
        self.steps.append(step)

    def _visible(
        self, message: ModelMessage, answered_this: bool
    ) -> tuple[Sequence[Part], tuple[tuple[str, str], ...]]:
        if message.role == "late":
            return (), ()
        if message.role == "tool":
            return self._paired(carried(message.parts, self._route)), ()
        if message.role == "user":
            needs_a_turn = self.steps[-1].role not in ("user", "tool")
            said = user_parts(carried(message.parts, self._route))
            return said or ([_NOTHING_SAID] if needs_a_turn else []), ()
        route, origin = self._route, message.origin
        own = origin is not None and (origin.api, origin.model) == (route.api, route.model)
        # Leaving reasoning out changes every later hash, so later reasoning that was made in sight of it
        # goes too: none is ever missing from the middle.
        still_bound = answered_this and message.epoch == self._epoch
        parts = assistant_parts(
            message.parts, own=own, keeps_reasoning=still_bound or not route.facts.binds_reasoning
        )
        calls: dict[str, str] = {}
        for index, part in enumerate(parts):
            if part.type == "toolCall":
                sent = self._legal_id(part.call_id, own)
                if sent in calls or sent in self._call_ids:
                    sent = derived_call_id(f"{len(self.steps)} {index} {part.call_id}")
                calls[sent] = part.call_id
                parts[index] = part.model_copy(update={"call_id": sent, "name": self._legal_name(part.name)})
        return parts, tuple((stored, sent) for sent, stored in calls.items())

    def _late_blocks(self, update: LateUpdate) -> list[Block]:
        changes = late_changes(update, self._route)
        if changes is None:
            raise unsupported(
                f"Route {self._route.label} takes no appended tools or effort. Rebuild the prompt."
            )
        return [block(change.item)._replace(positions=max(1, len(update.tools))) for change in changes]

    def _text_calls(self, parts: Sequence[Part]) -> frozenset[str]:
        """A model's own call goes back as it came. Any other takes the form that its tool has now."""
        return frozenset(
            part.call_id
            for part in parts
            if part.type == "toolCall"
            and call_text(part) is not None
            and (part.native.get("type") in TEXT_CALLS if part.native else part.name in self._text_tools)
        )

    def _legal_id(self, call_id: str, own: bool) -> str:
        any_spelling = own and self._encoder.KEEPS_OWN_CALL_IDS
        fits = 0 < len(call_id) <= self._encoder.LONGEST_CALL_ID
        return (
            call_id
            if fits and (any_spelling or not _NOT_PORTABLE.search(call_id))
            else derived_call_id(call_id)
        )

    def _legal_name(self, name: str) -> str:
        """A model can call a tool that does not exist, by a name that no API takes back."""
        return name if name in self._tool_names else _NOT_PORTABLE.sub("_", name)[:_LONGEST_NAME] or "unnamed"

    def _paired(self, parts: Sequence[Part]) -> list[Part]:
        sent_ids: dict[str, list[str]] = {}
        for stored, sent in reversed(self.steps[-1].calls):
            sent_ids.setdefault(stored, []).append(sent)
        results: list[Part] = []
        for part in parts:
            if part.type != "toolResult":
                raise unsupported(f"A tool message cannot hold a {part.type} part.")
            waiting = sent_ids.get(part.call_id)
            call_id = waiting.pop() if waiting else self._legal_id(part.call_id, False)
            results.append(part.model_copy(update={"call_id": call_id}))
        return results


def _turns_between(before: Role | None, after: Role) -> tuple[Role, ...]:
    """Most models need the user to speak first. A late update stands between a user's turn and its answer."""
    if after == "assistant":
        return ("user",) if before in (None, "system") else ()
    answer: tuple[Role, ...] = ("assistant",) if before == "late" else ()
    return (*answer, "user") if after == "late" and before not in ("user", "tool") else answer


def _join(blocks: Sequence[Block], separator: bytes) -> tuple[bytes, int, int]:
    """The bytes, and their last slot: its distance from the end (or 0), and the blocks up to it."""
    content, after = separator.join(block.json for block in blocks), 0
    for count in range(len(blocks), 0, -1):
        json, slot, _ = blocks[count - 1]
        if slot:
            return content, after + slot, sum(block.positions for block in blocks[:count])
        after += len(json) + len(separator)
    return content, 0, 0
