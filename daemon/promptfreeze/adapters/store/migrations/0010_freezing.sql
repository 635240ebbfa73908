ALTER TABLE attempts ADD COLUMN saved_by_freezing REAL;
CREATE INDEX frozen_attempts ON attempts (started_at) WHERE saved_by_freezing IS NOT NULL;
