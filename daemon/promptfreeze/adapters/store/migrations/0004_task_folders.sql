-- What a task's folder is known by once it has another path.
CREATE TABLE task_folders (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    inode TEXT NOT NULL,
    marks TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX task_folders_by_inode ON task_folders (inode);
