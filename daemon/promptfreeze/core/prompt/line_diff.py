"""Which lines two texts share, in time near their length. difflib's own search is quadratic or worse."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

# Each round matches lines in the gaps that the one before left. What remains counts as replaced.
_ROUNDS = 8

Pair = tuple[int, int]


class LineDiff(SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        # Most edits are small, and leave a long start alone.
        head = common_length(old, new)
        runs, last = ([[0, 0, head]], (head - 1, head - 1)) if head else ([], None)
        for i, j in _shared(old, new, range(head, len(old)), range(head, len(new)), _ROUNDS):
            if last != (i - 1, j - 1):
                runs.append([i, j, 0])
            runs[-1][2] += 1
            last = i, j
        return [*map(Match._make, runs), Match(len(old), len(new), 0)]

    def hunks(self) -> Iterator[str]:
        """The lines of a unified diff, without its header."""
        for group in self.get_grouped_opcodes():
            yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
            for tag, old_start, old_end, new_start, new_end in group:
                yield from ((" " if tag == "equal" else "-") + line for line in self._old[old_start:old_end])
                if tag != "equal":
                    yield from ("+" + line for line in self._new[new_start:new_end])


def common_length(old: Sequence[str], new: Sequence[str]) -> int:
    """Of their equal start. Both are of one type."""
    start, end = 0, min(len(old), len(new))
    while start < end:
        middle = (start + end + 1) // 2
        start, end = (middle, end) if old[start:middle] == new[start:middle] else (start, middle - 1)
    return start


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _shared(old: Sequence[str], new: Sequence[str], left: range, right: range, rounds: int) -> Iterator[Pair]:
    head = _equal_run(old, new, left, right)
    yield from zip(left[:head], right[:head], strict=True)
    left, right = left[head:], right[head:]
    tail = _equal_run(old, new, left[::-1], right[::-1])
    bounds = (left.start - 1, right.start - 1), (left.stop - tail, right.stop - tail)
    left, right = left[: len(left) - tail], right[: len(right) - tail]
    if rounds and left and right and (anchors := _in_order(_candidates(old, new, left, right))):
        for (i, j), after in pairwise([bounds[0], *anchors, bounds[1]]):
            if after[0] > i + 1 and after[1] > j + 1:
                yield from _shared(old, new, range(i + 1, after[0]), range(j + 1, after[1]), rounds - 1)
            if after != bounds[1]:
                yield after
    yield from ((left.stop + step, right.stop + step) for step in range(tail))


def _equal_run(old: Sequence[str], new: Sequence[str], left: range, right: range) -> int:
    differing = (at for at, (i, j) in enumerate(zip(left, right, strict=False)) if old[i] != new[j])
    return next(differing, min(len(left), len(right)))


def _candidates(old: Sequence[str], new: Sequence[str], left: range, right: range) -> list[Pair]:
    """Pairs each line's n-th copies. Lines that both sides have equally often are the surest, so go first."""
    (before, old_counts), (after, new_counts) = _numbered(old, left), _numbered(new, right)
    pairs = [(i, after[copy]) for copy, i in before.items() if copy in after]
    return [(i, j) for i, j in pairs if old_counts[old[i]] == new_counts[old[i]]] or pairs


def _numbered(lines: Sequence[str], span: range) -> tuple[dict[tuple[str, int], int], Counter[str]]:
    places: dict[tuple[str, int], int] = {}
    counts: Counter[str] = Counter()
    for at in span:
        counts[lines[at]] += 1
        places[lines[at], counts[lines[at]]] = at
    return places, counts


def _in_order(pairs: Sequence[Pair]) -> list[Pair]:
    """The most pairs that do not cross: a longest increasing subsequence, by patience sorting."""
    tops: list[int] = []
    depths = []
    for _, j in pairs:
        depth = bisect_left(tops, j)
        tops[depth : depth + 1] = [j]
        depths.append(depth)
    chosen: list[Pair] = []
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == len(tops) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
