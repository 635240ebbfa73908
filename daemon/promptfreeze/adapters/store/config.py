"""The last settings that could be read, which stay in force while config.toml is broken."""

import tomllib

import orjson
from pydantic import ValidationError

from promptfreeze.core.config import Config
from promptfreeze.core.redaction import redacted_url, variable_name
from promptfreeze_protocol.models.base import JsonObject

from .database import Database


class ConfigStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def last_good(self) -> Config:
        try:
            return Config.model_validate(orjson.loads(self._stored() or "{}"))
        except (ValidationError, orjson.JSONDecodeError):
            return Config()

    def keep(self, text: str) -> None:
        if (settings := storable(text)) != (self._stored() or "{}"):
            with self._db.transaction():
                self._db.put("last_config", id=1, text=settings)
                self._db.log.note_deletion()

    def _stored(self) -> str:
        rows = self._db.query("SELECT CAST(text AS BLOB) FROM last_config")
        return "".join(text.decode(errors="replace") for (text,) in rows)


def storable(text: str) -> str:
    """JSON, so without the comments, where an old key may be. Routes are redacted."""
    settings = tomllib.loads(text)
    inputs = [settings.get("defaults", {}), *settings.get("profiles", {}).values()]
    for route in [*settings.get("routes", {}).values(), *(each.get("route") for each in inputs)]:
        if isinstance(route, dict):
            _redact(route)
    return orjson.dumps(settings).decode()


def _redact(route: JsonObject) -> None:
    for name in route.keys() & {"base_url", "baseUrl"}:
        route[name] = redacted_url(route[name].strip().rstrip("/"))
    for name in route.keys() & {"api_key_env", "apiKeyEnv"}:
        route[name] = variable_name(route[name])
