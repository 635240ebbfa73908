"""A managed task's messages, forks and quotes."""
