"""Turns another agent's requests into reports for the daemon."""
