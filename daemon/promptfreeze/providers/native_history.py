"""Reads a conversation that a host kept in an API's own shape."""

from collections.abc import Iterator
from itertools import groupby

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import FilePart, ImagePart, InputPart, Part, TextPart, ToolResultPart
from promptfreeze_protocol.models.threads import ImportedMessage, NativeHistory, Origin

from .answers import as_blocks
from .apis import api_named
from .compile.content import joined_text

_INSTRUCTING = ("system", "developer")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# The task has its own tools and effort.
_SETTINGS = ("additional_tools", "configuration_update")


def read_history(history: NativeHistory) -> Iterator[tuple[int, ImportedMessage]]:
    """Each message, with the place of its first item in the list."""
    api, has_begun = api_named(history.api), False
    origin = Origin(api=history.api, model=history.model) if history.model else None
    said = (each for each in enumerate(history.messages) if each[1].get("type") not in _SETTINGS)
    # Responses lists one answer's reasoning, text and calls as items of their own.
    for is_answer, group in groupby(said, lambda each: _is_answer(each[1])):
        items = list(group)
        index = items[0][0]
        try:
            if is_answer:
                parts = api.read_replayed([item for _, item in items])
                yield index, ImportedMessage(role="assistant", content=parts, origin=origin)
            # Responses lets a message stand between a call and its result, which the others do not.
            for index, item in () if is_answer else sorted(items, key=lambda each: not _is_result(each[1])):
                has_begun |= item.get("role") not in _INSTRUCTING
                if has_begun:
                    yield index, ImportedMessage(role="user", content=_said(item))
            has_begun |= is_answer
        except Refusal as refusal:
            raise Refusal(refusal.reason, f"native.messages.{index}: {refusal.message}") from None
        except (LookupError, TypeError, AttributeError, ValueError):
            message = f"native.messages.{index}: it is not in the form of {history.api}."
            raise Refusal(Reason.INVALID_PARAMS, message) from None


def _is_answer(item: JsonObject) -> bool:
    if "role" in item:
        return bool(item["role"] == "assistant")
    kind = str(item.get("type"))
    return kind == "reasoning" or kind.endswith("_call") or kind in ("tool_search_output", "mcp_list_tools")


def _is_result(item: JsonObject) -> bool:
    return item.get("type") in _OUTPUTS or item.get("role") == "tool"


def _said(item: JsonObject) -> list[Part]:
    """A user's words, tool results, or an instruction in the middle of the conversation."""
    if item.get("type") in _OUTPUTS:
        return [ToolResultPart(call_id=item["call_id"], content=_inputs(item["output"]))]
    if "role" not in item:
        raise _not_portable(f"an item of type {item['type']}")
    if item["role"] == "tool":
        return [ToolResultPart(call_id=item["tool_call_id"], content=_inputs(item["content"] or []))]
    if item["role"] not in ("user", *_INSTRUCTING):
        raise _not_portable(f"a message of role {item['role']}")
    return [
        ToolResultPart(
            call_id=block["tool_use_id"],
            content=_inputs(block.get("content") or []),
            is_error=bool(block.get("is_error")),
        )
        if block["type"] == "tool_result"
        else _input(block)
        for block in as_blocks(item["content"])
    ]


def _inputs(content: str | list[JsonObject]) -> list[InputPart]:
    return [*map(_input, as_blocks(content))]


def _input(block: JsonObject) -> InputPart:
    """The APIs' block types do not clash, so one reader serves them all."""
    kind, source = block["type"], block.get("source") or {}
    file = block.get("file") or block
    if kind in ("text", "input_text"):
        return TextPart(text=block["text"])
    if kind in ("image_url", "input_image") and (url := block.get("image_url")):
        return ImagePart(url=url if isinstance(url, str) else url["url"])
    if kind == "image" and source["type"] in ("base64", "url"):
        return ImagePart(media_type=source.get("media_type"), data=source.get("data"), url=source.get("url"))
    if kind == "document" and source["type"] in ("base64", "text"):
        held = {"text" if source["type"] == "text" else "data": source["data"]}
        return FilePart(name=block.get("title") or "file", media_type=source.get("media_type"), **held)
    if kind == "search_result":
        return FilePart(name=f"{block['title']} ({source})", text=_text_of(block["content"]))
    if kind == "document" and source["type"] == "content":
        return FilePart(name=block.get("title") or "file", text=_text_of(source["content"]))
    if kind in ("file", "input_file") and file.get("file_data"):
        return FilePart(name=file.get("filename") or "file", data=file["file_data"])
    is_reference = kind in ("image", "document", "file", "input_file", "input_image")
    raise _not_portable(f"a block of type {kind}" + " that does not hold its data" * is_reference)


def _text_of(content: str | list[JsonObject]) -> str:
    parts = _inputs(content)
    if any(part.type != "text" for part in parts):
        raise _not_portable("a document that holds more than text")
    return joined_text(parts)


def _not_portable(what: str) -> Refusal:
    return Refusal(Reason.UNSUPPORTED_CONTENT, f"{what} cannot be imported. Replace it, or leave it out.")
