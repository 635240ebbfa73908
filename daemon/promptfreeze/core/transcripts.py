"""What an agent's transcript tells, in numbers, names and hashes. The readers send these to the daemon."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.observed import SentFile
from promptfreeze_protocol.models.usage import Diagnosis, Purpose, Usage

# No cache lasts longer, so a session that has been quiet for this long is over.
OVER_AFTER_SECONDS = 12 * 3600
COMPACTED = Cause(kind="compacted")


class LoggedRequest(NamedTuple):
    id: str
    """The same in each reading, and in a fork's copy."""
    started_at: float
    provider: str
    """The agent's name for it."""
    model: str
    usage: Usage | None
    response: str | None = None
    """The hash of the provider's id for the response, as a gateway sees it."""
    purpose: Purpose = "turn"
    outcome: Literal["completed", "stopped", "failed"] = "completed"
    previous: str | None = None
    """The turn that it follows, which for a fork is in another session."""
    settings: dict[str, str] | None = None
    """Those that cost a miss, as far as the transcript has them."""
    hints: tuple[Cause, ...] = ()
    """What changed since the turn before, and would explain a miss."""
    subscription: bool = False
    diagnosis: Diagnosis | None = None


class LoggedSession(NamedTuple):
    """What is new in one session."""

    key: str
    """The hash of the agent's id for it, as a gateway sees it."""
    folder: str
    requests: list[LoggedRequest]
    parent: str | None = None
    files: list[SentFile] | None = None
    """The rules that the model now has. Only a session that may still be running has them looked up."""
    stated_cost: float | None = None
    """The agent's own total for the session and its subagents, written as it ended."""
    has_ended: bool = False

    def in_parts(self, size: int) -> Iterator["LoggedSession"]:
        """Only the last says where the session now stands."""
        starts = range(0, len(self.requests), size) or range(1)
        for start in starts[:-1]:
            yield LoggedSession(self.key, self.folder, self.requests[start : start + size], self.parent)
        yield self._replace(requests=self.requests[starts[-1] :])


class Bookmark(NamedTuple):
    """How far a file has been read."""

    stamp: str
    """Its size and time then."""
    state: bytes
    skipped: dict[str, int]
    """How many of its records were passed over, by cause."""


class Environment(NamedTuple):
    """Says where one user's agents keep their files."""

    home: str
    variables: dict[str, str]


# The daemon sends the reading process `Follow`, and the answer to each `BookmarkWanted`.


class Follow(NamedTuple):
    """Read what is new, say `CaughtUp`, and go on reading as files change."""

    environments: list[Environment]
    stamps: dict[str, str]
    """By the hash of each path that has been read."""


class BookmarkWanted(NamedTuple):
    file: str


class Batch(NamedTuple):
    agent: str
    sessions: list[LoggedSession]


class FileRead(NamedTuple):
    agent: str
    file: str
    bookmark: Bookmark


class Progress(NamedTuple):
    done_bytes: int
    total_bytes: int


class CaughtUp(NamedTuple):
    folders: dict[str, list[str]]
    """Where each agent's transcripts are looked for."""
    problems: list[str]
