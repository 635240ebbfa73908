"""Turns a request into one that only reads, and so renews, its cache entry."""

from promptfreeze_protocol.models.base import JsonObject


def ping_request(api: str | None, body: JsonObject) -> JsonObject | None:
    """The same prefix, unstreamed and with no output; None where the API refuses that for this request.

    Only top-level fields change, and `body` is left as it is. The caller checks `facts.can_prewarm`.
    """
    if api == "anthropic-messages":
        refused = (
            _object(body, "thinking").get("type") == "enabled"
            or _object(body, "output_config").get("format")
            or _object(body, "tool_choice").get("type") in ("any", "tool")
        )
        return None if refused else _without(body, "stream", "diagnostics") | {"max_tokens": 0}
    if api == "openai-responses" and not (body.get("conversation") or body.get("background")):
        options = _without(_object(body, "prompt_cache_options"), "comparison_response_id")
        return _without(body, "stream", "stream_options") | {
            "prompt_cache_options": options | {"prewarm": True}
        }
    return None


def _object(body: JsonObject, name: str) -> JsonObject:
    value = body.get(name)
    return value if isinstance(value, dict) else {}


def _without(fields: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in names}
