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

-- One row per request sent. `record` and `footprint` are JSON; reports and replays read only the columns.
CREATE TABLE attempts (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    thread_id TEXT,
    route_id INTEGER,
    started_at REAL NOT NULL,
    purpose TEXT NOT NULL,
    reason TEXT NOT NULL,
    prompt_tokens INTEGER,
    read_tokens INTEGER,
    cost REAL,
    lost_tokens INTEGER,
    lost_cost REAL,
    saved REAL NOT NULL,
    cached_tokens INTEGER,
    repeated_tokens INTEGER NOT NULL,
    at_risk_tokens INTEGER NOT NULL,
    source_age REAL,
    in_fork INTEGER NOT NULL,
    can_ping INTEGER NOT NULL,
    can_choose_ttl INTEGER NOT NULL,
    footprint BLOB,
    record BLOB NOT NULL
);
CREATE INDEX attempts_by_thread ON attempts (task_id, thread_id);

-- The routes that attempts took, so that a replay can price them after the config has changed.
CREATE TABLE attempt_routes (
    id INTEGER PRIMARY KEY,
    record BLOB NOT NULL UNIQUE
);

-- A task's running sums and health.
CREATE TABLE accounts (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    record BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE paused_tasks (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE
) WITHOUT ROWID;

-- What pings cost. It names no task, so that deleting one gives nothing back to the daily cap.
CREATE TABLE ping_spending (
    id INTEGER PRIMARY KEY,
    amount REAL NOT NULL,
    earliest REAL NOT NULL,
    latest REAL NOT NULL
);

-- What a gateway's conversation last looked like: hashes, sizes and file names.
CREATE TABLE conversations (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    -- The hash of the agent's own id for it, if it sends one.
    key TEXT,
    record BLOB NOT NULL
);
CREATE INDEX conversations_by_key ON conversations (key);

-- What the latest conclusive probe of each endpoint found. `record` is JSON: numbers and codes only.
CREATE TABLE probes (
    endpoint TEXT PRIMARY KEY,
    last_started_at REAL NOT NULL,
    version INTEGER,
    record BLOB
);
