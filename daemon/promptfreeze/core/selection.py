"""Whether a selection is in a Markdown source, as written or as a reader sees it."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

# Drawn by the renderer, and copied by some: bullets, numbers, check boxes and quote bars.
_LINE_MARKS = re.compile(r"^[ \t]*(?:(?:[-*+•◦▪‣·>│▌☐☑]|\d{1,9}[.)]|\[[ xX]\])[ \t]+)+", re.MULTILINE)
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufe0e\ufe0f\ufeff]")
# A space matters only inside a run of words. Chinese, Japanese and Thai lines wrap without one.
_WORD = r"[^\W\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
_IDLE_SPACE = re.compile(rf"(?<!{_WORD}) | (?!{_WORD})")
_TAG = re.compile(r"<[^<>]*>")


class Passages:
    """One source. It is rendered only if a selection is not in it as written, and then once."""

    def __init__(self, markdown: str) -> None:
        self._markdown = markdown

    def __contains__(self, selection: str) -> bool:
        if not _comparable(selection):
            return False
        if selection in self._markdown:
            return True
        forms = {_comparable(selection), _comparable(_LINE_MARKS.sub("", selection))} - {""}
        return any(form in reading for reading in self._readings for form in forms)

    @cached_property
    def _readings(self) -> list[str]:
        # Some viewers interpret HTML, and others show it as it stands.
        styles = (True, False) if "<" in self._markdown else (False,)
        rendered = ["".join(_visible_text(self._markdown, with_html)) for with_html in styles]
        unmarked = [_LINE_MARKS.sub("", text) for text in rendered]
        return [_comparable(text) for text in {self._markdown, *rendered, *unmarked}]


def _comparable(text: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return _IDLE_SPACE.sub("", " ".join(visible.split()))


def _visible_text(markdown: str, with_html: bool) -> Iterator[str]:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": with_html}).enable(["table", "strikethrough"])
    for block in parser.parse(markdown):
        if block.type in ("fence", "code_block"):
            yield block.content
        elif block.type == "html_block":
            yield html.unescape(_TAG.sub("", block.content))
        for token in block.children or ():
            if token.type in ("text", "code_inline"):
                yield token.content
            elif token.type in ("softbreak", "hardbreak") or token.content.lower().startswith("<br"):
                yield "\n"
        yield "\n"
