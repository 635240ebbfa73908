"""One model call under `--freeze`. On any error of ours, the agent's own bytes go out."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from promptfreeze.gateway.analysis.bodies import Unreadable, decompressed
from promptfreeze.gateway.proxy.exchange import Exchange, Outgoing
from promptfreeze.gateway.proxy.upstream import Headers
from promptfreeze.providers.apis import api_named, api_of
from promptfreeze.providers.decode.errors import read_error
from promptfreeze.providers.raw_edits import has_thinking, without_thinking
from promptfreeze.providers.raw_request import BETAS
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import Freezing

from .freezer import Freezer, Plan, drops_bound_reasoning, note_of
from .reading import AgentRequest, Untouchable
from .rewriting import unreasoned

_REFUSALS = (400, 413, 422)
_BOUND_ELSEWHERE = b"bound to a different conversation"
_OF_ONE_BODY = ("idempotency-key", "x-idempotency-key")


class FreezingStage:
    def __init__(self, home: Home, workspace: Path, clock: Callable[[], float] = time.time) -> None:
        self._freezer = Freezer(home, workspace, clock)

    def begin(self, url: str, headers: Headers, raw: bytes) -> Exchange:
        try:
            request = self._read(url, headers, raw)
            return _FrozenExchange(self._freezer, request, headers, self._freezer.plan(request, url))
        except Untouchable as untouchable:
            note = Freezing(untouched=untouchable.why)
        except Exception:
            note = Freezing(untouched="unreadable")
        return Exchange(Outgoing(headers, raw, note.to_wire()))

    def thawed(self, url: str, headers: Headers, raw: bytes, error: bytes, encoding: str) -> Outgoing | None:
        """Without `--freeze`: for a request that was refused because its conversation was frozen before."""
        with suppress(Exception):
            request = self._read(url, headers, raw)
            kin = self._freezer.kin_of(request) if _BOUND_ELSEWHERE in _plain(error, encoding) else None
            if kin and (kin.prompt.has_differed or kin.prompt.unreasoned):
                # The answer to its last frozen request is bound as well.
                body = unreasoned(request, request.body, len(kin.prompt.messages) + 1)
                return _outgoing(request, _for_another_body(headers), body, None)
        return None

    def _read(self, url: str, headers: Headers, raw: bytes) -> AgentRequest:
        lower = {name.lower(): value for name, value in headers}
        return self._freezer.reader.read(api_named(api_of(url)), url, lower, raw)


class _FrozenExchange(Exchange):
    def __init__(self, freezer: Freezer, request: AgentRequest, headers: Headers, plan: Plan) -> None:
        self._freezer, self._request, self._headers, self._plan = freezer, request, headers, plan
        self._prompt = plan.prompt
        outgoing = _outgoing(request, _with_beta(headers, plan.beta), plan.body, plan.note)
        super().__init__(outgoing._replace(own_body=request.raw if plan.note.has_other_start else None))
        self._is_changed = outgoing.body is not request.raw or outgoing.headers != headers
        self._has_retried = False

    def may_retry(self, status: int) -> bool:
        additions = self._prompt.additions if self._prompt else ()
        # A local server fails so when its chat template refuses a message.
        is_new = bool(additions) and additions[-1].after == len(self._request.turn.messages)
        return not self._has_retried and (status in _REFUSALS or (status == 500 and is_new))

    def retry(self, status: int, error: bytes, encoding: str) -> bool:
        self._has_retried = True
        with suppress(Exception):
            if outgoing := self._second_try(status, _plain(error, encoding)):
                self.outgoing = outgoing
                return True
        return False

    def accepted(self) -> None:
        with suppress(Exception):
            if self._prompt:
                self._freezer.keep(
                    self._request, self._plan.kin, self._prompt, rebuilt=self._plan.note.rebuilt
                )

    def _second_try(self, status: int, error: bytes) -> Outgoing | None:
        """Only if the upstream takes it is the prompt kept as this leaves it."""
        request, plan, prompt = self._request, self._plan, self._prompt
        everything, headers = len(request.turn.messages), _for_another_body(self._headers)
        if _BOUND_ELSEWHERE in error:
            # The prompt that the reasoning belongs to is gone, as when its task was deleted.
            self._prompt = prompt and prompt.model_copy(update={"unreasoned": everything})
            body = _without_any_thinking(request, plan.body)
            return (
                None
                if body is plan.body
                else _outgoing(request, _with_beta(headers, plan.beta), body, plan.note)
            )
        if not self._is_changed:
            return None
        before = plan.kin.prompt if plan.kin else None
        is_bound = before is not None and before.has_differed and not drops_bound_reasoning(request)
        count = everything if is_bound else prompt.unreasoned if prompt else 0
        if prompt:
            field = read_error(request.api.name, status, {}, error, 0).field
            why = f"The upstream rejected {field or 'the frozen request'} (HTTP {status})."
            update = {"stopped": why, "unreasoned": count, "additions": (), "opening": request.turn.opening}
            self._prompt = prompt = prompt.model_copy(update=update | {"long_ttl": False})
        body = unreasoned(request, request.body, count)
        return _outgoing(request, headers, body, note_of(prompt) if prompt else Freezing())


def _without_any_thinking(request: AgentRequest, body: JsonObject) -> JsonObject:
    items = body[name := request.api.history_field]
    return body | {name: [*map(without_thinking, items)]} if any(map(has_thinking, items)) else body


def _outgoing(request: AgentRequest, headers: Headers, body: JsonObject, note: Freezing | None) -> Outgoing:
    wire = note.to_wire() if note else None
    if body is request.body:
        return Outgoing(headers, request.raw, wire)
    data = orjson.dumps(body)
    sized = [(name, str(len(data)) if name.lower() == "content-length" else value) for name, value in headers]
    return Outgoing(sized, data, wire)


def _with_beta(headers: Headers, beta: str | None) -> Headers:
    own = [value for name, value in headers if name.lower() == BETAS]
    if not beta or any(beta in value for value in own):
        return headers
    others = [pair for pair in headers if pair[0].lower() != BETAS]
    return [*others, (BETAS, ",".join(filter(None, [*own, beta])))]


def _for_another_body(headers: Headers) -> Headers:
    return [pair for pair in headers if pair[0].lower() not in _OF_ONE_BODY]


def _plain(error: bytes, encoding: str) -> bytes:
    try:
        return b"".join(decompressed([error], encoding))
    except Unreadable:
        return b""
