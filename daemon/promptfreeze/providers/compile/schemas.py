"""Spells a tool's JSON Schema so that every API takes it. One refused schema would fail every request."""

import orjson

from promptfreeze_protocol.models.base import JsonObject

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINATORS, "not", "enum")
_HOLD_SCHEMAS = (*_COMBINATORS, "items", "prefixItems", "additionalProperties")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def tool_schema(schema: JsonObject) -> JsonObject:
    """A schema that needs no change keeps its keys and their order."""
    schema = schema if "type" in schema else {"type": "object", **schema}
    if rules := {name: schema[name] for name in _NOT_AT_THE_TOP if name in schema}:
        schema = _flattened(schema, rules)
    schema = _with_items(schema)
    return schema if "properties" in schema else schema | {"properties": {}}


def _flattened(schema: JsonObject, rules: JsonObject) -> JsonObject:
    """Offers the properties of every branch, and leaves the rules to the model as text."""
    branches = [branch for name in _COMBINATORS for branch in _objects(rules.get(name))]
    variants: dict[str, dict[bytes, object]] = {}
    for branch in branches:
        for name, value in _properties(_resolved(branch, schema)).items():
            variants.setdefault(name, {})[orjson.dumps(value)] = value
    offered = {
        name: {"anyOf": [*found.values()]} if len(found) > 1 else next(iter(found.values()))
        for name, found in variants.items()
    }
    said = f"{schema.get('description') or ''} The arguments must also match {orjson.dumps(rules).decode()}"
    rest = {name: value for name, value in schema.items() if name not in rules}
    return rest | {"properties": offered | _properties(schema), "description": said.strip()}


def _objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _resolved(branch: JsonObject, root: JsonObject) -> object:
    reference = branch.get("$ref")
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return branch
    target: object = root
    for key in reference.split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _properties(schema: object) -> JsonObject:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def _with_items(schema: JsonObject) -> JsonObject:
    """OpenAI refuses an array that does not say what it holds."""
    spelt = dict(schema)
    for name, value in schema.items():
        if name in _HOLD_SCHEMAS:
            spelt[name] = _each_with_items(value)
        elif name in _NAME_SCHEMAS and isinstance(value, dict):
            spelt[name] = {key: _each_with_items(item) for key, item in value.items()}
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        spelt.setdefault("items", {})
    return spelt


def _each_with_items(value: object) -> object:
    if isinstance(value, list):
        return [*map(_each_with_items, value)]
    return _with_items(value) if isinstance(value, dict) else value
