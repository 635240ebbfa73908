-- For how long after its start a turn could have been pinged. NULL is not at all, or not known.
ALTER TABLE attempts ADD COLUMN stayed_seconds REAL;
DROP INDEX attempts_to_learn_from;
