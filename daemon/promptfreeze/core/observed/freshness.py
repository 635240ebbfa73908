"""Whether the files that an observed agent sent are still what is on disk."""

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from promptfreeze.core.inputs.sources import Scan, SourceKind
from promptfreeze.core.prompt.freshness import FRESH, UriOf
from promptfreeze.core.prompt.input_table import INPUTS
from promptfreeze.core.prompt.line_diff import LineDiff
from promptfreeze_protocol.models.observed import SentFile
from promptfreeze_protocol.models.tasks import Change, ChangedItem, Freshness, RefreshPreview

from .followed import SHORTEST_TEXT, Followed, place_of, small_hash, split_hashes, still_old
from .matching import file_hash, sendable_text

_UNKNOWN_LINE = "(a line that is no longer in the file; its text was not kept)"
_UNKNOWN_TEXT = "(another version of the file; its text was not kept)"


@frozen
class Difference:
    path: str
    kind: SourceKind
    sent: SentFile | None
    """None for a file that the agent has yet to send."""
    current: str | None
    """None for a file that is gone."""


def differences(sent: Sequence[SentFile], followed: Followed, scan: Scan) -> Iterator[Difference]:
    """Text that only moved to another file, or is one of two copies, is still current."""
    sources = {source.path: source for source in scan.sources}
    current = {file_hash(source) for source in scan.sources} if sent else set()
    for file in sent:
        if file.hash not in current:
            source = sources.get(file.path)
            yield Difference(file.path, file.kind, file, sendable_text(source) if source else None)
    for file in still_old(followed.old_bodies, scan):
        source = sources.get(file.path)
        yield Difference(file.path, file.kind, file, source.body if source else None)
    if followed.first_paths is None:
        return
    first_paths, known = (
        set(split_hashes(followed.first_paths)),
        {f.path for f in sent} | {f.hash for f in sent},
    )
    for path, source in sources.items():
        if path in known or source.loading == "scoped" or place_of(path) not in followed.places:
            continue
        text = sendable_text(source)
        is_new = small_hash(path) not in first_paths and file_hash(source) not in known
        if is_new and len("".join(text.split())) >= SHORTEST_TEXT:
            yield Difference(path, source.kind, None, text)


def freshness_of(found: Sequence[Difference], uri_of: UriOf) -> Freshness:
    changes = []
    for row in INPUTS:
        items = [
            ChangedItem(
                name=each.path,
                uri=uri_of(each.path),
                change="added" if each.sent is None else "removed" if each.current is None else "changed",
            )
            for each in {each.path: each for each in found if f"{each.kind}s" == row.kind}.values()
        ]
        if items:
            changes.append(Change(kind=row.kind, summary=row.summary, items=items))
    return Freshness(status="stale", changes=changes) if changes else FRESH


def preview_of(found: Sequence[Difference], texts: Mapping[str, str], uri_of: UriOf) -> RefreshPreview:
    """`texts` are versions that were read from the disk earlier, by hash."""
    diff: list[str] = []
    sent: list[str] = []
    current: list[str] = []
    for each in found:
        after = each.current.split("\n") if each.current else []
        before = _sent_lines(each.sent, after, texts) if each.sent else []
        diff += [f"--- {each.path}, as sent", f"+++ {each.path}, now", *LineDiff(before, after).hunks()]
        sent += [f"# {each.path}", *before, ""]
        current += [f"# {each.path}", *after, ""]
    return RefreshPreview(
        diff="".join(f"{line}\n" for line in diff),
        frozen="\n".join(sent),
        current="\n".join(current),
        changes=freshness_of(found, uri_of).changes,
        strategies=[],
        cache_expired=False,
    )


def _sent_lines(file: SentFile, current: list[str], texts: Mapping[str, str]) -> list[str]:
    """Without the old text, the lines' hashes still say which of today's lines the agent has."""
    if text := texts.get(file.hash):
        return text.split("\n")
    known: dict[str, list[str]] = {}
    blanks: list[str] = []
    for line in current:
        if line.strip():
            known.setdefault(small_hash(line), [*blanks, line])
        blanks = [] if line.strip() else [*blanks, line]
    lines = [line for each in split_hashes(file.lines) for line in known.get(each, [_UNKNOWN_LINE])]
    return lines or [_UNKNOWN_TEXT]
