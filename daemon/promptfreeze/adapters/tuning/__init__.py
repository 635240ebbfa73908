"""Editing settings files for `tune`, and taking the edits back."""
