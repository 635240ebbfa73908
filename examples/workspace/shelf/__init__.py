"""A lending list for a shared bookshelf."""
