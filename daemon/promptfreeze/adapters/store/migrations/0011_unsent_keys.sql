-- The key is known only from a transcript, so a gateway still has to find the conversation by its history.
ALTER TABLE conversations ADD COLUMN key_is_unsent INTEGER NOT NULL DEFAULT 0;
