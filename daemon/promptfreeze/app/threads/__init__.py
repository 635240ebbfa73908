"""Writing, reading and forking threads."""
