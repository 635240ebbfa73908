"""The patterns of a `.gitignore` file.

They come from the workspace, so they run on the matcher that cannot backtrack.
"""

import re
from collections.abc import Sequence

from attrs import frozen

from .documents import DocumentError
from .globs import MAX_GLOB_LENGTH, segments_match

MAX_IGNORE_RULES = 20_000


@frozen
class IgnoreRule:
    segments: tuple[str, ...]
    ignores: bool
    folders_only: bool


def parse_ignore_rules(text: str) -> tuple[IgnoreRule, ...]:
    rules: list[IgnoreRule] = []
    for written in text.split("\n"):
        line = written.rstrip(" ")
        if line.endswith("\\") and line != written:
            line += " "
        pattern = line.removeprefix("!").replace("[^", "[!")
        if line.startswith("#") or not pattern.strip("/"):
            continue
        if len(line) > MAX_GLOB_LENGTH:
            raise DocumentError(f"has a pattern longer than {MAX_GLOB_LENGTH:,} characters")
        if len(rules) == MAX_IGNORE_RULES:
            raise DocumentError(f"has more than {MAX_IGNORE_RULES:,} patterns")
        pattern = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], pattern)
        segments = pattern.strip("/").split("/")
        if "/" not in pattern.rstrip("/"):
            segments.insert(0, "**")
        if segments[-1] == "**":
            segments.append("*")
        rules.append(IgnoreRule(tuple(segments), not line.startswith("!"), pattern.endswith("/")))
    return tuple(rules)


def verdict(rules: Sequence[IgnoreRule], parts: Sequence[str], is_folder: bool) -> bool | None:
    """Whether the last rule that names this path ignores it; None if no rule does."""
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and segments_match(rule.segments, parts):
            return rule.ignores
    return None
