"""The log entry of one request."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .billing import Bill
from .prompt import Block, Json, Prompt
from .script import Reply, Signal


class Event(NamedTuple):
    """One server-sent event."""

    data: Json | str
    is_content: bool = False


def pieces(text: str) -> list[str]:
    """Splits text into deltas, so that a client has something to join."""
    size = max(8, len(text) // 16)
    return [text[start : start + size] for start in range(0, len(text), size)]


@dataclass(repr=False, eq=False)
class Record:
    api: str
    raw: bytes = b""  # as on the wire, even when compressed
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    method: str = "POST"
    path: str = ""  # with the query string
    body: Json = field(default_factory=dict)
    number: int = 0
    time: float = 0.0
    model: str = ""
    status: int = 200  # 0 when the connection was cut before any response
    rejection: str | None = None  # the rule that it broke; scripted faults leave this empty
    prompt: Prompt | None = None
    reply: Reply | None = None
    usage: Bill = field(default_factory=Bill)  # the truth, whatever the response reported
    response: Json | bytes = b""  # the unstreamed form
    response_headers: dict[str, str] = field(default_factory=dict)
    disconnected: Signal = field(default_factory=Signal)  # the client left before the response ended

    @property
    def key(self) -> str | None:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer").strip()
        return self.headers.get("x-api-key") or bearer or None

    @property
    def blocks(self) -> list[Block]:
        """The prompt in the model's order, free of markers."""
        assert self.prompt, f"no prompt was kept for {self}"
        return self.prompt.blocks

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)

    def extends(self, earlier: "Record") -> bool:
        return self.blocks[: len(earlier.blocks)] == earlier.blocks

    def __repr__(self) -> str:
        return f"<{self.path or self.api} {self.model} {self.status}: {self.rejection or self.usage}>"
