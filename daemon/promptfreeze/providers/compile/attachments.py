"""Images and PDFs. One that a provider rejects would fail every later request, so each is checked first."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable
from io import BytesIO

from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.parts import FilePart, ImagePart, InputPart, Part, TextPart

from .content import PDF, unsupported

_Attachment = ImagePart | FilePart
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.I)
# A JPEG gives its size only after its metadata.
_HEADER_CHARACTERS = 2**19
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb".{0,1024}%PDF-",
}


def media_type_of(content: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, content, re.S)), None)


def cleaned(parts: Iterable[Part]) -> list[Part]:
    """Each attachment in plain base64, with the type that its bytes have. Refuses what no API takes."""
    return _with_attachments(parts, _cleaned)


def require_carried(parts: Iterable[Part], route: Callable[[], Route | None]) -> None:
    """For cleaned parts. The route is looked up only if there is an attachment."""

    def check(part: _Attachment) -> InputPart:
        if (found := route()) and (lacking := _lacking(part, found)):
            raise unsupported(f"Route {found.label} takes no {lacking}. Change it, or use another route.")
        return part

    _with_attachments(parts, check)


def carried(parts: Iterable[Part], route: Route) -> list[Part]:
    """After a change of route, a note stands in for an earlier attachment that this one cannot take."""
    return _with_attachments(parts, lambda part: _or_note(part, route))


def salvaged(parts: Iterable[Part], route: Callable[[], Route | None]) -> list[Part]:
    """For what a third party sent, which the host cannot mend: a note stands in for what would be refused."""

    def salvage(part: _Attachment) -> InputPart:
        try:
            part = _cleaned(part)
        except Refusal:
            return TextPart(text="(An attachment is left out: its data cannot be read.)")
        return _or_note(part, found) if (found := route()) else part

    return _with_attachments(parts, salvage)


def _or_note(part: _Attachment, route: Route) -> InputPart:
    lacking = _lacking(part, route)
    return TextPart(text=f"(An attachment is left out: you take no {lacking}.)") if lacking else part


def _with_attachments(parts: Iterable[Part], change: Callable[[_Attachment], InputPart]) -> list[Part]:
    changed: list[Part] = []
    for part in parts:
        if part.type == "image" or (part.type == "file" and part.text is None):
            part = change(part)
        elif part.type == "toolResult" and not isinstance(part.content, str):
            part = part.model_copy(update={"content": _with_attachments(part.content, change)})
        changed.append(part)
    return changed


def _lacking(part: _Attachment, route: Route) -> str | None:
    if part.type == "file" and part.media_type in (None, PDF):
        return None if route.facts.takes_pdfs else "PDFs"
    facts, data = route.facts, part.data or ""
    if not facts.takes_images:
        return "images"
    if facts.max_image_bytes and len(data) > facts.max_image_bytes:
        return f"images of more than {facts.max_image_bytes:,} bytes in base64"
    if facts.max_image_side and data and _longest_side(data) > facts.max_image_side:
        return f"images of more than {facts.max_image_side:,} pixels a side"
    return None


def _longest_side(data: str) -> int:
    """Negative where the header does not say, which leaves it to the provider."""
    import imagesize  # type: ignore[import-untyped]

    return int(max(imagesize.get(BytesIO(b64decode(data[:_HEADER_CHARACTERS])))))


def _cleaned(part: _Attachment) -> _Attachment:
    source = (part.url if part.type == "image" else None) or part.data or ""
    inline = _DATA_URL.match(source)
    if part.type == "image" and part.url and not inline:
        return part
    # Many encoders wrap their lines, and some leave the padding out.
    data = "".join(source[inline.end() if inline else 0 :].split())
    data += "=" * (-len(data) % 4)
    try:
        content = b64decode(data, validate=True)
    except ValueError:
        raise unsupported(f"The data of this {part.type} is not base64.") from None
    if (media_type := media_type_of(content)) is None:
        raise unsupported(
            f"The data of this {part.type} is not a PNG, JPEG, GIF, WebP or PDF. "
            "Convert it, or send a file's text."
        )
    if part.type == "image" and media_type != PDF:
        return ImagePart(media_type=media_type, data=data)
    return FilePart(name=part.name if part.type == "file" else "file", media_type=media_type, data=data)
