"""What a test tells the simulator to answer, and how to fail."""

import asyncio
import contextlib
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any, Literal

from .prompt import Json, count_tokens, dumps

# When a fault strikes: before any response, after the stream's first event, after its first piece of content,
# or after this many events. An unstreamed response counts as a stream whose content is half of its body.
Moment = Literal["request", "start", "content"] | int


class Signal:
    """Something that happens once. Await it on any loop, or `wait()` for it on any thread."""

    def __init__(self) -> None:
        self._future: Future[Any] = Future()
        self._future.set_running_or_notify_cancel()  # so that a cancelled waiter cannot cancel it

    def set(self, value: object = None) -> None:
        with contextlib.suppress(InvalidStateError):
            self._future.set_result(value)

    def is_set(self) -> bool:
        return self._future.done()

    def wait(self, timeout: float | None = 300) -> Any:
        return self._future.result(timeout)

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.wrap_future(self._future).__await__()


@dataclass
class Reasoning:
    text: str
    redacted: bool = False


@dataclass
class ToolCall:
    name: str
    arguments: Json = field(default_factory=dict)
    id: str | None = None


@dataclass
class Unknown:
    """A content block (Anthropic) or output item (Responses), sent as it is. Chat leaves it out."""

    block: Json


@dataclass
class StreamError:
    """An error event after HTTP 200. Responses has three forms of it. Unstreamed, it is an HTTP error."""

    after: Moment = "start"
    form: Literal["flat", "nested", "failed"] = "flat"


@dataclass
class Drop:
    """The connection is cut."""

    after: Moment = "request"


@dataclass
class Gate:
    """Holds the response until `release()`. Never released, it is a stall."""

    after: Moment = "content"
    reached: Signal = field(default_factory=Signal)
    released: Signal = field(default_factory=Signal)
    disconnected: Signal = field(default_factory=Signal)

    def release(self) -> None:
        self.released.set()


Part = str | Reasoning | ToolCall | Unknown
Fault = StreamError | Drop | Gate


class Reply:
    """`stop` is end, tool, length or refusal, put into each API's words; any other value is sent as it is."""

    def __init__(self, *parts: Part, stop: str | None = None, usage: bool = True, fault: Fault | None = None):
        self.parts = list(parts)
        self.stop = stop or ("tool" if any(isinstance(part, ToolCall) for part in parts) else "end")
        self.usage = usage
        self.fault = fault


def output_tokens(part: Part) -> int:
    match part:
        case str(text) | Reasoning(text):
            return count_tokens(text)
        case ToolCall(name, arguments):
            return count_tokens(name + dumps(arguments))
    return count_tokens(dumps(part.block))


@dataclass
class HttpError:
    """An error status. Without `body`, the API's usual one is made from the other fields."""

    status: int
    message: str = "Scripted failure"
    headers: dict[str, str] = field(default_factory=dict)
    body: Json | bytes | None = None
    code: str | None = None
    param: str | None = None


SPEND_CAP = "spend_cap"


def rate_limit(retry_after: float = 0) -> HttpError:
    return HttpError(429, "Rate limit reached", {"retry-after": f"{retry_after:g}"})


def spend_cap() -> HttpError:
    return HttpError(429, "You have reached your spend limit", code=SPEND_CAP)


def overloaded() -> HttpError:
    """529 from Anthropic, 503 from OpenAI."""
    return HttpError(529, "Overloaded")


def cache_field_unsupported(name: str = "prompt_cache_key") -> HttpError:
    return HttpError(400, f"{name} is not supported on this model", code="invalid_parameter", param=name)


Step = Reply | Part | Fault | HttpError


@dataclass
class Reseller:
    """A third party in front of the maker; honest by default.

    It also takes `vendor/model` names, and serves Claude over Chat, where `cache_control` marks a part.
    """

    strips_markers: bool = False
    hides_usage: bool = False  # leaves out the cache counts and the cost
    charges_for_hits: bool = False  # reports reads, but bills them at the full input price
    markup: float = 1.0
    reports_cost: bool = True  # as `usage.cost`
    upstreams: int = 1  # taken in turn, each with its own cache
    rewrite: Callable[[Reply], Reply] | None = None  # to give worse answers
