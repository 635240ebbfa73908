"""Turns a provider's stream, response or error into a reply in terms of no particular API."""

from collections.abc import Callable

import orjson
from attrs import evolve

from promptfreeze.core.request import Failure, Reply
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.compile.content import derived_call_id, json_object
from promptfreeze_protocol.errors import Reason
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import Part
from promptfreeze_protocol.models.requests import GenerateEvent
from promptfreeze_protocol.models.threads import StopReason

from .errors import read_error
from .sse import TooLong
from .usage import response_usage

__all__ = ["Decoder", "read_error", "read_response"]

# What reading JSON of the wrong shape can raise.
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError)
_DONE = b"[DONE]"
# JSON is read to a greater depth than it can be written, so a deeper value could not be stored.
_DEEPEST = 100
_CUT = Failure("transient", Reason.CONNECTION_FAILED, "The provider's answer ended before it was complete.")


class Decoder:
    """Reads one stream. Whatever it is fed, it does not raise: the reply has a failure instead."""

    def __init__(self, api: str | None) -> None:
        self._api = api
        self._splitter = api_named(api).splitter()
        self._stream = api_named(api).stream()
        self._failure: Failure | None = None
        self._announced_calls = False

    @property
    def has_content(self) -> bool:
        return self._stream.has_content

    @property
    def finished(self) -> bool:
        """The last event has come, or a failure. Anything after it is ignored."""
        return self._stream.finished or self._failure is not None

    def feed(self, chunk: bytes) -> list[GenerateEvent]:
        try:
            for data in [] if self.finished else self._splitter.feed(chunk):
                self._take(data)
        except TooLong as error:
            self._failure = Failure("permanent", Reason.PROVIDER_ERROR, str(error))
        events, self._stream.events = self._stream.events, []
        return events

    def reply(self) -> Reply:
        """All that has come so far."""
        # A saved stream often lacks its last blank line.
        rest = self._splitter.unfinished()
        if rest == _DONE or json_object(rest) is not None:
            self._splitter.discard_unfinished()
            self._take(rest)
        return self._reply()

    def _reply(self) -> Reply:
        stream = self._stream
        # An end with no stop reason is good enough, unless nothing came before it.
        ended = stream.finished and stream.has_content
        reply = _read(self._api, stream.response, ended=ended and not self._failure)
        if reply.usage and not (stream.stopped or stream.finished):
            # A count of the output that came before its end is only a placeholder.
            reply = evolve(reply, usage=reply.usage.model_copy(update={"output_tokens": None}))
        return evolve(reply, failure=self._failure, stop_reason=None) if self._failure else reply

    def _take(self, data: bytes) -> None:
        if self.finished:
            return
        stream = self._stream
        try:
            if data == _DONE:
                stream.finished = True
            elif _is_error(event := orjson.loads(data)):
                self._failure = read_error(self._api, 200, {}, event, 0)
            else:
                stream.take(event)
        except _MISSHAPEN:
            self._failure = _unreadable(self._api)
        # Only the stop reason tells a whole call from a cut one.
        if (stream.stopped or stream.finished) and not self._announced_calls:
            self._announced_calls = True
            reply = self._reply()
            calls = [] if reply.failure else [part for part in reply.parts if part.type == "toolCall"]
            stream.events += [GenerateEvent(type="toolCall", call=call) for call in calls]


def read_response(api: str | None, obj: JsonObject) -> Reply:
    return _read(api, lambda: obj, ended=True)


def reply_events(reply: Reply) -> list[GenerateEvent]:
    """What a stream would have shown of a reply that came whole."""
    return [
        GenerateEvent(type="text", text=part.text)
        if part.type == "text"
        else GenerateEvent(type="toolCall", call=part)
        for part in reply.parts
        if part.type == "text" or part.type == "toolCall"
    ]


def _is_error(value: JsonObject) -> bool:
    return bool(value.get("error")) or "error" in (value.get("type"), value.get("object"))


def _unreadable(api: str | None) -> Failure:
    return Failure(
        "permanent",
        Reason.PROVIDER_ERROR,
        f"The provider's answer is not in the form of {api}. Check the route's api and baseUrl.",
    )


def _read(api: str | None, build: Callable[[], JsonObject], *, ended: bool) -> Reply:
    reply = Reply()
    try:
        response = build()
        reply = _metadata(response)
        if _is_error(response):
            reply = evolve(reply, failure=read_error(api, 200, {}, response, 0))
        answer = api_named(api).read_answer(response)
        if _nests_too_deeply([*map(_kept_as_given, answer.parts)]):
            raise ValueError("nested too deeply")
    except _MISSHAPEN:
        return evolve(reply, failure=reply.failure or _unreadable(api))
    stop = answer.stop or ("end_turn" if ended else None)
    failure = reply.failure
    if failure is None and (answer.error or stop is None):
        failure = read_error(api, 200, {}, {"error": answer.error}, 0) if answer.error else _CUT
    parts = _usable(answer.parts, None if failure else stop, reply.response_id)
    if stop in ("end_turn", "tool_use"):
        stop = "tool_use" if any(part.type == "toolCall" for part in parts) else "end_turn"
    return evolve(
        reply, parts=parts, stop_reason=None if failure else stop, diagnosis=answer.diagnosis, failure=failure
    )


def _metadata(response: JsonObject) -> Reply:
    raw, response_id = response.get("usage") or response.get("timings"), response.get("id")
    return Reply(
        response_id=response_id if isinstance(response_id, str) else None,
        raw_usage=raw if isinstance(raw, dict) and not _nests_too_deeply(raw) else None,
        usage=response_usage(response),
    )


def _usable(parts: list[Part], stop: StopReason | None, response_id: str | None) -> tuple[Part, ...]:
    """Leaves out empty text and calls that must not run, and gives each call an id of its own."""
    if stop == "refusal":
        parts = [part for part in parts if part.type != "toolCall"]
    if stop in (None, "max_tokens") and parts and (last := parts[-1]).type == "toolCall":
        # Where the API sends no text, a whole call looks the same as one that was cut between two keys.
        parts = parts if json_object(last.arguments or "") is not None else parts[:-1]
    kept: list[Part] = []
    ids: set[str] = set()
    for index, part in enumerate(parts):
        if part.type == "toolCall":
            if not part.call_id or part.call_id in ids:
                seed = f"{response_id} {index} {part.name} {part.arguments}"
                part = part.model_copy(update={"call_id": derived_call_id(seed)})
            if _nests_too_deeply(part.input):
                part = part.model_copy(update={"input": {}, "arguments": "(nested too deeply)"})
            ids.add(part.call_id)
        if part.type != "text" or part.text:
            kept.append(part)
    return tuple(kept)


def _kept_as_given(part: Part) -> object:
    return part.block if part.type == "opaque" else getattr(part, "native", None)


def _nests_too_deeply(value: object) -> bool:
    level: list[object] = [value]
    for _ in range(_DEEPEST):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return False
    return True
