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
