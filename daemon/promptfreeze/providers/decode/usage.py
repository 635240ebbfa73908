"""Reads any provider's or library's usage object, telling them apart by its shape."""

from pydantic.alias_generators import to_snake

from promptfreeze.providers.anthropic import usage as anthropic
from promptfreeze.providers.raw_request import field_of
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.usage import Usage

from . import framework_usage
from .counts import MORE_READ_THAN_SENT, checked_usage, count, objects, total, unusable

_DETAILS = "prompt_tokens_details"
_GEMINI_PROMPTS = ("promptTokenCount", "prompt_token_count", "total_input_tokens", "totalInputTokens")
_ANTHROPIC_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def read_usage(raw: JsonObject) -> Usage:
    """For usage that a caller hands in, and can mend: what cannot be read is refused."""
    if (requests := count(raw, "requests") or 0) > 1:
        raise unusable(f"it is the sum of {requests} requests. Report each response's usage on its own")
    usage = _read(raw, {})
    if usage.doubt == MORE_READ_THAN_SENT:
        raise unusable(usage.doubt)
    if name := _unknown_cache_count(raw, usage):
        raise unusable(f"its shape is not known, and {name} would be ignored. Pass the provider's own object")
    return usage


def response_usage(response: JsonObject) -> Usage | None:
    """Of a provider's whole response, which also says who answered, and at which tier."""
    # llama.cpp's timings come even when usage was not asked for.
    raw = response.get("usage") or response.get("timings")
    if not isinstance(raw, dict):
        return None
    try:
        usage = _read(
            {name: response.get(name) for name in ("service_tier", "timings", "model")} | raw, response
        )
    except Refusal:
        # A proxy that takes the cached tokens off a count that never held them.
        counts = (value for holder in (raw, *objects([*raw.values()])) for value in holder.values())
        is_negative = any(type(value) is int and value < 0 for value in counts)
        return Usage(prompt_tokens=0, doubt="a count is below zero") if is_negative else None
    if _unknown_cache_count(raw, usage):
        usage = usage.model_copy(update={"doubt": "the cache counts have names that are not known"})
    return usage


def _read(raw: JsonObject, response: JsonObject) -> Usage:
    usage = _by_shape(raw, response)
    searches = count(raw, "server_tool_use.web_search_requests") or sum(
        map(_is_billed_search, objects(response.get("output")))
    )
    return usage.model_copy(update={"web_searches": searches}) if searches else usage


def _is_billed_search(item: JsonObject) -> bool:
    """OpenAI counts none in its usage. To open a page, or to look within one, is free."""
    if item.get("type") != "web_search_call" or item.get("status") == "failed":
        return False
    return field_of(item.get("action"), "type") in (None, "search")


def _by_shape(raw: JsonObject, response: JsonObject) -> Usage:
    given = {name for name, value in raw.items() if value is not None}

    def has(*names: str) -> bool:
        return not given.isdisjoint(names)

    if has("promptTokens") or (has("prompt_tokens") and raw.keys() <= Usage.model_fields.keys()):
        return framework_usage.our_own(raw)
    if has("prompt_tokens"):
        return _chat(raw)
    if has("input_tokens"):
        if has("input_token_details"):
            return framework_usage.langchain(raw)
        if has("cache_read_tokens", "cache_write_tokens"):
            return framework_usage.pydantic_ai(raw)
        if has("input_tokens_details", "cached_input_tokens", "cached_tokens"):
            return _responses(raw)
        return anthropic.read_usage(raw, response)
    if has("inputTokens"):
        is_ai_sdk = has("inputTokenDetails", "cachedInputTokens") or isinstance(raw["inputTokens"], dict)
        return framework_usage.ai_sdk(raw) if is_ai_sdk else _bedrock(raw)
    if has(*_GEMINI_PROMPTS):
        return _gemini(raw)
    if has("prompt_n"):
        return _llama_timings(raw)
    raise unusable(
        "it has no input token count. Pass the provider's own usage object unchanged, or that of "
        "LangChain, pydantic-ai or the AI SDK"
    )


def _unknown_cache_count(raw: JsonObject, usage: Usage) -> str | None:
    """The name of a count that speaks of the cache, where none that is known does."""
    if usage.read_tokens is not None or usage.written_tokens is not None or usage.doubt:
        return None
    listed = (each for value in raw.values() for each in objects(value))
    for holder in (raw, *objects([*raw.values()]), *listed):
        for name, value in holder.items():
            if "cache" in name.lower() and type(value) in (int, float) and value > 0:
                return name[:60]
    return None


def _chat(raw: JsonObject) -> Usage:
    """Also DeepSeek, Kimi, Qwen, OpenRouter, vLLM and llama.cpp, and proxies that add Anthropic's names."""
    prompt, output = count(raw, "prompt_tokens") or 0, count(raw, "completion_tokens", "output_tokens")
    read = count(
        raw,
        "cache_read_input_tokens",
        "prompt_cache_hit_tokens",
        f"{_DETAILS}.cached_tokens",
        "cached_tokens",
        "num_cached_tokens",
        "cache_read_tokens",
        "timings.cache_n",
    )
    written = count(
        raw,
        "cache_creation_input_tokens",
        f"{_DETAILS}.cache_write_tokens",
        f"{_DETAILS}.cache_creation_tokens",
        f"{_DETAILS}.cache_creation_input_tokens",
        f"{_DETAILS}.created_cache_tokens",
        f"{_DETAILS}.cached_creation_tokens",
        "cache_write_tokens",
    )
    beyond = max(0, (count(raw, "total_tokens") or 0) - prompt - (output or 0))
    outside = _outside_the_prompt(raw, prompt, read or 0, written or 0, beyond)
    if output is not None and beyond != outside:
        # Gemini bills thinking as output, but counts it only in the total.
        output += beyond
    return checked_usage(
        raw,
        prompt + outside,
        read=read,
        written=written,
        long_written=count(
            raw,
            "cache_creation.ephemeral_1h_input_tokens",
            f"{_DETAILS}.cache_creation.ephemeral_1h_input_tokens",
            f"{_DETAILS}.cache_creation_token_details.ephemeral_1h_input_tokens",
            f"{_DETAILS}.cache_write_tokens_details.ttl_12h_tokens",
            "claude_cache_creation_1_h_tokens",
        ),
        output=output,
    )


def _outside_the_prompt(raw: JsonObject, prompt: int, read: int, written: int, beyond: int) -> int:
    """The cached tokens that a proxy left out of `prompt_tokens`, as Anthropic leaves them out.

    `beyond` is what the total has on top of the prompt and the output.
    """
    if beyond and beyond in (written, read + written):
        return beyond
    if read + written <= prompt or not any(raw.get(name) for name in _ANTHROPIC_COUNTS):
        return 0
    return written if read <= prompt else read + written


def _responses(raw: JsonObject) -> Usage:
    details = "input_tokens_details"
    return checked_usage(
        raw,
        count(raw, "input_tokens"),
        read=count(
            raw, f"{details}.cached_tokens", "cached_input_tokens", "cached_tokens", "cache_read_input_tokens"
        ),
        written=count(
            raw, f"{details}.cache_write_tokens", "cache_write_input_tokens", "cache_creation_input_tokens"
        ),
        long_written=count(
            raw,
            f"{details}.cache_write_tokens_details.ttl_12h_tokens",
            "cache_creation.ephemeral_1h_input_tokens",
        ),
        output=count(raw, "output_tokens"),
    )


def _bedrock(raw: JsonObject) -> Usage:
    read, written = count(raw, "cacheReadInputTokens"), count(raw, "cacheWriteInputTokens")
    by_ttl = objects(raw.get("cacheDetails"))
    return checked_usage(
        raw,
        total((count(raw, "inputTokens"), read, written)),
        read=read,
        written=written,
        long_written=total(count(part, "inputTokens") if part.get("ttl") == "1h" else 0 for part in by_ttl),
        output=count(raw, "outputTokens"),
    )


def _gemini(raw: JsonObject) -> Usage:
    """Both `generateContent` and Interactions."""
    raw = {to_snake(key): value for key, value in raw.items()}
    prompt = count(raw, "prompt_token_count", "total_input_tokens")
    answer = count(raw, "candidates_token_count", "response_token_count", "total_output_tokens")
    return checked_usage(
        raw,
        total((prompt, count(raw, "tool_use_prompt_token_count", "total_tool_use_tokens"))),
        # Protocol Buffers leave a zero out of their JSON, so here absence does mean zero.
        read=count(raw, "cached_content_token_count", "total_cached_tokens") or 0,
        output=total((answer, count(raw, "thoughts_token_count", "total_thought_tokens"))),
    )


def _llama_timings(raw: JsonObject) -> Usage:
    read = count(raw, "cache_n")
    prompt = total((count(raw, "prompt_n"), read))
    return checked_usage(raw, prompt, read=read, output=count(raw, "predicted_n"))
