"""The results of calls that carried a `commandId`, so that a repeat is carried out once."""

import orjson

from promptfreeze.core.hashing import digest_json
from promptfreeze.core.redaction import redacted_url, variable_name
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Command, JsonObject

from .database import Database

_KEPT_SECONDS = 7 * 86_400
_TARGETS = ("workspace", "task_id", "thread_id", "request_id", "message_id", "artifact_id")
_FREE_TO_DIFFER = {"api_key", "partial_result_token"}


class CommandStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def earlier_result(self, method: str, command: Command) -> JsonObject | None:
        rows = self._db.query("SELECT fingerprint, result FROM commands WHERE key = ?", key_of(command))
        if not rows:
            return None
        [(fingerprint, result)] = rows
        if fingerprint and fingerprint != _fingerprint(method, command):
            message = f"commandId {command.command_id!r} was used for a different call. Use a new id."
            raise Refusal(Reason.COMMAND_CONFLICT, message)
        loaded: JsonObject = orjson.loads(result)
        return loaded

    def save(
        self, method: str, command: Command, task_id: str | None, result: JsonObject, now: float
    ) -> None:
        self._db.write("DELETE FROM commands WHERE at < ?", now - _KEPT_SECONDS)
        self._db.write(
            "INSERT INTO commands (key, task_id, at, fingerprint, result) "
            "VALUES (?, (SELECT id FROM tasks WHERE id = ?), ?, ?, ?)",
            *(key_of(command), task_id, now, _fingerprint(method, command), _storable(result)),
        )


def key_of(command: Command) -> str:
    """Ids need only be unique for what they act on, so that clients need not agree on them."""
    fields = vars(command)
    return digest_json([command.command_id, *(fields.get(name) for name in _TARGETS)])


def redact_routes(result: object) -> None:
    """In place, each `RouteInfo` of a task or of a probe's result."""
    if isinstance(result, dict):
        if result.keys() >= {"provider", "rollout", "verified"}:
            for name, redacted in (("baseUrl", redacted_url), ("apiKeyEnv", variable_name)):
                if name in result:
                    result[name] = redacted(result[name])
        for inner in result.values():
            redact_routes(inner)


def _storable(result: JsonObject) -> bytes:
    copy = orjson.loads(orjson.dumps(result))
    redact_routes(copy)
    return orjson.dumps(copy)


def _fingerprint(method: str, command: Command) -> str:
    """Without defaults, so that a call which is repeated after an upgrade is still the same call."""
    return digest_json([method, command.model_dump(exclude=_FREE_TO_DIFFER, exclude_defaults=True)])
