"""Front matter as people write it.

Much of it is not YAML: bare globs start with `*`, and descriptions hold `: ` and `#`. So each top-level
key is cut out and read alone, as text, and one odd value cannot lose the others.
"""

import re
import textwrap
from collections.abc import Mapping
from itertools import islice

from attrs import field, frozen

_OPENING = re.compile(r"(?:\s*+(?><!--.*?-->))*+\s*+---+[ \t]*\n", re.DOTALL)
_CLOSING = re.compile(r"^[ \t]?(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?([A-Za-z_$][\w.$-]*)["']?[ \t]*:(.*)""")
# Any other text before a colon, such as `last updated` or `作者`. It needs the space that a URL lacks.
_ODD_KEY = re.compile(r"([^\s:：#-][^:：]*+)(?::(?!\S)|：)(.*)")
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]{0,2}[ \t]*(?:#.*)?(?:\n|\Z)")
_COMMENT = re.compile(r"(?:^|(?<=\s))#(?:\s.*|$)|^[ \t]*#.*", re.MULTILINE)
_QUOTES = "\"'“”‘’"
_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@frozen
class FrontMatter:
    values: Mapping[str, str] = field(factory=dict)
    """As written, under keys that are lower-case and without `-` or `_`."""

    def has(self, key: str) -> bool:
        return _plain_key(key) in self.values

    def text(self, key: str) -> str:
        """The value on one line. Numbers and booleans stay text."""
        raw = self._raw(key)
        if header := _BLOCK_HEADER.match(raw):
            raw = raw[header.end() :]
        elif raw in _NULLS:
            raw = ""
        elif raw[0] in "\"'":
            raw = _unquoted(raw)
        return " ".join(raw.split())

    def word(self, key: str) -> str:
        """A keyword, spelled like the keys, so that `always_on` and `alwaysOn` are the same."""
        return _plain_key(_uncommented(self._raw(key)).strip(_QUOTES))

    def flag(self, key: str) -> bool | None:
        return _FLAGS.get(self.word(key))

    def items(self, key: str) -> tuple[str, ...]:
        """A YAML list of either style, or a string with commas; quoted or bare."""
        raw = _COMMENT.sub("", self._raw(key)).strip()
        if header := _BLOCK_HEADER.match(raw):
            raw = raw[header.end() :]
        if raw[:2] in ("'[", '"[') and raw[-2:] in ("]'", ']"'):
            raw = raw[1:-1]
        if raw.startswith("[") and raw.endswith("]"):
            raw = raw[1:-1]
        items = (re.sub(r"^-(\s|$)", "", item.strip()).strip(f" \t{_QUOTES}") for item in _split_list(raw))
        return tuple(dict.fromkeys(item for item in items if item not in _NULLS))

    def _raw(self, key: str) -> str:
        return self.values.get(_plain_key(key), "")


def split(text: str) -> tuple[FrontMatter | None, str]:
    """The front matter and the body. What is not clearly front matter stays in the body."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not opening or not closing:
        return None, text
    lines: dict[str, list[str]] = {}
    value: list[str] | None = None
    block = textwrap.dedent(text[opening.end() : closing.start()])
    for line in block.split("\n"):
        if key := _KEY.match(line) or _ODD_KEY.match(line):
            value = lines[_plain_key(key[1])] = [key[2]]
        elif line.startswith("#") or not line.strip():
            continue
        elif value is None:
            return None, text
        else:
            value.append(line)
    if not lines and block.strip():
        return None, text  # A heading between two horizontal rules.
    values = {key: "\n".join(value).strip() for key, value in lines.items()}
    return FrontMatter(values), text[closing.end() :]


def _uncommented(raw: str) -> str:
    """Its first line only, so that a stray line after it changes nothing."""
    return re.split(r"[#\n]|<!--", raw, maxsplit=1)[0].strip()


def _plain_key(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")


def _unquoted(raw: str) -> str:
    quote, inner = raw[0], raw[1:-1]
    enclosed = len(raw) > 1 and raw.endswith(quote)
    if enclosed and quote not in inner and "\\" not in inner:
        return inner
    import yaml

    try:
        # Tokens only: nothing is built, so neither aliases nor nesting can cost anything.
        _, scalar, end = islice(yaml.scan(raw, yaml.BaseLoader), 3)
        if isinstance(scalar, yaml.ScalarToken) and isinstance(end, yaml.StreamEndToken):
            return well_formed(scalar.value)
    except (yaml.YAMLError, ValueError, OverflowError):
        pass
    return inner if enclosed else raw


def well_formed(text: str) -> str:
    """Joins the surrogate pairs that `\\u` escapes leave, and replaces lone ones."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _split_list(raw: str) -> list[str]:
    """Splits at line ends, and at commas outside braces."""
    items: list[str] = []
    start = depth = 0
    for mark in re.finditer(r"[{},\n]", raw):
        if mark[0] in "{}":
            depth = depth + 1 if mark[0] == "{" else max(depth - 1, 0)
        elif mark[0] == "\n" or not depth:
            items.append(raw[start : mark.start()])
            start, depth = mark.end(), 0
    return [*items, raw[start:]]
