"""The SQLite database, and the readable copy of each snapshot."""
