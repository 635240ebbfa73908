"""Which record of a request counts, when more than one source saw it."""

from typing import Literal, NamedTuple

from promptfreeze_protocol.models.usage import Usage

from .sent_request import SentRequest, Source

# The higher one's record stands. A host's task needs its own requests, and a gateway sees more than a
# transcript tells.
_RANKS: dict[Source, int] = {"transcript": 0, "gateway": 1, "reported": 2, "host": 3, "generate": 3}


class Identity(NamedTuple):
    """What a request is recognised by. It is known before the request's task is."""

    attempt_id: str
    source: Source
    started_at: float
    response_hash: str | None
    usage: Usage | None

    @classmethod
    def of(cls, request: SentRequest) -> "Identity":
        return cls(
            request.attempt_id, request.source, request.started_at, request.response_hash, request.usage
        )


class Twin(NamedTuple):
    """A recorded request that has a new one's id or response id, or failing those, its time and counts."""

    attempt_id: str
    source: Source
    prompt_tokens: int | None


def which_counts(twin: Twin, request: Identity) -> Literal["earlier", "later", "both"]:
    """Some servers give many responses one id. Only a transcript tells of one request twice."""
    if twin.attempt_id == request.attempt_id:
        return "earlier"
    sizes = {twin.prompt_tokens, request.usage.prompt_tokens if request.usage else None} - {None}
    lead = _RANKS[request.source] - _RANKS[twin.source]
    if len(sizes) > 1 or (not lead and request.source != "transcript"):
        return "both"
    return "later" if lead > 0 else "earlier"
