"""Usage as libraries hand it to their users. In each, the input count includes the cached tokens."""

from pydantic import ValidationError

from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.usage import Usage

from .counts import checked_usage, count, total, unusable


def langchain(raw: JsonObject) -> Usage:
    """A message's `usage_metadata`."""
    details = "input_token_details"
    tier = next((name for name in ("priority", "flex") if count(raw, f"{details}.{name}") is not None), None)
    prefix = f"{details}.{tier}_" if tier else f"{details}."
    short, long = (count(raw, f"{details}.ephemeral_{ttl}_input_tokens") for ttl in ("5m", "1h"))
    return checked_usage(
        {"service_tier": tier},
        count(raw, "input_tokens"),
        read=count(raw, f"{prefix}cache_read"),
        # It sets `cache_creation` to 0 where it has the split.
        written=total((short, long)) or count(raw, f"{prefix}cache_creation"),
        long_written=long,
        output=count(raw, "output_tokens"),
    )


def pydantic_ai(raw: JsonObject) -> Usage:
    """A `RequestUsage`. Its `cost` is mostly the library's estimate, and not what anyone charged."""
    return checked_usage(
        {},
        count(raw, "input_tokens"),
        read=count(raw, "cache_read_tokens"),
        written=count(raw, "cache_write_tokens"),
        long_written=count(raw, "cache_write_1h_tokens"),
        output=count(raw, "output_tokens"),
    )


def ai_sdk(raw: JsonObject) -> Usage:
    """Vercel's: a step's `usage`, or the nested form that a middleware sees."""
    nested = isinstance(raw["inputTokens"], dict)
    original = raw["raw"] if isinstance(raw.get("raw"), dict) else {}
    return checked_usage(
        original,
        count(raw, "inputTokens.total" if nested else "inputTokens"),
        read=count(raw, "inputTokens.cacheRead", "inputTokenDetails.cacheReadTokens", "cachedInputTokens"),
        written=count(raw, "inputTokens.cacheWrite", "inputTokenDetails.cacheWriteTokens"),
        long_written=count(
            original,
            "cache_creation.ephemeral_1h_input_tokens",
            "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
        ),
        output=count(raw, "outputTokens.total" if nested else "outputTokens"),
    )


def our_own(raw: JsonObject) -> Usage:
    """A `Usage`, in either spelling."""
    try:
        given = Usage.model_validate(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        raise unusable(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    fields = given.model_dump(by_alias=False)
    usage = checked_usage(
        fields | {"cost": given.reported_cost},
        count(raw, "prompt_tokens", "promptTokens"),
        read=count(fields, "read_tokens"),
        written=count(fields, "written_tokens"),
        long_written=count(fields, "long_written_tokens"),
        # Older versions of the AI SDK and of LangChain differ from it only in this name.
        output=count(raw | fields, "output_tokens", "completionTokens"),
    )
    kept = {"steps": given.steps, "web_searches": count(fields, "web_searches")}
    return usage.model_copy(update=kept | {"doubt": usage.doubt or given.doubt})
