"""Repeats an agent's last request as a keep-warm ping, when the daemon asks. All of it stays in memory."""

import asyncio
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

import orjson

from promptfreeze.gateway.proxy.pipe import LONGEST_BODY, AnswerHead
from promptfreeze.providers.apis import api_named
from promptfreeze_protocol.models.observed import Observed, ObservedAnswer

from .bodies import read_answer
from .call import ModelCall

if TYPE_CHECKING:
    from promptfreeze.gateway.proxy.upstream import Headers

_MOST_HELD_CALLS = 16
_PING_SECONDS = 120
_OF_THE_FIRST_SENDING = ("content-length", "content-encoding", "idempotency-key", "x-idempotency-key")


class Pinger:
    def __init__(self, under_way: Collection[ModelCall]) -> None:
        self._under_way = under_way
        self._held: dict[str, tuple[str, ModelCall]] = {}
        """Each task's last turn, with its attempt's id."""

    def hold(self, call: ModelCall, observed: Observed) -> None:
        if observed.attempt.purpose != "side":
            self._held.pop(observed.task_id, None)
        if observed.may_ping:
            self._held[observed.task_id] = (observed.attempt.id, call)
        while len(self._held) > _MOST_HELD_CALLS or self._held_bytes() > LONGEST_BODY:
            del self._held[next(iter(self._held))]

    async def ping(self, attempt_id: str) -> ObservedAnswer | None:
        """None if nothing was sent."""
        call = dict(self._held.values()).get(attempt_id)
        if not call or not call.pingable_body or any(other.follows(call) for other in self._under_way):
            return None
        api, started_at = call.head["api"], time.time()
        body = orjson.dumps(api_named(api).ping(orjson.loads(call.pingable_body)))
        headers = [pair for pair in call.head["headers"] if pair[0].lower() not in _OF_THE_FIRST_SENDING]
        answer = await _send(call, headers, body)
        if answer is None:
            return ObservedAnswer(started_at=started_at, outcome="failed")
        return read_answer(api, *answer, started_at)

    def _held_bytes(self) -> int:
        return sum(len(call.pingable_body or b"") for _, call in self._held.values())


async def _send(call: ModelCall, headers: "Headers", body: bytes) -> tuple[AnswerHead, bytes] | None:
    import aiohttp

    from promptfreeze.gateway.proxy.upstream import Upstream

    upstream = Upstream(call.head["upstream"])
    try:
        async with asyncio.timeout(_PING_SECONDS):
            response = await upstream.send("POST", call.head["url"], headers, body)
            data = await response.read()
    except (aiohttp.ClientError, OSError):
        return None
    finally:
        await upstream.close()
    head = AnswerHead(
        kind="answer",
        number=0,
        status=response.status,
        encoding=response.headers.get("Content-Encoding", ""),
        broke=True,
        chunks=[(len(data), 0)],
    )
    return head, data
