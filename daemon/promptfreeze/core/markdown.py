"""Parsing Markdown within a budget, since a short text can cost the parser minutes or gigabytes."""

from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

MAX_STEPS = 200_000

Detail = Literal["blocks", "text", "text and html"]


class TooComplexError(ValueError):
    """The text needs more than `MAX_STEPS`."""


def parse(text: str, detail: Detail) -> "list[Token]":
    return _parser(detail).parse(text, {"steps": 0})


@cache
def _parser(detail: Detail) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": detail != "text"})
    if detail == "blocks":
        parser.disable(["inline", "reference", "lheading"])
    else:
        parser.enable(["table", "strikethrough"])
    # As a first rule and a terminator, it runs at each block, each line looked ahead at and each inline mark.
    terminates = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "step", _step, {"alt": terminates})
    parser.inline.ruler.before("text", "step", _step)
    # It compiles its rules on first use, which two threads must not do at once.
    parser.parse("warm", {"steps": 0})
    return parser


def _step(state: "StateBlock | StateInline", *_: object) -> bool:
    state.env["steps"] += 1
    if state.env["steps"] + len(state.tokens) > MAX_STEPS:
        raise TooComplexError
    return False
