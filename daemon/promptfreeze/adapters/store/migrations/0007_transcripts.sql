-- Whose transcripts the user has asked to be read. `variables` is JSON.
CREATE TABLE import_consents (home TEXT NOT NULL, variables BLOB NOT NULL, UNIQUE (home, variables));

-- How far each transcript has been read. `file` is the hash of its path; `skipped` and `state` are JSON.
CREATE TABLE transcripts (
    file TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    stamp TEXT NOT NULL,
    skipped BLOB NOT NULL,
    state BLOB NOT NULL
);

-- An agent's own total for a session that has ended. It includes requests that have no record.
CREATE TABLE stated_costs (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    cost REAL NOT NULL
) WITHOUT ROWID;

-- Hashes of what the user has deleted, which is still in the agent's files, and in those of its forks.
CREATE TABLE deleted_sessions (key TEXT PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE deleted_requests (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER remember_deletion BEFORE DELETE ON tasks BEGIN
    INSERT OR REPLACE INTO deleted_sessions (key, until)
        SELECT key, OLD.updated_at FROM conversations WHERE task_id = OLD.id AND key IS NOT NULL;
    INSERT OR IGNORE INTO deleted_requests (id)
        SELECT iif(source = 'transcript', id, response_hash) FROM attempts
        WHERE task_id = OLD.id AND source IN ('gateway', 'transcript');
END;
