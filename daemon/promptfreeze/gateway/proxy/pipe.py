"""What the forwarding process and the analyst write to each other: a line of JSON, then raw bytes."""

from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

import orjson

if TYPE_CHECKING:
    from promptfreeze_protocol.models.inputs import ApiFormat

LONGEST_BODY = 64 * 2**20


class RequestHead(TypedDict):
    kind: Literal["request"]
    number: int
    api: "ApiFormat"
    upstream: str
    url: str
    headers: list[tuple[str, str]]
    started_at: float
    freezing: NotRequired[dict[str, Any]]
    own_size: NotRequired[int]
    """The bytes end with the agent's own request, of this size, where another prompt went out."""


class AnswerHead(TypedDict):
    kind: Literal["answer"]
    number: int
    status: int
    """0 if none came."""
    encoding: str
    broke: bool
    """The upstream failed, as opposed to the agent leaving."""
    chunks: list[tuple[int, float]]
    """Each one's size, and the milliseconds from the start of the request."""


class ProgressHead(TypedDict):
    """The analyst's answer. The bytes are its running summary, which a new analyst gets first."""

    kind: Literal["progress"]
    recorded: int
    problem: str | None
    """Why a call was last not recorded."""
    lines: list[str]


Head = RequestHead | AnswerHead | ProgressHead


def is_failure(answer: AnswerHead) -> bool:
    """The upstream refused the call or never answered it, and so did not bill it."""
    return answer["status"] >= 300 or (answer["broke"] and not answer["status"])


def write(pipe: IO[bytes], head: Head, chunks: Sequence[bytes]) -> None:
    pipe.write(orjson.dumps([head, sum(map(len, chunks))]) + b"\n")
    pipe.writelines(chunks)
    pipe.flush()


def read(pipe: IO[bytes]) -> tuple[Head, bytes] | None:
    line = pipe.readline()
    if not line.endswith(b"\n"):
        return None
    head, size = orjson.loads(line)
    body = pipe.read(size)
    return (head, body) if len(body) == size else None
