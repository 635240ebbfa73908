"""The diff behind previews and amendments."""

import difflib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.core.prompt.line_diff import LineDiff

LINES = st.lists(st.sampled_from(["", "", "a", "b", "c", "d", "e", "f"]), max_size=40)


def changes(old: list[str], new: list[str]) -> list[str]:
    return [line for line in LineDiff(old, new).hunks() if line[0] in "+-"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(LINES, LINES)
def test_the_hunks_turn_the_old_text_into_the_new(old: list[str], new: list[str]) -> None:
    patched: list[str] = []
    at = 0
    for line in LineDiff(old, new).hunks():
        if line.startswith("@@"):
            start, _, count = line.split()[1][1:].partition(",")
            end = int(start) - (count != "0")
            patched, at = patched + old[at:end], end
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + old[at:] == new


@pytest.mark.parametrize("new", ["", "abcdefghijklm", "Xabcdefghijkl", "abcdeXghijklm", "aXcdefghijkYZm"])
@pytest.mark.parametrize("old", ["", "a", "abcdefghijklm"])
def test_the_format_is_that_of_a_unified_diff(old: str, new: str) -> None:
    expected = list(difflib.unified_diff(list(old), list(new), lineterm=""))[2:]
    assert list(LineDiff(list(old), list(new)).hunks()) == expected


def test_blank_lines_do_not_outvote_text() -> None:
    paragraphs = [line for number in range(50) for line in (f"Rule {number}", "", "")]
    assert sorted(changes(["A", *paragraphs, "B"], ["C", "", "D", "", *paragraphs, "E"])) == [
        *("+", "+", "+C", "+D", "+E", "-A", "-B")
    ]


@pytest.mark.parametrize("period", [2, 150, 100_000])
def test_edits_far_apart_in_a_long_repetitive_text_stay_small(period: int) -> None:
    old = [str(number) for number in itertools.islice(itertools.cycle(range(period)), 100_000)]
    new = [*old[:10], "first", *old[10:50_001], *old[50_002:99_990], "last", *old[99_990:]]
    assert changes(old, new) == ["+first", f"-{old[50_001]}", "+last"]


def test_every_other_line_changed() -> None:
    old = [str(number) for number in range(50_000)]
    assert len(changes(old, [line + "!" * (int(line) % 2) for line in old])) == 50_000
