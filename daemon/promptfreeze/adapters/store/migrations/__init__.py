"""The numbered steps from an empty file to today's store. A store's version is the last step that it took.

A step is a `.sql` script, or a module with `migrate(connection)`. A released step never changes. It works on
rows and plain JSON, and not through the record classes, because those do change.
"""

import sqlite3
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import orjson

_FOLDER = Path(__file__).parent
# In a frozen program the modules are no files.
STEPS = sorted(
    [*_FOLDER.glob("*.sql"), *(_FOLDER / f"{module.name}.py" for module in iter_modules(__path__))]
)
STORE_VERSION = len(STEPS)


def upgrade(connection: sqlite3.Connection, version: int) -> None:
    """One transaction takes all steps, so an interrupted upgrade leaves the older release's store."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for step in STEPS[version:]:
            if step.suffix == ".sql":
                run_script(connection, step.read_text(encoding="utf-8"))
            else:
                import_module(f"{__name__}.{step.stem}").migrate(connection)
        connection.execute(f"PRAGMA user_version = {STORE_VERSION}")


def run_script(connection: sqlite3.Connection, script: str) -> None:
    """`executescript` would commit first."""
    for statement in _statements(script):
        connection.execute(statement)


def edit_records(
    connection: sqlite3.Connection,
    table: str,
    edit: Callable[[Any], object],
    column: str = "record",
    **where: object,
) -> None:
    """`edit` changes each row's JSON in place. A damaged record stays as it is, and stops nothing."""

    def edited(stored: bytes | None) -> bytes | None:
        try:
            record = orjson.loads(stored or b"")
            edit(record)
            return orjson.dumps(record)
        except (ValueError, TypeError, LookupError, AttributeError):
            return stored

    connection.create_function("edited", 1, edited)
    rows = " AND ".join(f"{name} = :{name}" for name in where) or "true"
    sql = f"UPDATE OR IGNORE {table} SET {column} = edited(CAST({column} AS BLOB)) WHERE {rows}"
    connection.execute(sql, where)


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
