"""A conversation's frozen prompt, as it is stored. It holds system text and tools, and never a message."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import orjson

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.prompt.line_diff import LineDiff
from promptfreeze_protocol.models.base import Model

LineEdit = tuple[int, int, tuple[str, ...]]
"""The lines from the first number up to the second give way to these."""


class FrozenTool(Model):
    name: str
    hash: str
    """With the keys of its objects in order."""
    definition: str
    """As JSON, without a marker."""


class Preamble(Model):
    """All of a request that comes before its history."""

    system: str
    """The text of its blocks."""
    block_sizes: tuple[int, ...]
    system_json: str
    """The value of the API's system field, and the system messages that open the history."""
    tools: tuple[FrozenTool, ...]

    def has_system_of(self, other: "Preamble") -> bool:
        """The same text in other blocks is another prompt to the cache."""
        return (self.system, self.block_sizes) == (other.system, other.block_sizes)

    def is_like(self, other: "Preamble") -> bool:
        return self.has_system_of(other) and self.tools == other.tools

    @property
    def tool_tokens(self) -> int:
        return sum(estimate_tokens(tool.definition) for tool in self.tools)

    @property
    def tool_hashes(self) -> dict[str, str]:
        return {tool.name: tool.hash for tool in self.tools}


class Addition(Model):
    """What was appended in one request. It is replayed in that place from then on."""

    after: int
    """The number of the agent's messages before it."""
    text: str = ""
    tools: tuple[FrozenTool, ...] = ()
    edits: tuple[LineEdit, ...] = ()
    """From the frozen system prompt to the one that the agent sent then."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text) + sum(estimate_tokens(tool.definition) for tool in self.tools)


class OwnEntry(NamedTuple):
    """A cache entry that the agent's requests would have left, had they gone out unchanged."""

    pieces: int
    """How many pieces a request must repeat, to read it."""
    tokens: int
    position: int
    prefix: str = ""
    """The hash of those pieces."""
    aside_seconds: float | None = None
    """For how long the agent has sent another prefix. It may come back to this one."""


class FrozenPrompt(Model):
    version: Literal[1] = 1
    id: str
    endpoint: str
    frozen_at: float
    used_at: float
    opening: Preamble
    additions: tuple[Addition, ...] = ()
    messages: tuple[str, ...] = ()
    """The hashes of the last turn's, as the agent sent them."""
    answered: int = 0
    """How many of them lead up to the model's last answer, which is included."""
    question: str = ""
    """The hash of the first block after that answer."""
    cache_keys: tuple[str, str] | None = None
    """The agent's own, and the one that is sent. In a fork, that is its parent's."""
    beta: str | None = None
    """One that is sent in every request, since adding it later would cost a miss."""
    long_ttl: bool = False
    has_differed: bool = False
    """The model has seen another start than the agent sent."""
    unreasoned: int = 0
    """The reasoning in this many messages is bound to a start that is no longer sent."""
    carried_tokens: int = 0
    """The additions' size, summed over the requests that held them."""
    unread_turns: int = 0
    """How many turns in a row could not have read what the one before them wrote."""
    stopped: str | None = None
    """Why its requests go out unchanged."""
    own_start: tuple[str, ...] = ()
    """The hashes of the agent's last tools and system blocks."""
    own_entries: tuple[OwnEntry, ...] = ()

    def told_system(self) -> str:
        """What the frozen text and the additions amount to."""
        edits = self.additions[-1].edits if self.additions else ()
        if not edits:
            return self.opening.system
        lines = self.opening.system.split("\n")
        for start, end, new in reversed(edits):
            lines[start:end] = new
        return "\n".join(lines)

    def told_tools(self) -> dict[str, FrozenTool]:
        added = [tool for addition in self.additions for tool in addition.tools]
        return {tool.name: tool for tool in (*self.opening.tools, *added)}

    def has_told(self, opening: Preamble) -> bool:
        tools = {name: tool.hash for name, tool in self.told_tools().items()}
        return tools == opening.tool_hashes and self.told_system() == opening.system

    @property
    def appended_tokens(self) -> int:
        return sum(addition.tokens for addition in self.additions)


def line_edits(old: str, new: str) -> tuple[LineEdit, ...]:
    before, after = old.split("\n"), new.split("\n")
    opcodes = LineDiff(before, after).get_opcodes()
    return tuple((i, j, tuple(after[start:end])) for tag, i, j, start, end in opcodes if tag != "equal")


def document(system: str, tools: Sequence[FrozenTool], amendments: Sequence[str] = ()) -> str:
    """As a person reads it."""
    blocks = [f"# Tool: {tool.name}\n```json\n{_indented(tool.definition)}\n```" for tool in tools]
    return "\n\n".join([system, *amendments, *blocks]) + "\n"


def _indented(definition: str) -> str:
    return orjson.dumps(orjson.loads(definition), option=orjson.OPT_INDENT_2).decode()
