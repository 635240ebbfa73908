"""Whether a selection is in a Markdown source, as written or as a reader sees it."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from promptfreeze.core import markdown

MAX_RENDERED_CHARACTERS = 1_000_000

# Drawn by the renderer, and copied by some: bullets, numbers, check boxes and quote bars.
_LINE_MARKS = re.compile(r"^[ \t]*(?:(?:[-*+•◦▪‣·>│▌☐☑]|\d{1,9}[.)]|\[[ xX]\])[ \t]+)+", re.MULTILINE)
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufe0e\ufe0f\ufeff]")
# A space matters only inside a run of words. Chinese, Japanese and Thai lines wrap without one.
_WORD = r"[^\W\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
_IDLE_SPACE = re.compile(rf"(?<!{_WORD}) | (?!{_WORD})")
# Normalising sorts each run of combining marks, in quadratic time, so a long run is cut up.
_MARK_RUN = re.compile(r"([^\w\x00-\x7f]{32})")
_TAG = re.compile(r"<[^<>]*>")


class Passages:
    """One source. It is rendered only if a selection is not in it as written, and then once."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: dict[str, bool] = {}

    def __contains__(self, selection: str) -> bool:
        if selection not in self._found:
            self._found[selection] = self._search(selection)
        return self._found[selection]

    @property
    def is_rendered(self) -> bool:
        """False for a source past the limits, which is searched only as written."""
        return bool(self._readings)

    def _search(self, selection: str) -> bool:
        comparable = _comparable(selection)
        if comparable and selection in self._source:
            return True
        forms = {comparable, _comparable(_LINE_MARKS.sub("", selection))} - {""}
        return any(form in reading for reading in self._readings for form in forms)

    @cached_property
    def _readings(self) -> list[str]:
        if len(self._source) > MAX_RENDERED_CHARACTERS:
            return []
        # Some viewers interpret HTML, and others show it as it stands.
        styles = (True, False) if "<" in self._source else (False,)
        try:
            rendered = ["".join(_visible_text(self._source, with_html)) for with_html in styles]
        except markdown.TooComplexError:
            return []
        unmarked = [_LINE_MARKS.sub("", text) for text in rendered]
        return [_comparable(text) for text in {self._source, *rendered, *unmarked}]


def _comparable(text: str) -> str:
    composed = "".join(unicodedata.normalize("NFC", piece) for piece in _MARK_RUN.split(text))
    return _IDLE_SPACE.sub("", " ".join(_INVISIBLE.sub("", composed).split()))


def _visible_text(source: str, with_html: bool) -> Iterator[str]:
    for block in markdown.parse(source, "text and html" if with_html else "text"):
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
