"""What is known of the files behind an observed agent's prompt: paths and hashes, never text."""

import posixpath
from collections.abc import Iterable

from attrs import evolve, frozen

from promptfreeze.core.hashing import digest
from promptfreeze.core.inputs.sources import Scan
from promptfreeze_protocol.models.observed import ObservedPrompt, SentFile

# Anything shorter turns up in a prompt by chance.
SHORTEST_TEXT = 8
_MOST_LINES = 2000
_SMALL_HASH = 6
# A file further on was read with a tool, which says nothing of where the agent looks by itself.
_OPENING_MESSAGES = 3
# Where these agents look for rules, whether or not a session found any there.
_RULE_PLACES = {
    "Claude Code": ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules"),
    "Codex": ("AGENTS.md", "AGENTS.override.md"),
    "OpenCode": ("AGENTS.md",),
}


@frozen
class Followed:
    files: tuple[SentFile, ...] | None = None
    """The files that the model has, where they are not known from the pieces of a prompt."""
    old_bodies: tuple[SentFile, ...] = ()
    """Subagents, skills and workflows that last ran with another body than their file had by then."""
    places: tuple[str, ...] = ()
    """Where the agent is known to look, so that a file added there is one that it should have."""
    first_paths: str | None = None
    """The small hashes of the paths that were there when the session began."""
    ended: bool = False


def began(followed: Followed, agent: str | None, prompt: ObservedPrompt, scan: Scan) -> Followed:
    """Only a session's first turn has an effect."""
    if followed.first_paths is not None:
        return followed
    opening = {piece.hash for piece in (prompt.tools, prompt.system, *prompt.messages[:_OPENING_MESSAGES])}
    sent = (file for file in prompt.files if file.piece in opening)
    places = {*_RULE_PLACES.get(agent or "", ()), *(place_of(file.path) for file in sent)}
    first_paths = "".join(small_hash(source.path) for source in scan.sources)
    return evolve(followed, places=tuple(sorted(places)), first_paths=first_paths)


def after_running(followed: Followed, bodies: Iterable[SentFile], scan: Scan) -> Followed:
    latest = {file.path: file for file in (*followed.old_bodies, *bodies)}
    return evolve(followed, old_bodies=tuple(still_old(latest.values(), scan)))


def still_old(bodies: Iterable[SentFile], scan: Scan) -> list[SentFile]:
    def is_current(file: SentFile) -> bool:
        return any(
            source.path == file.path and text_hash(source.body) == file.hash for source in scan.sources
        )

    return [file for file in bodies if not is_current(file)]


def place_of(path: str) -> str:
    """A product's folder, such as `.claude/agents`, or else the file itself."""
    parts = path.split("/")
    start = next((at for at, part in enumerate(parts) if part != ".."), 0)
    return posixpath.join(*parts[: start + 2]) if parts[start].startswith(".") else path


def text_hash(text: str) -> str:
    return digest("".join(text.split()))[:16]


def small_hash(text: str) -> str:
    return text_hash(text)[:_SMALL_HASH]


def line_hashes(text: str) -> str:
    """Of the lines that are not blank. Empty for a text that has too many."""
    lines = [line for line in text.split("\n") if line.strip()]
    return "".join(map(small_hash, lines)) if len(lines) <= _MOST_LINES else ""


def split_hashes(joined: str) -> list[str]:
    return [joined[at : at + _SMALL_HASH] for at in range(0, len(joined), _SMALL_HASH)]
