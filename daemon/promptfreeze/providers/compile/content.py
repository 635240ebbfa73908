"""Reduces a message's parts to what every API accepts, and estimates their tokens."""

import re
from base64 import b64decode
from collections.abc import Iterable, Sequence

import orjson

from promptfreeze.core.hashing import digest, estimate_tokens
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import (
    FilePart,
    ImagePart,
    InputPart,
    Part,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)

PDF = "application/pdf"
# Items of OpenAI Responses that hold both a call and its result.
HOSTED_CALLS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "tool_search_call",
    "tool_search_output",
)
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")

# Providers scale a large image down to about this, and read a PDF page as its text plus a picture.
IMAGE_TOKENS = 1_500
_PAGE_TOKENS = 2_000
_PAGE = re.compile(rb"/Type\s*/Page\b")
_BYTES_PER_PAGE = 100_000
_MOST_OPAQUE_TOKENS = 32_000


def unsupported(message: str) -> Refusal:
    return Refusal(Reason.UNSUPPORTED_CONTENT, message)


def user_parts(parts: Iterable[Part]) -> list[InputPart]:
    """Text that is not blank, images, and PDFs."""
    kept: list[InputPart] = []
    for part in parts:
        if part.type == "text":
            kept += [part] if part.text.strip() else []
        elif part.type == "image":
            kept.append(_image(part))
        elif part.type == "file":
            kept.append(_file(part))
        elif part.type != "opaque":
            raise unsupported(f"A user's message cannot hold a {part.type} part.")
    return kept


def _image(image: ImagePart) -> ImagePart:
    if image.url and not image.url.lower().startswith(("http://", "https://")):
        raise unsupported("A provider can fetch an image only by http or https. Send its data instead.")
    if image.data and image.media_type not in _IMAGE_TYPES:
        raise unsupported(
            f"An image of type {image.media_type} cannot be sent. Use {', '.join(_IMAGE_TYPES)}."
        )
    return image


def _file(file: FilePart) -> InputPart:
    if file.text is not None:
        return TextPart(text=f"<file name={orjson.dumps(file.name).decode()}>\n{file.text}\n</file>")
    if file.media_type in _IMAGE_TYPES and file.data:
        return ImagePart(media_type=file.media_type, data=file.data)
    if file.media_type not in (None, PDF):
        raise unsupported(
            f"A file of type {file.media_type} cannot be sent as data. Send its text, or a PDF."
        )
    return file


def assistant_parts(parts: Iterable[Part], *, own: bool, keeps_reasoning: bool) -> list[Part]:
    """`own` says that the model which wrote them is the one that will read them."""
    kept: list[Part] = []
    for part in parts:
        if part.type == "opaque":
            kept += [part] if own and (keeps_reasoning or not part.reasoning) else []
        elif part.type == "text" or part.type == "toolCall":
            if part.type == "toolCall" or part.text.strip():
                kept.append(part.model_copy(update={"native": None}) if part.native and not own else part)
        else:
            raise unsupported(f"No API takes a {part.type} part in an assistant's message.")
    # The answer was cut while the model was thinking. Reasoning is refused without what it led to.
    while kept and is_thought(kept[-1]):
        kept.pop()
    return kept


def is_thought(part: Part) -> bool:
    """Reasoning itself, and not a hosted call that is tied to some."""
    return part.type == "opaque" and part.reasoning and part.block.get("type") not in HOSTED_CALLS


def result_parts(result: ToolResultPart, *, flags_error: bool = False) -> list[InputPart]:
    """Never empty. `flags_error` is for where no field can say that a tool failed."""
    content = result.content
    parts = user_parts([TextPart(text=content)] if isinstance(content, str) else content)
    flag = [TextPart(text="The tool failed.")] if flags_error and result.is_error else []
    return [*flag, *parts] or [TextPart(text="(no output)")]


def joined_text(parts: Sequence[Part]) -> str:
    return "\n\n".join(part.text for part in parts if part.type == "text")


def data_url(part: ImagePart | FilePart) -> str:
    if part.type == "file":
        return f"data:{PDF};base64,{part.data}"
    return part.url or f"data:{part.media_type};base64,{part.data}"


def derived_call_id(seed: str) -> str:
    return f"call_{digest(seed)[:24]}"


def json_object(text: str | bytes) -> JsonObject | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def call_input(call: ToolCallPart) -> JsonObject:
    """Broken arguments are wrapped: many servers refuse them, and the model should see its mistake."""
    if call.input or not call.arguments or not call.arguments.strip():
        return call.input
    parsed = json_object(call.arguments)
    return {"invalid_json": call.arguments} if parsed is None else parsed


def call_arguments(call: ToolCallPart) -> str:
    if call.arguments and json_object(call.arguments) is not None:
        return call.arguments
    return orjson.dumps(call_input(call)).decode()


def estimated_tokens(part: Part) -> int:
    match part.type:
        case "text" | "quote":
            return estimate_tokens(part.text)
        case "image":
            return IMAGE_TOKENS
        case "file":
            return pdf_tokens(part.data or "")
        case "toolCall":
            return estimate_tokens(part.name + call_arguments(part))
        case "toolResult":
            return sum(map(estimated_tokens, result_parts(part)))
        case "opaque":
            # It may hold a generated image or another blob that is not read as text.
            return min(estimate_tokens(orjson.dumps(part.block)), _MOST_OPAQUE_TOKENS)


def pdf_tokens(data: str) -> int:
    try:
        pdf = b64decode(data)
    except ValueError:
        raise unsupported("A file's data must be base64.") from None
    # Page objects cannot be counted when they are compressed.
    return _PAGE_TOKENS * (len(_PAGE.findall(pdf)) or len(pdf) // _BYTES_PER_PAGE + 1)
