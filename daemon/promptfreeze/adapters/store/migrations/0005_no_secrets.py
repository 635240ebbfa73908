"""Erases what version 1 kept of config.toml's comments, and of the tokens that base URLs may hold."""

import sqlite3
from typing import Any

from promptfreeze.adapters.store.commands import redact_routes
from promptfreeze.adapters.store.config import storable
from promptfreeze.core.redaction import redacted_url, variable_name

from . import edit_records


def migrate(connection: sqlite3.Connection) -> None:
    connection.create_function("redacted", 1, _endpoint)
    for table in ("probes", "refused_fields"):
        connection.execute(f"UPDATE OR REPLACE {table} SET endpoint = redacted(endpoint)")
    edit_records(connection, "attempts", _with_endpoint, column="footprint")
    edit_records(connection, "messages", lambda entry: _with_endpoint(entry["sent"]))
    edit_records(connection, "threads", _thread)
    edit_records(connection, "attempt_routes", _route)
    edit_records(connection, "conversations", _with_url)
    edit_records(connection, "commands", redact_routes, column="result")
    for (text,) in connection.execute("SELECT CAST(text AS BLOB) FROM last_config").fetchall():
        try:
            settings = storable(text.decode())
        except (ValueError, TypeError, AttributeError):
            settings = "{}"
        connection.execute("UPDATE last_config SET text = ?", [settings])


def _endpoint(endpoint: str) -> str:
    """The API, the base URL if there is one, and the model, with a space between each."""
    return " ".join(redacted_url(part) if at == 1 else part for at, part in enumerate(endpoint.split(" ", 2)))


def _with_endpoint(record: Any) -> None:
    if record and record["endpoint"]:
        record["endpoint"] = _endpoint(record["endpoint"])


def _with_url(record: Any) -> None:
    record["base_url"] = record["base_url"] and redacted_url(record["base_url"])


def _route(route: Any) -> None:
    _with_url(route)
    route["api_key_env"] = variable_name(route["api_key_env"])


def _thread(thread: Any) -> None:
    _with_endpoint(thread["last_sent"])
    if request := thread["request"]:
        _with_endpoint(request["sent"])
        _route(request["spec"]["route"])
