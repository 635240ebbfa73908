"""The `@path` imports and the HTML comments in a Markdown file, outside its code."""

import re
from collections.abc import Iterator

from attrs import frozen

from promptfreeze.core import markdown

_MENTION = re.compile(r"(?<![^\s(*_\[\"'])@((?:\\ |[^\s`@])+)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_CLOSING_PUNCTUATION = ".,;:!?)]*_\"'"


@frozen
class Mention:
    """An `@word`, which is an import if it names a file."""

    path: str
    alone: bool
    """It has a line to itself, so it was surely meant as an import."""


def mentions(text: str) -> tuple[Mention, ...]:
    if "@" not in text or not _MENTION.search(text.replace(">", " ")):
        return ()
    found: dict[str, Mention] = {}
    for line in _prose_lines(text):
        for match in _MENTION.finditer(line):
            path = match[1].partition("#")[0].partition("](")[0].rstrip(_CLOSING_PUNCTUATION)
            if path := path.replace("\\ ", " ").replace("\\", "/"):
                found.setdefault(path, Mention(path, alone=len(match[0]) == len(line)))
    return tuple(found.values())


def without_comments(text: str) -> str:
    """Drops comments that start a line. One that is never closed stays, so that no text is lost."""
    if "<!--" not in text:
        return text
    lines: list[str | None] = list(text.split("\n"))
    for token in markdown.parse(text, "blocks"):
        is_comment = token.type == "html_block" and token.content.lstrip().startswith("<!--")
        if is_comment and token.map and "-->" in token.content:
            start, end = token.map
            block = "\n".join(line or "" for line in lines[start:end])
            rest = _COMMENT.sub(lambda match: "" if match[0].endswith("-->") else match[0], block)
            lines[start:end] = [rest if rest.strip() else None] + [None] * (end - start - 1)
    return "\n".join(line for line in lines if line is not None)


def _prose_lines(text: str) -> Iterator[str]:
    for token in markdown.parse(text, "blocks"):
        if token.type in ("inline", "html_block") and "@" in token.content:
            prose = _COMMENT.sub(" ", _without_code_spans(token.content))
            yield from (line.strip() for line in prose.split("\n"))


def _without_code_spans(text: str) -> str:
    pieces = re.split(r"(`+)", text)
    last_run = {piece: at for at, piece in enumerate(pieces) if at % 2}
    kept: list[str] = []
    open_run = None
    for at, piece in enumerate(pieces):
        if open_run:
            open_run = None if piece == open_run else open_run
        elif at % 2 and last_run[piece] > at:
            open_run = piece
            kept.append("`")
        else:
            kept.append(piece)
    return "".join(kept)
