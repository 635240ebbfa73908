-- Each `record` is JSON. The other columns exist for look-ups and cascades.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    parent_id TEXT,
    updated_at REAL NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX tasks_by_workspace ON tasks (workspace);
CREATE INDEX tasks_by_parent ON tasks (parent_id);
