-- What a gateway's conversation last looked like: hashes, sizes and file names.
CREATE TABLE conversations (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    -- The hash of the agent's own id for it, if it sends one.
    key TEXT,
    record BLOB NOT NULL
);
CREATE INDEX conversations_by_key ON conversations (key);
