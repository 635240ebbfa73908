"""Brings a database up to date."""

import sqlite3

MIGRATIONS = ("CREATE TABLE loans (title TEXT PRIMARY KEY, borrower TEXT NOT NULL, lent_on TEXT NOT NULL)",)


def migrate(database: sqlite3.Connection) -> None:
    (applied,) = database.execute("PRAGMA user_version").fetchone()
    for statement in MIGRATIONS[applied:]:
        database.execute(statement)
    database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
