"""Says what a provider's error means, and what may be done about it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from math import isfinite
from typing import Literal, NamedTuple

import orjson
from attrs import evolve

from promptfreeze.core.request import Failure
from promptfreeze.core.routes import LATE_UPDATES
from promptfreeze_protocol.errors import Reason
from promptfreeze_protocol.models.base import JsonObject

from .counts import objects

_LONGEST_DETAIL = 1_000
_SEARCHED = 20_000


def _any_of(*fragments: str) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, fragments)))


# Each is searched for in an error's codes and message together, in lower case.
_SPEND_CAP = _any_of(
    "spend_limit_reached",
    "you have reached your specified",
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "billing_error",
    "credit balance is too low",
)
_OVERFLOW = _any_of(
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "request_json_values_limit_exceeded",
    "document_text_limit_exceeded",
    "too many images",
    "too much media",
    "prompt is too long",
    "input is too long",
    "maximum context length",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the available context size",
    "longer than the model's context length",
    "input tokens exceed the configured limit",
    "exceeds the maximum number of tokens",
    "maximum prompt length is",
    "exceeded model token limit",
    "reduce the length of the messages",
    "context window exceeds limit",
    "model_context_window_exceeded",
    "prompt exceeds max length",
    "range of input length should be",
    "too large for model with",
    "greater than the context length",
)
_PAIRING = _any_of(
    "ids were found without",
    "was found without a corresponding",
    "ids must be unique",
    "unexpected `tool_use_id` found",
    "must be followed by tool messages",
    "must be a response to a preceeding message",
    "must be a response to a preceding message",
    "no tool output found for",
    "no tool call found for function call output",
)
_REASONING = _any_of(
    "was provided without its required",
    "invalid_encrypted_content",
    "cannot be modified",
    "bound to a different conversation",
    "invalid `signature` in `thinking`",
    "invalid `data` in `redacted_thinking`",
    "items are not persisted when",
)
_BAD_KEY = _any_of("api key not valid", "pass a valid api key")
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|not a valid model|\bmodel\b.{0,200}(?:not exist|not found)|not_found_error.* model: "
)
# A tool may be called "diagnostics" too.
_CACHE_FIELD = re.compile(
    r"\b(prompt_cache_(?:key|options|breakpoint)|cache_control|(?<!function ')(?<!tool ')diagnostics)\b"
)
_LATE_UPDATE = re.compile(
    "inline-tools-|mid-conversation-output-config-|invalid beta flag|tool_addition|additional_tools"
    "|configuration_update"
)
_ATTACHMENT = re.compile(r"(?:\b|_)(?:image|pdf|media)(?:\b|_)")
_RETRY_IN = re.compile(r"retry in (\d{1,9}(?:\.\d+)?)(m?s)\b")
_DAILY_QUOTA = re.compile("PerDay|Daily")
_TTL_ORDER = "must not come after a ttl='5m'"
# After HTTP 200, only the body says what the status would have been.
_STATUS_BY_CODE = (
    (_any_of("rate_limit", "slow_down", "throttling"), 429),
    (_any_of("authentication_error", "invalid_api_key"), 401),
    (_any_of("permission_error"), 403),
    (_any_of("image", "data_residency_mismatch"), 400),
    (_any_of("not_found"), 404),
    (_any_of("overloaded", "server_error", "api_error", "timeout"), 500),
    (_any_of("invalid", "exceed", "too_large", "policy"), 400),
)


class _Said(NamedTuple):
    message: str
    codes: str = ""
    param: str = ""
    status: int | None = None
    retry_after: float | None = None
    is_out_for_the_day: bool = False


def read_error(
    api: str | None,
    status: int | None,
    headers: Mapping[str, str],
    body: str | bytes | JsonObject | None,
    now: float,
) -> Failure:
    """Resellers pass on other APIs' errors, so every wording is recognised whatever `api` is."""
    return evolve(_classify(api, status, headers, body, now), rejected=is_rejection(status or 0))


def is_rejection(status: int) -> bool:
    """After a timeout or another server error, the model may have run."""
    return (300 <= status < 500 and status != 408) or status in (503, 529)


def _classify(
    api: str | None,
    status: int | None,
    headers: Mapping[str, str],
    body: str | bytes | JsonObject | None,
    now: float,
) -> Failure:
    headers = {name.lower(): value for name, value in headers.items()}
    said = _read_body(body)
    if status is None and not said.codes and said.status is None:
        detail = f"The connection to the provider failed. {_shortened(said.message)}".strip()
        return Failure("transient", Reason.CONNECTION_FAILED, detail)
    heading = f"The provider answered HTTP {status}" if status and status >= 300 else "The provider failed"
    if status is None or status < 300:
        status = said.status or next((code for sign, code in _STATUS_BY_CODE if sign.search(said.codes)), 500)
    text = f"{said.codes} {said.param} {said.message[:_SEARCHED]}".lower()
    detail = f"{heading}: {_shortened(said.message) or 'it gave no reason.'}"

    if status == 402 or _SPEND_CAP.search(text):
        return Failure("permanent", Reason.SPEND_CAP, detail)
    if status == 413 or (status != 429 and _OVERFLOW.search(text)):
        return Failure("overflow", Reason.CONTEXT_OVERFLOW, detail)
    if status in (400, 404, 422) and (recoverable := _recoverable(text, said.param, detail)):
        return recoverable
    reason = _reason(status, text)
    if status == 404 and reason != Reason.UNKNOWN_MODEL:
        detail += f" Check that the route's baseUrl serves {api}."
    if status in (400, 422) and _ATTACHMENT.search(text):
        detail += " Every later request holds the same attachment: edit its turn, or rewind to before it."
    retries = {"true": True, "false": False}.get(
        headers.get("x-should-retry", ""),
        (status in (408, 409, 429) or status >= 500) and not said.is_out_for_the_day,
    )
    kind: Literal["transient", "permanent"] = "transient" if retries else "permanent"
    hint = _retry_hint(headers, now)
    return Failure(kind, reason, detail, retry_after=said.retry_after if hint is None else hint)


def _recoverable(text: str, param: str, detail: str) -> Failure | None:
    if _PAIRING.search(text):
        return Failure("tool_pairing", Reason.PROVIDER_ERROR, detail)
    if _REASONING.search(text):
        return Failure("reasoning", Reason.PROVIDER_ERROR, detail)
    if named := _CACHE_FIELD.search(text):
        field = named[1]
    elif _TTL_ORDER in text or "cannot be set for empty text blocks" in text:
        field = "cache_control"
    elif _LATE_UPDATE.search(text):
        field = LATE_UPDATES
    elif param == "ttl":
        field = "prompt_cache_options"
    else:
        return None
    return Failure("cache_field", Reason.PROVIDER_ERROR, detail, field=field)


def _reason(status: int, text: str) -> Reason:
    # Gemini refuses a key with HTTP 400.
    if (status in (401, 403) and "model_not_found" not in text) or _BAD_KEY.search(text):
        return Reason.KEY_REJECTED
    if status == 429:
        return Reason.RATE_LIMITED
    return Reason.UNKNOWN_MODEL if status < 500 and _UNKNOWN_MODEL.search(text) else Reason.PROVIDER_ERROR


def _read_body(body: str | bytes | JsonObject | None) -> _Said:
    value: object = body
    if isinstance(body, str | bytes):
        try:
            value = orjson.loads(body)
        except orjson.JSONDecodeError:
            return _Said(body if isinstance(body, str) else body.decode(errors="replace"))
    if isinstance(value, list) and value:  # Gemini
        value = value[0]
    error = (value.get("error") or value) if isinstance(value, dict) else value
    if not isinstance(error, dict):
        return _Said(_words(error))
    details, metadata, code = error.get("details"), error.get("metadata"), error.get("code")
    codes = (error.get("type"), code, details.get("error_code") if isinstance(details, dict) else None)
    # OpenRouter keeps the maker's own error in `metadata.raw`.
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    message = " ".join(
        _words(part) for part in (error.get("message") or error.get("detail"), upstream) if part
    )
    named = " ".join(code for code in codes if isinstance(code, str)).lower()
    # Gemini says in the body, not in a header, how long to wait and which quota ran out.
    delays = "".join(f" retry in {_words(each.get('retryDelay'))}" for each in objects(details))
    wait = _RETRY_IN.search(f"{delays} {message[:_SEARCHED]}")
    quotas = [_words(v.get("quotaId")) for each in objects(details) for v in objects(each.get("violations"))]
    return _Said(
        retry_after=float(wait[1]) / (1000 if wait[2] == "ms" else 1) if wait else None,
        is_out_for_the_day=any(map(_DAILY_QUOTA.search, quotas)),
        message=message or named,
        codes=named,
        param=_words(error.get("param")),
        status=int(_words(code)) if re.fullmatch("[45][0-9][0-9]", _words(code)) else None,
    )


def _words(value: object) -> str:
    try:
        return str(value or "")
    except RecursionError:
        return ""


def _shortened(message: str) -> str:
    """Cut between words, so that an echoed key is either whole, and can be hidden, or gone."""
    words = "".join(c if c.isprintable() else " " for c in message[: _LONGEST_DETAIL + 1]).split()
    return " ".join([*words[:-1], "…"] if len(message) > _LONGEST_DETAIL else words)


def _retry_hint(headers: Mapping[str, str], now: float) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) / per_second
            if isfinite(seconds) and seconds >= 0:
                return seconds
    if "retry-after" not in headers:
        return None
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(headers["retry-after"])
    except (ValueError, OverflowError):
        return None
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now, 0)
