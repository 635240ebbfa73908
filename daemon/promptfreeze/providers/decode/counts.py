"""Takes token counts out of a usage object, and checks that they fit together."""

from collections.abc import Iterable

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.usage import Usage

MORE_READ_THAN_SENT = "more tokens were read from the cache than the prompt has"
_MOST_TOKENS = 10**12
_LABELS = ("service_tier", "speed", "inference_geo", "model")


def unusable(problem: str) -> Refusal:
    return Refusal(Reason.INVALID_PARAMS, f"usage is not usable: {problem}.")


def count(raw: JsonObject, *paths: str) -> int | None:
    """The first count above 0 at these dotted paths. Proxies fill the names that they do not use with 0."""
    found = None
    for path in paths:
        value = raw.get(path)
        if "." in path:
            value = raw
            for key in path.split("."):
                value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            continue
        if type(value) not in (int, float):
            raise unusable(f"{path} is not a number")
        if not 0 <= value <= _MOST_TOKENS or value % 1:
            raise unusable(f"{path} is not a count of tokens")
        if found := int(value):
            break
    return found


def total(counts: Iterable[int | None]) -> int | None:
    known = [each for each in counts if each is not None]
    return sum(known) if known else None


def objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def checked_usage(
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
    doubt = _why_impossible(prompt, read or 0, written or 0, long_written or 0)
    if doubt:
        read = written = None
    labels: JsonObject = {name: raw[name][:200] for name in _LABELS if isinstance(raw.get(name), str)}
    return Usage(
        prompt_tokens=prompt,
        read_tokens=read,
        written_tokens=written,
        long_written_tokens=None if written is None else long_written,
        output_tokens=output,
        reported_cost=_reported_cost(raw),
        doubt=doubt,
        **labels,
    )


def _why_impossible(prompt: int, read: int, written: int, long_written: int) -> str | None:
    if read > prompt:
        return MORE_READ_THAN_SENT
    if read + written > prompt:
        return f"{read:,} tokens were read and {written:,} written, in a prompt of {prompt:,}"
    if long_written > written:
        return f"{long_written:,} tokens were written with the longer TTL, out of {written:,} written"
    return None if prompt else "the prompt has no tokens"


def _reported_cost(raw: JsonObject) -> float | None:
    """With the user's own key for the maker, OpenRouter's `cost` is only its fee."""
    shares = [raw.get("cost")]
    if raw.get("is_byok"):
        details = raw.get("cost_details")
        shares.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    known = [share for share in shares if isinstance(share, int | float) and 0 <= share < _MOST_TOKENS]
    return sum(known) if len(known) == len(shares) else None
