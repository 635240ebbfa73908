"""Makes the exact bytes of a request, and its manifest, from a kernel, a history and a spec."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import orjson
from attrs import evolve, field, frozen

from promptfreeze.core.hashing import digest, digest_json
from promptfreeze.core.redaction import is_redacted
from promptfreeze.core.request import CONTRACT_VERSION, Kernel, ModelMessage, RequestSpec
from promptfreeze.core.routes import Facts, Route
from promptfreeze.core.wording import tokens
from promptfreeze.providers.api import Api
from promptfreeze.providers.apis import PATH_ENDINGS, api_named
from promptfreeze.providers.encoding import sends, sent_cache_key
from promptfreeze.providers.raw_request import cache_settings
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.requests import Boundary, BoundaryName, Manifest, Withheld
from promptfreeze_protocol.models.usage import Eligibility

from .content import unsupported
from .encoded_history import EncodedHistory, Step, tools_json
from .markers import Marking, choose_markers

# These would change the prompt behind the manifest's back, or the form of the answer.
_OWNED_FIELDS = {
    *("model", "system", "instructions", "messages", "input", "tools", "functions", "prompt"),
    *("previous_response_id", "conversation", "stream", "stream_options", "background", "n"),
    *("cache_control", "diagnostics", "prompt_cache_key", "prompt_cache_options"),
}
_DEFAULT_FIELDS = ("store", "include")
_NOT_JSON = (orjson.JSONEncodeError, UnicodeEncodeError)


@frozen(eq=False)
class Compiled:
    url: str
    headers: dict[str, str]
    """Without the key."""
    body: bytes = field(repr=False)
    manifest: Manifest
    prefix_hashes: Sequence[str] = field(repr=False)
    """Index n covers the kernel and the first n messages."""
    _fields_offset: int
    _can_ping: bool

    def ping_body(self) -> bytes | None:
        """The same prefix as an unstreamed request for no output, where the route and params allow it."""
        ping = self.ping_fields()
        return self.body[: self._fields_offset] + _closing(ping) if ping else None

    def ping_fields(self) -> JsonObject | None:
        fields = orjson.loads(b"{" + self.body[self._fields_offset + 1 :])
        return api_named(self.manifest.route.api).ping(fields) if self._can_ping else None


class Compiler:
    """One per thread. A result depends only on the arguments: the instance just remembers their encoding."""

    def __init__(self) -> None:
        self._transcript: EncodedHistory | None = None

    def compile(self, kernel: Kernel, history: Sequence[ModelMessage], spec: RequestSpec) -> Compiled:
        try:
            return self._compile(kernel, history, spec)
        except _NOT_JSON:
            raise unsupported(
                "The request holds a value that cannot be sent as JSON: half of a surrogate pair, "
                "an integer past 64 bits, or nesting past 250 levels."
            ) from None

    def encode_ahead(
        self,
        kernel: Kernel,
        history: Sequence[ModelMessage],
        route: Route,
        epoch: int,
        should_pause: Callable[[], bool],
    ) -> bool:
        """Do part of a later `compile`'s work, which also reports any error. False while more is left."""
        with suppress(Refusal, *_NOT_JSON):
            return self._transcript_for(kernel, route, epoch).follow(history, should_pause)
        return True

    def _transcript_for(self, kernel: Kernel, route: Route, epoch: int) -> EncodedHistory:
        if self._transcript is None or not self._transcript.serves(kernel, route, epoch):
            self._transcript = EncodedHistory(_destination(route)[0].encoder, kernel, route, epoch)
        return self._transcript

    def _compile(self, kernel: Kernel, history: Sequence[ModelMessage], spec: RequestSpec) -> Compiled:
        route = spec.route
        api, base_url = _destination(route)
        encoder = api.encoder
        closing = _closing(_with_extras(encoder.fields(kernel, spec), spec.params.extra_body or {}))
        transcript = self._transcript_for(kernel, route, spec.epoch)
        transcript.follow(history)
        _check_budget(transcript.tokens[-1], route)

        inherited = min(spec.inherited, len(history))
        ends: dict[BoundaryName, int] = {
            "kernel-end": 0,
            "inherited-end": inherited,
            "branch-history-end": min(max(spec.turn_start, inherited), len(history)),
            "request-end": len(history),
        }
        marking = choose_markers(transcript.steps, ends, spec)
        pieces: list[bytes | memoryview] = [*transcript.pieces]
        for slot in reversed(marking.markers):
            piece = memoryview(pieces[slot.piece])
            pieces[slot.piece : slot.piece + 1] = (
                piece[: -slot.from_end],
                marking.json,
                piece[-slot.from_end :],
            )
        body = b"".join([*pieces, encoder.joint(transcript.steps[-1].role, None), closing])
        renews = marking.markers if route.facts.caching == "markers" else sends(route, "prompt_cache_options")
        return Compiled(
            url=api.url(base_url),
            headers=api.headers(route, _with_late_betas(spec)),
            body=body,
            manifest=_manifest(transcript, kernel, spec, ends, marking),
            prefix_hashes=tuple(transcript.hashes),
            fields_offset=len(body) - len(closing),
            can_ping=route.facts.can_prewarm and bool(renews),
        )


def cache_key(route: Route, kernel: Kernel, *, task_namespace: str, workspace_namespace: str) -> str | None:
    """Where the key partitions the cache, a key per task would stop tasks from sharing their kernel."""
    if route.facts.cache_key == "none":
        return None
    namespace = workspace_namespace if route.facts.cache_key == "partitions" else task_namespace
    return (
        "promptfreeze_"
        + digest_json([route.model, kernel.system, namespace, digest(tools_json(kernel))])[:32]
    )


def _destination(route: Route) -> tuple[Api, str]:
    if route.api is None:
        raise Refusal(
            Reason.INVALID_ROUTE,
            f"Route {route.label} has no api, so it can only report usage. "
            f"To send, set api to one of {', '.join(PATH_ENDINGS)}.",
        )
    if route.base_url is None:
        raise Refusal(Reason.INVALID_ROUTE, f"Route {route.label} needs a baseUrl for {route.api}.")
    if is_redacted(route.base_url):
        message = f"The base URL of {route.label} may hold a token, so it was not stored. Mend config.toml."
        raise Refusal(Reason.CONFIG_INVALID, message)
    return api_named(route.api), route.base_url


def _with_late_betas(spec: RequestSpec) -> RequestParams:
    return spec.params.model_copy(update={"betas": [*(spec.params.betas or ()), *spec.late_betas]})


def _closing(fields: JsonObject) -> bytes:
    return b"," + orjson.dumps(fields)[1:]


def _with_extras(fields: JsonObject, extras: JsonObject) -> JsonObject:
    for name, value in extras.items():
        ours = fields.get(name)
        if name in _OWNED_FIELDS:
            raise Refusal(Reason.INVALID_PARAMS, f"extraBody cannot set {name!r}, which promptfreeze owns.")
        if ours is None or name in _DEFAULT_FIELDS:
            fields[name] = value
        elif isinstance(ours, dict) and isinstance(value, dict) and not ours.keys() & value.keys():
            fields[name] = ours | value
        else:
            raise Refusal(
                Reason.INVALID_PARAMS, f"extraBody cannot set {name!r}, which comes from the other params."
            )
    return fields


def _check_budget(estimate: int, route: Route) -> None:
    budget = route.facts.input_budget_tokens
    if budget is not None and estimate > budget:
        raise Refusal(
            Reason.INPUT_OVER_BUDGET,
            f"The request has about {tokens(estimate)}, and route {route.label} takes {budget:,}. "
            "Send less, or compact or rewind the thread.",
            estimatedTokens=estimate,
            budgetTokens=budget,
        )


def _manifest(
    transcript: EncodedHistory,
    kernel: Kernel,
    spec: RequestSpec,
    ends: dict[BoundaryName, int],
    marking: Marking,
) -> Manifest:
    boundaries, start = [], 0
    for name, end in ends.items():
        inserted = len(marking.json) * sum(slot.piece <= end for slot in marking.markers)
        boundaries.append(
            Boundary(
                name=name,
                messages=end,
                segment_hash=digest(b"".join(transcript.digests[start : end + 1])),
                prefix_hash=transcript.hashes[end],
                estimated_tokens=transcript.tokens[end],
                byte_offset=transcript.steps[end].size + inserted,
            )
        )
        start = end + 1
    return Manifest(
        contract_version=CONTRACT_VERSION,
        route=spec.route.info(),
        tools_hash=transcript.tools_hash,
        system_hash=transcript.system_hash,
        params_hash=_params_hash(kernel, spec),
        boundaries=boundaries,
        markers=list(marking.markers.values()),
        cache_key=sent_cache_key(spec),
        estimated_tokens=transcript.tokens[-1],
        eligibility=eligibility_of(spec.route.facts, transcript.tokens[-1], bool(marking.markers)),
        withheld=_withheld(transcript.steps, kernel, spec, ends) if spec.route.rollout == "observe" else None,
    )


def _withheld(
    steps: Sequence[Step], kernel: Kernel, spec: RequestSpec, ends: dict[BoundaryName, int]
) -> Withheld:
    enabled = evolve(spec, route=evolve(spec.route, rollout="enabled"))
    fields = api_named(spec.route.api).encoder.fields
    return Withheld(
        markers=list(choose_markers(steps, ends, enabled).markers.values()),
        fields=sorted(fields(kernel, enabled).keys() - fields(kernel, spec).keys()),
    )


def cached_params(params: RequestParams) -> RequestParams:
    """Those whose change costs a miss."""
    extras = params.extra_body and (cache_settings(params.extra_body) or None)
    return params.model_copy(update={"max_output_tokens": None, "extra_body": extras})


def _params_hash(kernel: Kernel, spec: RequestSpec) -> str:
    def hashed(params: RequestParams) -> str:
        given = params.model_dump(exclude_none=True, exclude={"max_output_tokens", "betas"})
        settings = [given, sorted(set(params.betas or ())), kernel.parallel_tool_calls]
        return digest(orjson.dumps(settings, option=orjson.OPT_SORT_KEYS))

    # Version 0.1.0 stored a hash of all of `extraBody`, which must not look like a change.
    if spec.params.extra_body and (whole := hashed(spec.params)) == spec.previous_params_hash:
        return whole
    return hashed(cached_params(spec.params))


def eligibility_of(facts: Facts, estimate: int, marked: bool) -> Eligibility:
    if facts.caching == "none":
        return "no-cache"
    if facts.caching == "markers" and not marked:
        return "no-markers"
    return "below-minimum" if estimate < (facts.min_cached_tokens or 0) else "eligible"
