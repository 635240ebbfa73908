"""Reading plain JSON by attribute, for commands that cannot wait for pydantic."""

import re
from typing import Any


class _Result:
    """A JSON object, read like the model that it came from. The wire leaves out only what is None."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        return as_result(self._fields.get(_camel(name)))

    def to_wire(self) -> dict[str, Any]:
        return self._fields


def as_result(value: Any) -> Any:
    if isinstance(value, list):
        return [as_result(item) for item in value]
    return _Result(value) if isinstance(value, dict) else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
