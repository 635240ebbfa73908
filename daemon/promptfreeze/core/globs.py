"""Matches workspace paths against the globs that rules are scoped by."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

MAX_GLOB_LENGTH = 1024
MAX_PATTERNS = 1024
_ANY_FOLDERS = "**"


class GlobError(ValueError):
    """Globs that are past a limit."""


def matches(globs: tuple[str, ...], path: str) -> bool:
    """Whether a glob takes `path` and no `!glob` leaves it out. Globs past the limits match nothing."""
    try:
        patterns = expand(globs)
    except GlobError:
        return False
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    if any(_takes(pattern, parts) for pattern in unwanted):
        return False
    return any(_takes(pattern, parts) for pattern in wanted) if wanted else bool(unwanted)


@lru_cache(maxsize=4096)
def expand(globs: tuple[str, ...]) -> tuple[str, ...]:
    """The globs with their braces multiplied out."""
    patterns: list[str] = []
    pending = list(reversed(globs))
    while pending:
        glob = pending.pop()
        if len(glob) > MAX_GLOB_LENGTH:
            raise GlobError(f"has a glob longer than {MAX_GLOB_LENGTH:,} characters")
        if len(patterns) + len(pending) >= MAX_PATTERNS:
            raise GlobError(f"has globs that expand to more than {MAX_PATTERNS:,} patterns")
        if group := re.search(r"\{([^{}]*)\}", glob):
            before, after = glob[: group.start()], glob[group.end() :]
            pending += [before + choice.strip() + after for choice in reversed(group[1].split(","))]
        else:
            patterns.append(glob)
    return tuple(dict.fromkeys(patterns))


def below(folder: str) -> str:
    """A glob for everything in `folder`, whatever characters its name holds."""
    literal = re.sub(r"[*?\[]", r"[\g<0>]", folder)
    return re.sub(r"^!|[{}]", "?", literal) + "/**"


def segments_match(segments: Sequence[str], parts: Sequence[str]) -> bool:
    """Tracks every position that the pattern can have reached, so nothing is tried twice."""
    reached = {0}
    for segment in segments:
        if segment == _ANY_FOLDERS:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            # Equal text counts too: `app/[id]/page.tsx` is meant literally.
            reached = {
                at + 1
                for at in reached
                if at < len(parts) and (parts[at] == segment or fnmatchcase(parts[at], segment))
            }
        if not reached:
            return False
    return len(parts) in reached


def _takes(pattern: str, parts: Sequence[str]) -> bool:
    pattern = pattern.replace("\\", "/")
    segments = [] if "/" in pattern.rstrip("/") else [_ANY_FOLDERS]
    for segment in pattern.split("/"):
        if segment.startswith(_ANY_FOLDERS) and segment != _ANY_FOLDERS:
            segments += [_ANY_FOLDERS, segment[1:]]
        elif segment not in ("", "."):
            segments.append(segment)
    if pattern.endswith("/") or (segments and "*" not in segments[-1]):
        segments.append(_ANY_FOLDERS)
    return bool(pattern) and segments_match(segments, parts)
