"""Matches workspace paths against the globs that rules are scoped by."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

MAX_GLOB_LENGTH = 1024
MAX_PATTERNS = 1024
_ANY_FOLDERS = "**"


class GlobError(ValueError):
    """Globs that are past a limit."""


def matches(globs: tuple[str, ...], *paths: str) -> bool:
    """Whether a glob takes one of `paths` that no `!glob` leaves out. Globs past the limits match nothing."""
    try:
        patterns = expand(globs)
    except GlobError:
        return False
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    for pattern in unwanted:
        left_out = set(_taken(pattern, paths))
        paths = tuple(path for path in paths if path not in left_out)
    if not wanted:
        return bool(unwanted and paths)
    return any(True for pattern in wanted for _ in _taken(pattern, paths))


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


def _taken(pattern: str, paths: Sequence[str]) -> Iterator[str]:
    if not pattern:
        return
    segments, literal = _compiled(pattern)
    for path in [path for path in paths if literal in path]:
        parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
        if segments_match(segments, parts):
            yield path


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> tuple[Sequence[str], str]:
    """The pattern's segments, and a text that every match holds, which rules out most paths cheaply."""
    pattern = pattern.replace("\\", "/")
    segments = [] if "/" in pattern.rstrip("/") else [_ANY_FOLDERS]
    for segment in pattern.split("/"):
        if segment.startswith(_ANY_FOLDERS) and segment != _ANY_FOLDERS:
            segments += [_ANY_FOLDERS, segment[1:]]
        elif segment not in ("", "."):
            segments.append(segment)
    if pattern.endswith("/") or (segments and "*" not in segments[-1]):
        segments.append(_ANY_FOLDERS)
    literals = (piece for segment in segments for piece in re.split(r"\[.*|[*?]", segment, flags=re.DOTALL))
    return segments, max(literals, key=len, default="")
