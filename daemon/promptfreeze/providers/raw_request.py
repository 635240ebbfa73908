"""A request body that another program wrote, in the parts that a cache tells apart. Any JSON is taken."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import frozen

from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.base import JsonObject

from .compile.content import IMAGE_TOKENS, pdf_tokens

MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")
BETAS = "anthropic-beta"
# One list serves every API, since resellers take each other's fields. Stored hashes depend on its order.
CACHE_SETTINGS = (
    "output_config",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "service_tier",
    "speed",
    "text",
    "thinking",
    "tool_choice",
    "verbosity",
)
"""The top-level fields whose change costs a miss."""
SERVER_CACHE_SETTINGS = ("cache_salt", "chat_template_kwargs", "enable_thinking", "provider")
"""The same, of self-hosted servers and resellers."""

_LONG_TTLS = ("1h", "12h")
_SYSTEM_ROLES = ("system", "developer")
_IMAGE_TYPES = ("image", "image_url", "input_image")
# Claude Code opens its system prompt with a line for the provider's billing, which the model never sees.
_BILLING_LINE = "x-anthropic-billing-header:"

Path = tuple[str | int, ...]


class Located(NamedTuple):
    path: Path
    """The keys that lead to it from the body. It ends in a name where a string stands for a list."""
    value: Any
    """The body's own value, with its markers."""


@frozen(eq=False)
class RawRequest:
    model: str | None
    tools: list[Located]
    """Without the deferred ones, which are not part of the prefix."""
    system: list[Located]
    """Its blocks, with those of the system messages that open the history."""
    messages: list[Located]
    settings: JsonObject
    """Those that cost a miss, by field or header."""
    marked: bool
    """The request as a whole has a marker, which the provider puts on the last block."""
    long_ttl: bool
    """The request as a whole asks for it. A block's marker can too."""
    billing_line: object
    """Left out of `system`, since Anthropic's API takes it out."""
    explicit_only: bool
    """It turns off the entry that OpenAI writes without a marker."""
    continues: str | None
    """The id of the response that `messages` follow, where the provider keeps the history."""


def read_parts(
    body: JsonObject, headers: Mapping[str, str], *, system: str, messages: str, continues: object
) -> RawRequest:
    """`system` and `messages` name the fields that hold them."""
    tools = [tool for tool in _located(body, "tools") if not field_of(tool.value, "defer_loading")]
    blocks = _located(body, system)
    billing_lines = [block.value for block in blocks if is_billing_line(block.value)]
    blocks = [block for block in blocks if not is_billing_line(block.value)]
    items, head = _located(body, messages), 0
    for item in items:
        if field_of(item.value, "type") == "additional_tools":
            tools += _located(item.value, "tools", item.path)
        elif field_of(item.value, "role") in _SYSTEM_ROLES:
            blocks += _located(item.value, "content", item.path)
        else:
            break
        head += 1
    betas = sorted(beta.strip() for beta in headers.get(BETAS, "").split(",") if beta.strip())
    model, marker = body.get("model"), marker_of(body)
    return RawRequest(
        model=model if isinstance(model, str) and model else None,
        tools=tools,
        system=blocks,
        messages=items[head:],
        settings=cache_settings(body) | ({BETAS: betas} if betas else {}),
        marked=bool(marker),
        long_ttl=has_long_ttl(marker) or has_long_ttl(body.get("prompt_cache_options")),
        billing_line=next(iter(billing_lines), None),
        explicit_only=field_of(body.get("prompt_cache_options"), "mode") == "explicit",
        continues=continues if isinstance(continues, str) else None,
    )


def cache_settings(fields: JsonObject) -> JsonObject:
    names = (*CACHE_SETTINGS, *SERVER_CACHE_SETTINGS)
    return {name: fields[name] for name in names if fields.get(name) is not None}


def marker_of(holder: JsonObject) -> object:
    return holder.get("cache_control") or holder.get("prompt_cache_breakpoint")


def has_long_ttl(marker: object) -> bool:
    return field_of(marker, "ttl") in _LONG_TTLS


def is_answer(item: object) -> bool:
    """Whether the model wrote this item of a history."""
    role, kind = field_of(item, "role"), str(field_of(item, "type"))
    return role == "assistant" or (role is None and kind.endswith(("reasoning", "_call")))


def is_image(block: JsonObject) -> bool:
    return block.get("type") in _IMAGE_TYPES


def attachment_tokens(block: JsonObject) -> int | None:
    """For an image or an inline PDF, whose bytes say little of their cost. None for any other block."""
    if is_image(block):
        return IMAGE_TOKENS
    match block:
        case (
            {"type": "document", "source": {"type": "base64", "data": str(data)}}
            | {"type": "file", "file": {"file_data": str(data)}}
            | {"type": "input_file", "file_data": str(data)}
        ):
            try:
                return pdf_tokens(data.rpartition(",")[2])
            except Refusal:
                return None
    return None


def field_of(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else None


def without(fields: object, *names: str) -> JsonObject:
    return {k: v for k, v in fields.items() if k not in names} if isinstance(fields, dict) else {}


def _located(holder: JsonObject, name: str, at: Path = ()) -> list[Located]:
    value = holder.get(name)
    if isinstance(value, list):
        return [Located((*at, name, index), item) for index, item in enumerate(value)]
    return [Located((*at, name), value)] if value else []


def is_billing_line(block: object) -> bool:
    text = field_of(block, "text") if isinstance(block, dict) else block
    return isinstance(text, str) and text.startswith(_BILLING_LINE)
