"""What a scan of a workspace finds."""

from collections.abc import Sequence
from typing import Literal

from attrs import field, frozen

from .globs import matches

SourceKind = Literal["rule", "skill", "workflow", "subagent"]
Loading = Literal["always", "scoped", "listed"]


@frozen
class Source:
    """One file that reaches the prompt."""

    kind: SourceKind
    path: str
    """Relative to the workspace, with forward slashes. It may start with `../` or `~/`."""
    name: str
    loading: Loading
    """`always` goes in whole; `scoped` is appended when a path matches; `listed` is only named."""
    description: str = ""
    text: str = ""
    """The body without front matter. Empty for a `listed` source, whose body is never sent."""
    globs: tuple[str, ...] = ()
    mode: str | None = None
    """Set where the source applies in one of the host's modes only."""
    workspace: str = ""
    """For a source above the workspace: the workspace's path from where its globs start."""
    body: str = field(default="", eq=False, repr=False)
    """Of a `listed` source: what an agent sends once it is used. It is no part of our prompt."""

    def applies_to(self, paths: Sequence[str]) -> bool:
        """Whether a scoped source takes one of these paths in the workspace."""
        return matches(self.globs, *(f"{self.workspace}/{path}" for path in paths))


@frozen
class Skipped:
    path: str
    cause: str


@frozen
class Scan:
    """Sources stand in prompt order, whatever order the file system listed them in."""

    sources: tuple[Source, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def has_same_texts(self, other: "Scan") -> bool:
        """Equal, and with equal bodies too."""
        pairs = zip(self.sources, other.sources, strict=False)
        return self is other or (self == other and all(ours.body == theirs.body for ours, theirs in pairs))
