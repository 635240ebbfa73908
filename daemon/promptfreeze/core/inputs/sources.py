"""What a scan of a workspace finds."""

from typing import Literal

from attrs import frozen

SourceKind = Literal["rule", "skill", "workflow", "subagent"]
Loading = Literal["always", "scoped", "listed"]


@frozen
class Source:
    """One file that reaches the prompt."""

    kind: SourceKind
    path: str
    """Relative to the workspace, with forward slashes; `~/...` for a file in the home folder."""
    name: str
    loading: Loading
    """`always` goes in whole; `scoped` is appended when a path matches; `listed` is only named."""
    description: str = ""
    text: str = ""
    """The body without front matter. Empty for a `listed` source, whose body is never sent."""
    globs: tuple[str, ...] = ()
    mode: str | None = None
    """Set where the source applies in one of the host's modes only."""


@frozen
class Skipped:
    path: str
    cause: str


@frozen
class Scan:
    """Sources stand in prompt order, whatever order the file system listed them in."""

    sources: tuple[Source, ...] = ()
    skipped: tuple[Skipped, ...] = ()
