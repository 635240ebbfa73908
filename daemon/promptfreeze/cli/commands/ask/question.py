"""What the user asks: arguments, stdin and attached files, checked before the daemon hears of them."""

import base64
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from attrs import frozen

from promptfreeze.providers.compile.attachments import media_type_of
from promptfreeze.providers.compile.content import PDF
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import FilePart, ImagePart, InputPart, TextPart

MAX_FILE_BYTES = 32 * 2**20
_STDIN = Path("-")


@frozen
class Question:
    content: list[InputPart]
    quote: str | None
    comment: str | None
    fork: str | None
    retry: bool

    @property
    def only_forks(self) -> bool:
        return self.fork is not None and not self.content


def read_question(
    words: Sequence[str],
    files: Sequence[Path],
    quote: str | None,
    comment: str | None,
    fork: str | None,
    retry: bool,
) -> Question:
    passages = [passage for passage in (quote, fork) if passage is not None]
    if retry and (words or files or passages):
        raise click.UsageError("--retry sends the latest question as it was, and takes no new one.")
    if len(passages) > 1:
        raise click.UsageError("Give either --quote or --fork. A fork already quotes its passage.")
    if not all(passage.strip() for passage in passages):
        raise click.UsageError("The passage is empty. Give some words of an earlier answer.")
    if comment is not None and quote is None:
        raise click.UsageError("--comment goes with --quote.")

    text = " ".join(words)
    if text == "-" or not (words or retry or comment or _STDIN in files or sys.stdin.isatty()):
        text = _decode(_read(_STDIN), _STDIN)
    content: list[InputPart] = [TextPart(text=text)] if text.strip() else []
    if not (content or retry or comment or fork):
        raise Refusal(Reason.EMPTY_MESSAGE, "There is no question. Give it as an argument, or on stdin.")
    return Question([*content, *map(_attachment, files)], quote, comment, fork, retry)


def _attachment(path: Path) -> InputPart:
    data = _read(path)
    # A text may mention a PDF's signature, which need not come first.
    media_type = media_type_of(data)
    if media_type is None or (media_type == PDF and not data.startswith(b"%PDF-")):
        return FilePart(name=_name(path), text=_decode(data, path))
    encoded = base64.b64encode(data).decode()
    if media_type == PDF:
        return FilePart(name=path.name, media_type=media_type, data=encoded)
    return ImagePart(media_type=media_type, data=encoded)


def _read(path: Path) -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _unusable(path, str(error.strerror)) from None
    if len(data) > MAX_FILE_BYTES:
        raise _unusable(path, f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def _decode(data: bytes, path: Path) -> str:
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        pass
    raise _unusable(path, "it is neither UTF-8 text nor a PNG, JPEG, GIF, WebP or PDF")


def _name(path: Path) -> str:
    return "stdin" if path == _STDIN else path.as_posix()


def _unusable(path: Path, cause: str) -> Refusal:
    return Refusal(Reason.UNSUPPORTED_CONTENT, f"Cannot use {_name(path)}: {cause}.")
