from typing import get_args

import pytest
from anthropic.types import ErrorType
from openai.types.responses import ResponseError

from promptfreeze.core.request import Failure
from promptfreeze.core.retry import retry_delay
from promptfreeze.providers.decode.decoder import read_error


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def meaning(status, body, headers=None):
    failure = read_error("openai-chat", status, headers or {}, body, now=0)
    return failure.field or failure.kind, failure.reason


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (error("`tool_use` ids were found without `tool_result` blocks"), "tool_pairing"),
        (error("unexpected `tool_use_id` found in `tool_result` blocks"), "tool_pairing"),
        (error("'tool_calls' must be followed by tool messages"), "tool_pairing"),
        (error("role 'tool' must be a response to a preceeding message"), "tool_pairing"),
        (error("No tool output found for function call call_1."), "tool_pairing"),
        (error("No tool call found for function call output with call_id c."), "tool_pairing"),
        (error("No tool output found for custom tool call call_1."), "tool_pairing"),
        (error("`web_search` tool use with id `s` was found without a corresponding block"), "tool_pairing"),
        (error("`server_tool_use` ids must be unique"), "tool_pairing"),
        (error("Invalid `data` in `redacted_thinking` block"), "reasoning"),
        (error("Item 'rs_1' was provided without its required following item."), "reasoning"),
        (error(code="invalid_encrypted_content"), "reasoning"),
        (error("`thinking` blocks cannot be modified"), "reasoning"),
        (error("This block is bound to a different conversation"), "reasoning"),
        (error("Provider error", metadata={"raw": "bound to a different conversation"}), "reasoning"),
        (error("A maximum of 4 blocks with cache_control may be provided."), "cache_control"),
        (error("a ttl='1h' block must not come after a ttl='5m' block"), "cache_control"),
        (error("cache_control cannot be set for empty text blocks"), "cache_control"),
        (error("diagnostics: Extra inputs are not permitted"), "diagnostics"),
        (error(code="string_above_max_length", param="prompt_cache_key"), "prompt_cache_key"),
        (error("prompt_cache_options is not supported on this model"), "prompt_cache_options"),
        (
            error("Unknown parameter: 'input[0].content[0].prompt_cache_breakpoint'."),
            "prompt_cache_breakpoint",
        ),
        (error("Invalid value: '12h'.", param="prompt_cache_options.ttl"), "prompt_cache_options"),
        (error("speed: Extra inputs are not permitted"), "permanent"),
        (error("Invalid schema for function 'get_diagnostics'"), "permanent"),
        (error("Invalid schema for function 'diagnostics'"), "permanent"),
        (error("role 'system' is not supported on this model"), "permanent"),
        (error(details={"error_code": "tool_name_conflict"}), "permanent"),
    ],
)
def test_rejections(body, expected):
    assert meaning(400, body) == (expected, "provider_error")


@pytest.mark.parametrize(
    ("status", "body", "kind", "reason"),
    [
        *((status, "<html>", "transient", "provider_error") for status in (408, 409, 500, 503, 529)),
        (429, error(code="slow_down"), "transient", "rate_limited"),
        (429, error(details={"error_code": "ramp_limit_exceeded"}), "transient", "rate_limited"),
        (429, error(details={"error_code": "enforced_spend_limit_reached"}), "permanent", "spend_cap"),
        (429, error(type="insufficient_quota"), "permanent", "spend_cap"),
        (429, error(code="credit_balance_exhausted"), "permanent", "spend_cap"),
        (429, error(code="organization_spend_limit_exceeded"), "permanent", "spend_cap"),
        (429, error(code="project_spend_limit_exceeded"), "permanent", "spend_cap"),
        (429, error(code="organization_usage_limit_exceeded"), "permanent", "spend_cap"),
        *(
            (status, error(details={"error_code": f"{whose}_spend_limit_reached"}), "permanent", "spend_cap")
            for status in (400, 429)
            for whose in ("contract", "linked_organization")
        ),
        (400, error("You have reached your specified API usage limits."), "permanent", "spend_cap"),
        (400, [error("API key not valid.", code=400)], "permanent", "key_rejected"),
        (404, error("Items are not persisted when `store` is set to false."), "reasoning", "provider_error"),
        (400, error(details={"error_code": "document_text_limit_exceeded"}), "overflow", "context_overflow"),
        (400, error("too many images and documents: 601 + 0 > 600"), "overflow", "context_overflow"),
        (400, error("The input is longer than the model's context length"), "overflow", "context_overflow"),
        (402, None, "permanent", "spend_cap"),
        (401, b"\xff", "permanent", "key_rejected"),
        (404, error("model: claude-x", type="not_found_error"), "permanent", "unknown_model"),
        (404, error(code="model_not_found"), "permanent", "unknown_model"),
        (404, "Not Found", "permanent", "provider_error"),
        (413, None, "overflow", "context_overflow"),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "overflow", "context_overflow"),
        (400, error(type="exceed_context_size_error", code=400), "overflow", "context_overflow"),
        (None, None, "transient", "connection_failed"),
        (None, "ECONNRESET", "transient", "connection_failed"),
        (200, {"type": "error", **error(type="overloaded_error")}, "transient", "provider_error"),
        (None, error(type="rate_limit_error"), "transient", "rate_limited"),
        (200, error(code=429), "transient", "rate_limited"),
        (200, error(type="invalid_request_error"), "permanent", "provider_error"),
        (200, {"type": "error", "code": "server_error", "message": "No."}, "transient", "provider_error"),
        (200, error(code="context_length_exceeded"), "overflow", "context_overflow"),
        (200, error(code="insufficient_quota"), "permanent", "spend_cap"),
    ],
)
def test_statuses(status, body, kind, reason):
    assert meaning(status, body) == (kind, reason)


def test_of_the_sdks_errors_after_http_200_only_passing_ones_are_retried():
    codes = [*get_args(ErrorType), *get_args(ResponseError.model_fields["code"].annotation)]
    assert {code for code in codes if meaning(200, error(code=code))[0] == "transient"} == {
        *("rate_limit_error", "timeout_error", "api_error", "overloaded_error"),
        *("conflict_error", "memory_path_conflict_error", "memory_precondition_failed_error"),
        *("server_error", "rate_limit_exceeded", "vector_store_timeout"),
    }


@pytest.mark.parametrize(
    "code", ["image_file_not_found", "failed_to_download_image", "media_download_failed"]
)
def test_a_rejected_attachment_names_the_way_out(code):
    status = 400 if code.startswith("media") else 200
    detail = read_error("openai-responses", status, {}, error(code=code), now=0).detail
    assert "edit its turn" in detail and "baseUrl" not in detail


@pytest.mark.parametrize("field", ["message", "param", "code"])
def test_a_deeply_nested_error_is_read(field):
    deep = "[" * 1020 + "1" + "]" * 1020
    for body in (f'{{"error":{{"{field}":{deep}}}}}', deep):
        assert meaning(500, body) == ("transient", "provider_error")


def test_the_provider_can_overrule_the_status():
    assert meaning(500, None, {"X-Should-Retry": "false"})[0] == "permanent"
    assert meaning(400, None, {"x-should-retry": "true"})[0] == "transient"


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:01:00 GMT"}, 50),
        ({"retry-after": "121"}, None),
        *(({"retry-after": nonsense}, 0.5) for nonsense in ("soon", "nan", "-3", "")),
    ],
)
def test_hints(headers, delay):
    assert retry_delay(read_error("openai-chat", 429, headers, None, now=10), tries=1, jitter=0) == delay


def test_backoff():
    failure = Failure("transient", "provider_error", "")
    assert [retry_delay(failure, tries, jitter=1) for tries in (1, 2, 3)] == [0.375, 0.75, None]
    assert retry_delay(Failure("permanent", "spend_cap", "", retry_after=1), 1, 0) is None


def test_a_detail_is_short_and_safe_in_a_terminal():
    detail = read_error("openai-chat", 500, {}, "\x1b[2J" + "word " * 9000, now=0).detail
    assert detail.isprintable() and len(detail) < 1100 and "word" in detail
