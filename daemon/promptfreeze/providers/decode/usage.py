"""Reads any provider's usage object, telling the providers apart by its shape."""

from collections.abc import Callable, Iterable

from pydantic.alias_generators import to_snake

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.usage import Usage

_MOST_TOKENS = 10**12


def read_usage(raw: JsonObject) -> Usage:
    for field, read in _READERS:
        if raw.get(field) is not None:
            return read(raw)
    raise Refusal(
        Reason.INVALID_PARAMS,
        "usage has no input token count. Pass the provider's own usage object unchanged: it has one of "
        f"{', '.join(field for field, _ in _READERS)}.",
    )


def _nonsense(problem: str) -> Refusal:
    return Refusal(Reason.INVALID_PARAMS, f"usage is not usable: {problem}.")


def _count(raw: JsonObject, *paths: str) -> int | None:
    """The count at the first of the dotted paths that has one."""
    for path in paths:
        value: object = raw
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise _nonsense(f"{path} is not a number")
        if not 0 <= value <= _MOST_TOKENS or value % 1:
            raise _nonsense(f"{path} is not a count of tokens")
        return int(value)
    return None


def _sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _usage(
    raw: JsonObject,
    prompt: int | None,
    *,
    read: int | None,
    output: int | None,
    written: int | None = None,
    long_written: int | None = None,
) -> Usage:
    """`prompt` includes what was read and written."""
    prompt = prompt or 0
    if (read or 0) > prompt:
        raise _nonsense(f"it has {read} cached tokens in a prompt of {prompt}")
    if written is not None:
        # Chat's write count is "unadjusted", and may overlap the read.
        written = min(written, prompt - (read or 0))
    labels = {name: raw.get(name) for name in ("service_tier", "speed", "inference_geo")}
    return Usage(
        prompt_tokens=prompt,
        read_tokens=read,
        written_tokens=written,
        long_written_tokens=None if long_written is None or written is None else min(long_written, written),
        output_tokens=output,
        reported_cost=_reported_cost(raw),
        **{name: label for name, label in labels.items() if isinstance(label, str)},
    )


def _reported_cost(raw: JsonObject) -> float | None:
    """With the user's own key for the maker, OpenRouter's `cost` is only its fee."""
    shares = [raw.get("cost")]
    if raw.get("is_byok"):
        details = raw.get("cost_details")
        shares.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    known = [share for share in shares if isinstance(share, int | float) and 0 <= share < _MOST_TOKENS]
    return sum(known) if len(known) == len(shares) else None


def _chat(raw: JsonObject) -> Usage:
    """Also DeepSeek, OpenRouter, vLLM and llama.cpp, and proxies that add Anthropic's names."""
    details = "prompt_tokens_details"
    prompt, output = _count(raw, "prompt_tokens") or 0, _count(raw, "completion_tokens")
    if output is not None:
        # Gemini bills thinking as output, but counts it only in the total.
        output = max(output, (_count(raw, "total_tokens") or 0) - prompt)
    return _usage(
        raw,
        prompt,
        read=_count(
            raw,
            "prompt_cache_hit_tokens",
            f"{details}.cached_tokens",
            "cache_read_input_tokens",
            "timings.cache_n",
        ),
        written=_count(
            raw,
            f"{details}.cache_write_tokens",
            f"{details}.created_cache_tokens",
            "cache_creation_input_tokens",
        ),
        output=output,
    )


def _responses_or_anthropic(raw: JsonObject) -> Usage:
    details = "input_tokens_details"
    if raw.get(details) is None:
        return _anthropic(raw)
    return _usage(
        raw,
        _count(raw, "input_tokens"),
        read=_count(raw, f"{details}.cached_tokens"),
        written=_count(raw, f"{details}.cache_write_tokens"),
        long_written=_count(raw, f"{details}.cache_write_tokens_details.ttl_12h_tokens"),
        output=_count(raw, "output_tokens"),
    )


def _anthropic(raw: JsonObject) -> Usage:
    # A server-side compaction is billed, but left out of the top-level counts.
    steps = [raw, *(step for step in _objects(raw.get("iterations")) if step.get("type") == "compaction")]

    def total(path: str) -> int | None:
        return _sum(_count(step, path) for step in steps)

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return _usage(
        raw,
        _sum((total("input_tokens"), read, written)),
        read=read,
        written=written,
        long_written=total("cache_creation.ephemeral_1h_input_tokens"),
        output=total("output_tokens"),
    )


def _bedrock(raw: JsonObject) -> Usage:
    read, written = _count(raw, "cacheReadInputTokens"), _count(raw, "cacheWriteInputTokens")
    by_ttl = _objects(raw.get("cacheDetails"))
    return _usage(
        raw,
        _sum((_count(raw, "inputTokens"), read, written)),
        read=read,
        written=written,
        long_written=_sum(_count(part, "inputTokens") if part.get("ttl") == "1h" else 0 for part in by_ttl),
        output=_count(raw, "outputTokens"),
    )


def _gemini(raw: JsonObject) -> Usage:
    """Both `generateContent` and Interactions."""
    raw = {to_snake(key): value for key, value in raw.items()}
    prompt = _count(raw, "prompt_token_count", "total_input_tokens")
    answer = _count(raw, "candidates_token_count", "response_token_count", "total_output_tokens")
    return _usage(
        raw,
        _sum((prompt, _count(raw, "tool_use_prompt_token_count", "total_tool_use_tokens"))),
        # Protocol Buffers leave a zero out of their JSON, so here absence does mean zero.
        read=_count(raw, "cached_content_token_count", "total_cached_tokens") or 0,
        output=_sum((answer, _count(raw, "thoughts_token_count", "total_thought_tokens"))),
    )


def _llama_timings(raw: JsonObject) -> Usage:
    read = _count(raw, "cache_n")
    return _usage(raw, _sum((_count(raw, "prompt_n"), read)), read=read, output=_count(raw, "predicted_n"))


_READERS: tuple[tuple[str, Callable[[JsonObject], Usage]], ...] = (
    ("prompt_tokens", _chat),
    ("input_tokens", _responses_or_anthropic),
    ("inputTokens", _bedrock),
    ("promptTokenCount", _gemini),
    ("prompt_token_count", _gemini),
    ("total_input_tokens", _gemini),
    ("totalInputTokens", _gemini),
    ("prompt_n", _llama_timings),
)
