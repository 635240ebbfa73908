-- The kind of each miss's cause. Of earlier misses, only what their reason says is known.
ALTER TABLE attempts ADD COLUMN cause TEXT;
UPDATE attempts SET cause = CASE reason
    WHEN 'route_drift' THEN 'endpoint_changed'
    WHEN 'params_changed' THEN 'setting_changed'
    WHEN 'partly_warm' THEN 'unknown'
    ELSE reason END
WHERE lost_tokens;
CREATE INDEX attempts_that_lost ON attempts (started_at) WHERE lost_tokens > 0;
