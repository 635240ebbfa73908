"""Reads agents' own records of their sessions. Only the reading process ever holds their text."""
