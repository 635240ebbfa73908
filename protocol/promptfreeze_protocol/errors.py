"""Refusals: JSON-RPC errors whose `data.reason` is a stable code."""

from __future__ import annotations

from enum import StrEnum, auto

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Reason(StrEnum):
    PARSE_ERROR = auto()
    """The frame is not valid JSON or UTF-8."""
    INVALID_REQUEST = auto()
    """The message is not a JSON-RPC request, or is out of place in the lifecycle."""
    NOT_INITIALIZED = auto()
    """`initialize` must come first."""
    UNKNOWN_METHOD = auto()
    """There is no such method."""
    INVALID_PARAMS = auto()
    """A parameter is missing, unknown or of the wrong type. The message names it."""
    FRAME_TOO_LARGE = auto()
    """The frame is past the size limit. The connection is closed."""
    CANCELLED = auto()
    """The client cancelled the call."""
    INTERNAL_ERROR = auto()
    """A bug in promptfreeze. The daemon's log says where."""
    DAEMON_UNAVAILABLE = auto()
    """The daemon could not be started, or the connection to it was lost."""
    STORAGE_FAILED = auto()
    """The store is full, read-only, damaged or from a newer version. Nothing was changed or sent."""
    CONFIG_INVALID = auto()
    """`config.toml` cannot be read, and the call needs it."""
    COMMAND_CONFLICT = auto()
    """The `commandId` was already used for another call."""

    WORKSPACE_NOT_FOUND = auto()
    """The workspace is not an existing folder."""
    WORKSPACE_MISMATCH = auto()
    """The task belongs to another workspace."""
    UNKNOWN_TASK = auto()
    """There is no such task."""
    TASK_CLOSED = auto()
    """The task is closed. `openTask` resumes it."""
    TASK_OBSERVED = auto()
    """The task's agent owns its prompt and history."""
    PREVIEW_OUTDATED = auto()
    """The task or its inputs changed after the preview. Nothing was refreshed: preview again."""
    UNKNOWN_PROFILE = auto()
    """The config has no such profile."""
    UNKNOWN_ROUTE = auto()
    """The config has no such route."""
    INVALID_ROUTE = auto()
    """The route lacks something that sending needs, or its base URL is unusable."""
    NO_ROUTE = auto()
    """The task has no route, and the config no default."""

    UNKNOWN_THREAD = auto()
    """There is no such thread."""
    UNKNOWN_MESSAGE = auto()
    """There is no such message in the thread."""
    UNKNOWN_ARTIFACT = auto()
    """There is no such artifact."""
    UNKNOWN_REQUEST = auto()
    """The request is not open: it was settled, abandoned or discarded."""
    THREAD_BUSY = auto()
    """The thread has an open request."""
    THREAD_IS_ROOT = auto()
    """A task's root thread can be deleted only with its task."""
    THREAD_HAS_FORKS = auto()
    """Other threads inherit from this one. `includeForks` deletes them too."""
    NOTHING_TO_SEND = auto()
    """The thread does not end with something for the model to answer."""
    EMPTY_MESSAGE = auto()
    """The message has no content."""
    CALLS_PENDING = auto()
    """Tool calls still lack results."""
    UNKNOWN_CALL = auto()
    """No open tool call has that id."""
    DUPLICATE_CALL = auto()
    """That tool call already has a result."""
    UNSUPPORTED_CONTENT = auto()
    """The route's API cannot carry that part or parameter."""
    INPUT_OVER_BUDGET = auto()
    """The request would not fit the route's input budget."""

    MISSING_KEY = auto()
    """The route needs an `apiKey`."""
    KEY_REJECTED = auto()
    """The provider refused the key."""
    UNKNOWN_MODEL = auto()
    """The provider has no such model."""
    SPEND_CAP = auto()
    """The provider account's quota or spending limit is reached."""
    RATE_LIMITED = auto()
    """The provider kept refusing for its rate limit."""
    CONTEXT_OVERFLOW = auto()
    """The provider says that the conversation is too long. Compact it."""
    CONNECTION_FAILED = auto()
    """The provider could not be reached, or dropped the connection."""
    STREAM_STALLED = auto()
    """The provider stopped sending."""
    PROVIDER_ERROR = auto()
    """Any other failure that the provider reported."""

    SOURCE_GENERATING = auto()
    """The source message is still being written."""
    SOURCE_STOPPED = auto()
    """The source message was stopped."""
    SOURCE_FAILED = auto()
    """The source message failed."""
    SOURCE_NOT_ASSISTANT = auto()
    """The source is not an assistant's message."""
    SOURCE_OTHER_THREAD = auto()
    """The source belongs to another thread, or is inherited from one."""
    SOURCE_OTHER_TASK = auto()
    """The source belongs to another task."""
    SOURCE_DISCARDED = auto()
    """The source was removed from its thread by an edit, retry or rewind."""
    SOURCE_THREAD_SUPPLIED = auto()
    """The client named a source thread. The daemon derives it."""
    TEXT_NOT_IN_SOURCE = auto()
    """The anchor's text is not in the source, as written or as rendered."""
    TOO_MANY_QUOTES = auto()
    """A message takes at most 50 quotes, the branch origin included."""
    QUOTE_OVER_BUDGET = auto()
    """One quote is past the route's budget."""
    QUOTES_OVER_BUDGET = auto()
    """The quotes together are past the route's budget."""
    UNKNOWN_QUOTE = auto()
    """The draft has no such quote."""
    ORIGIN_FIXED = auto()
    """A branch's origin quote stays first, and cannot be removed."""
    EMPTY_DRAFT = auto()
    """The draft has neither text nor a comment."""


_REQUEST_FAILED = -32803
_CODES: dict[str, int] = {
    Reason.PARSE_ERROR: -32700,
    Reason.INVALID_REQUEST: -32600,
    Reason.FRAME_TOO_LARGE: -32600,
    Reason.NOT_INITIALIZED: -32002,
    Reason.UNKNOWN_METHOD: -32601,
    Reason.INVALID_PARAMS: -32602,
    Reason.INTERNAL_ERROR: -32603,
    Reason.CANCELLED: -32800,
}


class Refusal(Exception):
    """Raised by the daemon's use cases, and again by the client. The message names cause and remedy."""

    def __init__(self, reason: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.reason = str(reason)
        self.message = message
        self.details = details

    def to_wire(self) -> dict[str, Any]:
        return {
            "code": _CODES.get(self.reason, _REQUEST_FAILED),
            "message": self.message,
            "data": {"reason": self.reason, **self.details},
        }
