"""Importing the sessions that agents keep on disk."""

from pydantic import Field

from .base import Id, Model, Params
from .usage import LastMiss


class ImportHistoryParams(Params):
    home: str = Field(max_length=4096)
    """The user's home folder, as an absolute path."""
    variables: dict[str, str] = Field(default_factory=dict)
    """The client's values of those that move an agent's files: `CLAUDE_CONFIG_DIR`, `CODEX_HOME`,
    `OPENCODE_DB`, `CLINE_DIR`, `CLINE_DATA_DIR`, `CLINE_SESSION_DATA_DIR`, `XDG_CONFIG_HOME` and
    `XDG_DATA_HOME`. Any other is dropped."""
    partial_result_token: str | int | None = None
    """`ImportProgress` is then sent by `$/progress`."""


class ImportProgress(Model):
    done_bytes: int
    total_bytes: int


class AgentHistory(Model):
    agent: str
    folders: list[str]
    """Where its transcripts are looked for."""
    files: int = 0
    sessions: int = 0
    """Without subagents."""
    requests: int = 0
    """Without those that a gateway recorded."""
    skipped: dict[str, int] = Field(default_factory=dict)
    """How many records were passed over, by cause."""


class History(Model):
    following: bool
    """The user has consented, so new sessions are read as they are written."""
    agents: list[AgentHistory] = Field(default_factory=list)
    new_requests: int = 0
    """Of `importHistory`: how many were recorded during the call."""
    problems: list[str] = Field(default_factory=list)
    """The files that could not be read, and why."""


class SessionCacheParams(Params):
    session_id: Id
    """The agent's own id for the session."""


class SessionCache(Model):
    following: bool
    task_id: str | None = None
    """Absent where no request of that session is recorded."""
    warm_until: float | None = None
    cold_cost: float | None = None
    """What the next request costs extra once the cache has expired."""
    last_miss: LastMiss | None = None
    stale_files: list[str] = Field(default_factory=list)
