"""What has been learned about each endpoint."""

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
        # Damaged evidence is as good as none, and a new probe replaces it.
        return next(iter(records.readable(lambda row: records.load(row[0], ProbeEvidence), rows)), None)


class RefusedFieldStore:
    """Cache fields that an endpoint refused."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, endpoint: str) -> list[tuple[str, float]]:
        """Each with the time of its refusal."""
        return self._db.query(
            "SELECT field, at FROM refused_fields WHERE endpoint = ? ORDER BY field", endpoint
        )

    def add(self, endpoint: str, field: str, now: float) -> None:
        self._db.put("refused_fields", endpoint=endpoint, field=field, at=now)

    def clear(self, endpoint: str) -> None:
        self._db.write("DELETE FROM refused_fields WHERE endpoint = ?", endpoint)
