"""Whether the files that an observed agent sent are still what is on disk."""

from collections.abc import Sequence

from promptfreeze.core.inputs.sources import Scan
from promptfreeze.core.prompt.freshness import FRESH, UriOf
from promptfreeze.core.prompt.input_table import INPUTS
from promptfreeze_protocol.models.observed import SentFile
from promptfreeze_protocol.models.tasks import Change, ChangedItem, Freshness

from .matching import file_hash


def compare_sent(sent: Sequence[SentFile], scan: Scan, uri_of: UriOf) -> Freshness:
    """Text that only moved to another file, or is one of two copies, is still current."""
    current = {file_hash(source) for source in scan.sources} if sent else set()
    paths = {source.path for source in scan.sources}
    changes = []
    for row in INPUTS:
        items = [
            ChangedItem(name=f.path, uri=uri_of(f.path), change="changed" if f.path in paths else "removed")
            for f in sent
            if f"{f.kind}s" == row.kind and f.hash not in current
        ]
        if items:
            changes.append(Change(kind=row.kind, summary=row.summary, items=items))
    return Freshness(status="stale", changes=changes) if changes else FRESH
