"""The evidence that probes left, by endpoint."""

from promptfreeze.core.probes.evidence import EVIDENCE_VERSION, ProbeEvidence

from . import records
from .database import Database


class ProbeStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def note_start(self, endpoint: str, now: float) -> None:
        """Fails on a store that could not take the result either, before anything is paid for."""
        self._db.put("probes", endpoint=endpoint, last_started_at=now)

    def put(self, endpoint: str, evidence: ProbeEvidence) -> None:
        sql = "UPDATE probes SET version = ?, record = ? WHERE endpoint = ?"
        self._db.write(sql, EVIDENCE_VERSION, records.dump(evidence), endpoint)

    def find(self, endpoint: str) -> ProbeEvidence | None:
        sql = "SELECT record FROM probes WHERE endpoint = ? AND version = ?"
        rows = self._db.query(sql, endpoint, EVIDENCE_VERSION)
        return records.load(rows[0][0], ProbeEvidence) if rows else None
