"""The message that tells a model which lines of its instructions changed, and where they stand."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from .line_diff import LineDiff

_PREFACE = "Your standing instructions changed. Stop following the withdrawn lines; follow the added ones."
_HEADING, _ITEM = re.compile(r"#{1,6}\s"), re.compile(r"([-*+•]|\d+[.)])\s")
_OPENING_TAG = re.compile(r"<([\w-]+)(\s[^<>]*)?(?<!/)>")
_MOST_LEAD_INS, _LONGEST_LEAD_IN = 4, 200


class _LeadIn(NamedTuple):
    text: str
    indent: int
    is_item: bool


def amendment_of(texts: Iterable[tuple[str, str, str]]) -> str:
    """Of each text, its name, what the model was told, and what it is now."""
    blocks = []
    for name, old, new in (each for each in texts if each[1] != each[2]):
        before, after = old.split("\n"), new.split("\n")
        edits = [edit for edit in LineDiff(before, after).get_opcodes() if edit[0] != "equal"]
        blocks += _blocks("Withdrawn", name, before, [range(*edit[1:3]) for edit in edits])
        blocks += _blocks("Added", name, after, [range(*edit[3:5]) for edit in edits])
    if not blocks:
        return ""
    return "\n".join(["<instructions-update>", _PREFACE, "", "\n\n".join(blocks), "</instructions-update>"])


def _blocks(verb: str, name: str, lines: Sequence[str], spans: Sequence[range]) -> list[str]:
    """Away from its lead-in, an item under "Never:" would say the opposite."""
    runs = [run for span in spans if (run := [at for at in span if lines[at].strip()])]
    places = _places(lines, {run[0] for run in runs})
    return [
        "\n".join([f"{verb} ({name}{place}):", *(lines[at] for run in group for at in run)])
        for place, group in groupby(runs, lambda run: places[run[0]])
    ]


def _places(lines: Sequence[str], wanted: set[int]) -> dict[int, str]:
    """For each wanted line, the headings, tags and lead-ins that it stands under."""
    places: dict[int, str] = {}
    sections: list[str] = []
    lead_ins: list[_LeadIn] = []
    in_code = follows_blank = False
    for at, line in enumerate(lines[: max(wanted, default=-1) + 1]):
        if not (text := line.strip()):
            follows_blank = True
            continue
        indent, is_item = len(line) - len(line.lstrip()), bool(_ITEM.match(text))
        is_heading = not in_code and bool(_HEADING.match(text))
        if is_heading:
            lead_ins.clear()
            while sections and _level(sections[-1]) >= _level(text):
                sections.pop()
        goes_on = is_item or in_code or text.startswith("```") or not follows_blank
        while lead_ins and not _holds(lead_ins[-1], indent, goes_on):
            lead_ins.pop()
        if at in wanted:
            names = [*sections[-_MOST_LEAD_INS:], *(each.text for each in lead_ins[-_MOST_LEAD_INS:])]
            quoted = " > ".join(f'"{each[-_LONGEST_LEAD_IN:]}"' for each in names[-_MOST_LEAD_INS:])
            places[at] = f", under {quoted}" if quoted else ""
        in_code, follows_blank = in_code != text.startswith("```"), False
        if in_code:
            continue
        # A tag around the whole text only repeats its name.
        if is_heading or (_OPENING_TAG.fullmatch(text) and not (at == 0 and _is_wrapped(lines))):
            sections.append(text)
        elif text.startswith("</"):
            lead_ins.clear()
            _close(sections, text[2:].rstrip(">"))
        elif is_item or text.rstrip("*_").endswith((":", "\uff1a")):
            while not is_item and lead_ins and lead_ins[-1].indent >= indent:
                lead_ins.pop()
            lead_ins.append(_LeadIn(text, indent, is_item))
    return places


def _holds(lead_in: _LeadIn, indent: int, goes_on: bool) -> bool:
    return indent > lead_in.indent or (indent == lead_in.indent and goes_on and not lead_in.is_item)


def _is_wrapped(lines: Sequence[str]) -> bool:
    opening = _OPENING_TAG.fullmatch(lines[0].strip())
    closings = [at for at, line in enumerate(lines) if opening and line.strip() == f"</{opening[1]}>"]
    return bool(closings) and not any(line.strip() for line in lines[closings[0] + 1 :])


def _level(section: str) -> int:
    """Zero for a tag, which no heading ends."""
    return len(section) - len(section.lstrip("#"))


def _close(sections: list[str], tag: str) -> None:
    for back, section in enumerate(reversed(sections[-8:]), 1):
        if (opening := _OPENING_TAG.fullmatch(section)) and opening[1] == tag:
            del sections[-back:]
            return
