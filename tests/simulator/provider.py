"""The provider without HTTP: checks a request, consults the cache, bills, and answers from the script."""

import gzip
import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import orjson

from . import chat_response, messages_response, responses_response
from .billing import Bill, charge
from .cache import Cache, Lookup
from .chat_request import ChatRequest
from .diagnostics import Outline, claude_diagnostics, gpt_diagnostics
from .messages_request import VERSION, MessagesRequest
from .models import MODELS, Model
from .prompt import ANTHROPIC, CHAT, RESPONSES, Json, Prompt, Rejection, require, without
from .record import Record
from .responses_request import ResponsesRequest
from .script import (
    Drop,
    Fault,
    HttpError,
    Reasoning,
    Reply,
    Reseller,
    Step,
    StreamError,
    output_tokens,
    overloaded,
)

READERS: dict[str, Any] = {ANTHROPIC: MessagesRequest, CHAT: ChatRequest, RESPONSES: ResponsesRequest}
WRITERS: dict[str, Any] = {ANTHROPIC: messages_response, CHAT: chat_response, RESPONSES: responses_response}
RESELLER_FIELDS = ("provider", "session_id", "usage")
CACHE_FIELDS = ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options", "prompt_cache_key")
START = 1_800_000_000.0
DEFAULT_TEXT = "OK."


def _strip_cache_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strip_cache_fields(item) for key, item in value.items() if key not in CACHE_FIELDS}
    return [_strip_cache_fields(item) for item in value] if isinstance(value, list) else value


class Provider:
    def __init__(
        self,
        *,
        clock: Callable[[], float] = lambda: START,
        responder: Callable[[Record], Step | None] | None = None,
        reseller: Reseller | None = None,
        keys: Collection[str] | None = None,  # by default any key will do, but one is needed
        extra_fields: Collection[str] = (),  # top-level fields to ignore instead of rejecting
        keep_prompts: bool = True,
    ) -> None:
        self.responder, self.reseller, self.keys = responder, reseller, keys
        self.extra_fields, self.keep_prompts = extra_fields, keep_prompts
        self.models = dict(MODELS)
        self.requests: list[Record] = []
        self._clock, self._skipped = clock, 0.0
        self._script: deque[Step] = deque()
        self._caches: dict[int, Cache] = {}
        self._served = 0
        self._outlines: dict[str, Outline] = {}

    def now(self) -> float:
        return self._clock() + self._skipped

    def advance(self, seconds: float) -> None:
        self._skipped += seconds

    def evict(self) -> None:
        """Loses every entry, as a provider may at any time."""
        self._caches.clear()

    def add_model(self, name: str, like: str, **changes: Any) -> None:
        self.models[name] = replace(self.models[like], **changes)

    def enqueue(self, *steps: Step) -> None:
        """Each step answers one request that keeps the rules."""
        self._script.extend(steps)

    @property
    def rejections(self) -> list[Record]:
        return [record for record in self.requests if record.rejection]

    @property
    def bill(self) -> Bill:
        return sum((record.usage for record in self.requests), Bill())

    def send(self, api: str, body: Json | bytes | str, headers: dict[str, str] | None = None) -> Record:
        """One request without HTTP. The answer is the record's `status` and `response`."""
        defaults = {"authorization": "Bearer test", "anthropic-version": VERSION}
        record = Record(
            api, headers=defaults | {name.lower(): value for name, value in (headers or {}).items()}
        )
        if isinstance(body, dict):
            record.body = body
        else:
            record.raw = body.encode() if isinstance(body, str) else body
        self.accept(record)()
        self.forget_prompt(record)
        return record

    def accept(self, record: Record) -> Callable[[], None]:
        """Fills in the record. Call the result when the response begins, to store its cache writes."""
        record.number, record.time = len(self.requests) + 1, self.now()
        self.requests.append(record)
        if not (prompt := self.check(record)):
            return lambda: None
        step = self._next_step(record)
        if isinstance(step, HttpError):
            self.fail(record, step)
            return lambda: None
        record.reply = step
        if step.fault == Drop("request"):
            record.status = 0
            return lambda: None
        cache = self._caches.setdefault(
            self._served % (self.reseller.upstreams if self.reseller else 1), Cache()
        )
        self._served += 1
        lookup = cache.look_up(prompt, record.time)
        self._answer(record, prompt, step, lookup)
        return lambda: cache.commit(lookup)

    def forget_prompt(self, record: Record) -> None:
        if not self.keep_prompts:
            record.raw, record.body, record.prompt = b"", {}, None

    def fail(self, record: Record, failure: HttpError) -> None:
        record.status, body = WRITERS[record.api].error(failure)
        record.response = body if failure.body is None else failure.body
        record.response_headers = failure.headers

    def check(self, record: Record, counting: bool = False) -> Prompt | None:
        """Reads the request into the record, or rejects it."""
        try:
            try:
                record.prompt = self._read(record, counting)
            except (KeyError, TypeError, AttributeError, orjson.JSONDecodeError, gzip.BadGzipFile) as cause:
                raise Rejection(f"The request body is malformed: {cause!r}") from cause
        except Rejection as refusal:
            record.rejection = refusal.message
            self.fail(
                record, HttpError(refusal.status, refusal.message, code=refusal.code, param=refusal.param)
            )
        return record.prompt

    def _read(self, record: Record, counting: bool) -> Prompt:
        raw = gzip.decompress(record.raw) if record.headers.get("content-encoding") == "gzip" else record.raw
        body = record.body = record.body or orjson.loads(raw)
        if not record.key or (self.keys is not None and record.key not in self.keys):
            raise Rejection("Invalid or missing API key", 401, "invalid_api_key")
        record.model = body["model"]
        model = self._model(record.api, record.model)
        body = without(body, *self.extra_fields, *(RESELLER_FIELDS if self.reseller else ()))
        if self.reseller and self.reseller.strips_markers:
            body = _strip_cache_fields(body)
        if counting:
            body["max_tokens"] = model.context
        prompt: Prompt = READERS[record.api](body, record.headers, model).read()
        tokens = prompt.tokens
        too_long = (
            f"prompt is too long: {tokens} tokens > {model.context} maximum"
            if record.api == ANTHROPIC
            else f"This model's maximum context length is {model.context} tokens. You sent {tokens}."
        )
        require(counting or tokens <= model.context, too_long, "context_length_exceeded")
        return prompt

    def _model(self, api: str, name: str) -> Model:
        undated = re.sub(r"-\d{8}$", "", name.rpartition("/")[2] if self.reseller else name)
        model = self.models.get(name) or self.models.get(undated)
        if model:
            own_api = model.caching == "none" or (model.caching == "markers") == (api == ANTHROPIC)
            if own_api or (self.reseller and api == CHAT):
                return model
        missing = f"The model `{name}` does not exist or you do not have access to it."
        raise Rejection(f"model: {name}" if api == ANTHROPIC else missing, 404, "model_not_found")

    def _next_step(self, record: Record) -> Reply | HttpError:
        assert record.prompt
        prewarm = record.prompt.prewarm
        step: Step | None = None
        # A pre-warm makes no output, so it leaves a queued answer for the next real request.
        if self._script and (not prewarm or isinstance(self._script[0], HttpError | Fault)):
            step = self._script.popleft()
        elif self.responder:
            step = self.responder(record)
        if isinstance(step, HttpError):
            return step
        if isinstance(step, Fault):
            step = Reply("This reply is long enough to arrive in pieces.", fault=step)
        reply = step if isinstance(step, Reply) else Reply(DEFAULT_TEXT if step is None else step)
        if isinstance(reply.fault, StreamError) and not record.body.get("stream"):
            return overloaded()
        if prewarm:
            return Reply(usage=reply.usage, fault=reply.fault)
        return self.reseller.rewrite(reply) if self.reseller and self.reseller.rewrite else reply

    def _answer(self, record: Record, prompt: Prompt, reply: Reply, lookup: Lookup) -> None:
        used, seller, writer = (
            lookup.usage,
            self.reseller or Reseller(reports_cost=False),
            WRITERS[record.api],
        )
        if not isinstance(reply.fault, StreamError | Drop):
            used.output = sum(map(output_tokens, reply.parts))
            used.reasoning = sum(output_tokens(part) for part in reply.parts if isinstance(part, Reasoning))
        record.usage = charge(used, prompt.model, seller.markup, discount_reads=not seller.charges_for_hits)
        response = record.response = writer.body(record, reply)
        if reply.usage:
            response["usage"] = writer.usage(used, cache_counts=not seller.hides_usage)
            if seller.reports_cost and not seller.hides_usage:
                response["usage"]["cost"] = record.usage.total_cost
        if not self.reseller:
            self._diagnose(record, prompt, response)

    def _diagnose(self, record: Record, prompt: Prompt, response: Json) -> None:
        # Claude keeps a request for comparison only when that request asked for diagnostics too.
        if record.api == RESPONSES or record.body.get("diagnostics"):
            outline = self._outlines[response["id"]] = Outline.of(prompt)
            if earlier := (record.body.get("diagnostics") or {}).get("previous_message_id"):
                response["diagnostics"] = claude_diagnostics(self._outlines.get(earlier), outline)
            elif earlier := (record.body.get("prompt_cache_options") or {}).get("comparison_response_id"):
                response["prompt_cache_diagnostics"] = gpt_diagnostics(self._outlines.get(earlier), outline)
