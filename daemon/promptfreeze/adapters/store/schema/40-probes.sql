-- What the latest conclusive probe of each endpoint found. `record` is JSON: numbers and codes only.
CREATE TABLE probes (
    endpoint TEXT PRIMARY KEY,
    last_started_at REAL NOT NULL,
    version INTEGER,
    record BLOB
);
