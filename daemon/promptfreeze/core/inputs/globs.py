"""Matches workspace paths against the globs that rules are scoped by."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

MAX_GLOB_LENGTH = 1024
MAX_PATTERNS = 1024
_ANY_FOLDERS = "**"
_LEAVES_OUT = re.compile(r"!(?!\()")
_CHOICE = re.compile(r"([@?])\(([^()]*)\)")
# These take exponential time to match. One `!(a|b)` alone does not.
_REPEATING = re.compile(r"\+\(|\*\([^()]*\||!\(.*[!*@?]\(|[*@?]\(.*!\(")


class GlobError(ValueError):
    """Globs that are past a limit."""


def matches(globs: tuple[str, ...], *paths: str) -> bool:
    """Whether a glob takes one of `paths` that no `!glob` leaves out. Globs past the limits match nothing."""
    try:
        patterns = expand(globs)
    except GlobError:
        return False
    wanted = [pattern for pattern in patterns if not _LEAVES_OUT.match(pattern)]
    unwanted = [pattern[1:] for pattern in patterns if _LEAVES_OUT.match(pattern)]
    for pattern in unwanted:
        left_out = set(_taken(pattern, paths))
        paths = tuple(path for path in paths if path not in left_out)
    if not wanted:
        return bool(unwanted and paths)
    return any(True for pattern in wanted for _ in _taken(pattern, paths))


@lru_cache(maxsize=4096)
def expand(globs: tuple[str, ...]) -> tuple[str, ...]:
    """The globs with their braces, `@(a|b)` and `?(a)` multiplied out."""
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
        elif group := _CHOICE.search(glob):
            choices = group[2].split("|") + ([""] if group[1] == "?" else [])
            pending += [glob[: group.start()] + choice + glob[group.end() :] for choice in reversed(choices)]
        elif _REPEATING.search(glob):
            raise GlobError("has a glob with `+(...)`, `*(...)` or a second `!(...)`; use braces instead")
        else:
            patterns.append(glob)
    return tuple(dict.fromkeys(patterns))


def below(folder: str) -> str:
    """A glob for everything in `folder`, whatever characters its name holds."""
    literal = re.sub(r"[*?\[]|(?<=[!+@*?])\(", r"[\g<0>]", folder)
    return re.sub(r"^!|[{}]", "?", literal) + "/**"


def _taken(pattern: str, paths: Sequence[str]) -> Iterator[str]:
    literal = _longest_literal(pattern)
    for path in [path for path in paths if pattern and literal in path]:
        # With the closing slash, `docs/**` takes `docs` itself.
        plain = "".join(f"{part}/" for part in path.replace("\\", "/").split("/") if part not in ("", "."))
        if _matcher(pattern)(plain):
            yield path


@lru_cache(maxsize=4096)
def _longest_literal(pattern: str) -> str:
    """A text that every match holds, which spares compiling most patterns."""
    pieces = re.split(r"(?:\[|!\().*|[*?/\\]", pattern, flags=re.DOTALL)
    return max((piece for piece in pieces if piece != "."), key=len, default="")


@lru_cache(maxsize=4096)
def _matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    pattern = pattern.replace("\\", "/")
    segments = [] if "/" in pattern.rstrip("/") else [_ANY_FOLDERS]
    for segment in pattern.split("/"):
        if segment.startswith(_ANY_FOLDERS) and segment != _ANY_FOLDERS:
            segments += [_ANY_FOLDERS, segment[1:]]
        elif segment not in ("", "."):
            segments.append(segment)
    if pattern.endswith("/") or (segments and "*" not in segments[-1]):
        segments.append(_ANY_FOLDERS)
    whole = "/".join(segments)
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | (glob.EXTGLOB if "!(" in whole else 0)
    # Brackets may be meant literally, as in `app/[id]/page.tsx`.
    return glob.compile([whole, whole.replace("[", r"\[")], flags=flags).match
