-- Each `record` is JSON. The other columns exist for look-ups and cascades.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    parent_id TEXT,
    closed INTEGER NOT NULL,
    updated_at REAL NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX tasks_by_workspace ON tasks (workspace);
CREATE INDEX tasks_by_parent ON tasks (parent_id);

-- Tasks of one workspace share the text of their rules and tools.
CREATE TABLE sections (digest TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE section_uses (
    task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    digest TEXT NOT NULL REFERENCES sections (digest),
    PRIMARY KEY (task_id, digest)
) WITHOUT ROWID;
CREATE INDEX section_uses_by_digest ON section_uses (digest);

CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    has_request INTEGER NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX threads_by_task ON threads (task_id);

CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    thread_id TEXT NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
    parent_id TEXT,
    record BLOB NOT NULL
);
CREATE INDEX messages_by_thread ON messages (thread_id);

-- Cut from their thread by an edit or a rewind. A fork may still inherit them.
CREATE TABLE discarded (message_id TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE) WITHOUT ROWID;

-- Imports under way: the messages after `base_id` and up to `head_id` belong to no thread yet.
CREATE TABLE imports (head_id TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE, base_id TEXT);

CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    thread_id TEXT NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
    record BLOB NOT NULL
);
CREATE INDEX artifacts_by_thread ON artifacts (thread_id);

CREATE TABLE drafts (
    thread_id TEXT PRIMARY KEY REFERENCES threads (id) ON DELETE CASCADE,
    record BLOB NOT NULL
);

-- The results of calls that carried a commandId.
CREATE TABLE commands (
    key TEXT PRIMARY KEY,
    task_id TEXT REFERENCES tasks (id) ON DELETE CASCADE,
    at REAL NOT NULL,
    fingerprint TEXT NOT NULL,
    result BLOB NOT NULL
);
CREATE INDEX commands_by_task ON commands (task_id);
CREATE INDEX commands_by_time ON commands (at);

-- Cache fields that an endpoint refused.
CREATE TABLE refused_fields (
    endpoint TEXT NOT NULL,
    field TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (endpoint, field)
);

-- The last config.toml that could be read, which stays in force while the file is broken.
CREATE TABLE last_config (id INTEGER PRIMARY KEY CHECK (id = 1), text TEXT NOT NULL);
