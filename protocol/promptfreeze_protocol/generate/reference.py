"""The schema as a page of the manual."""

import orjson

from ..models.base import JsonObject
from .schema import NOTICE, type_name
from .typescript import type_expression

_INTRODUCTION = """# Protocol reference

Every method, notification, reason code and type. [The protocol](protocol.md) says how to connect, and
[`protocol/schema.json`](../protocol/schema.json) has the same as JSON Schema. Times are Unix seconds, and
money is US dollars. A field marked `?` may be absent.
A list of values that ends in `…` may grow."""


def render_reference(schema: JsonObject) -> str:
    methods = [
        [f"`{name}`", _link(method["params"]), _link(method["result"]), method["description"]]
        for name, method in schema["methods"].items()
    ]
    notifications, from_clients = (
        [[f"`{name}`", _link(each["params"]), each["description"]] for name, each in schema[key].items()]
        for key in ("notifications", "clientNotifications")
    )
    reasons = [[f"`{reason}`", meaning] for reason, meaning in schema["reasons"].items()]
    blocks = [f"<!-- {NOTICE} -->", _INTRODUCTION]
    blocks += ["## Requests", _table(["Method", "Params", "Result", "What it does"], methods)]
    blocks += ["## Notifications", _table(["Method", "Params", "When"], notifications)]
    blocks += ["## Notifications from a client", _table(["Method", "Params", "What it does"], from_clients)]
    blocks += ["## Reason codes", _table(["`data.reason`", "Meaning"], reasons), "## Types"]
    for name, definition in schema["$defs"].items():
        rows = [
            [f"`{key}{'' if key in definition['required'] else '?'}`", _type(field), _notes(field)]
            for key, field in definition.get("properties", {}).items()
        ]
        fields = _table(["Field", "Type", "Notes"], rows) if rows else "No fields."
        body = fields if "properties" in definition else _type(definition)
        blocks += [f"### {name}", definition.get("description", ""), body]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _link(reference: JsonObject) -> str:
    return f"[{type_name(reference)}](#{type_name(reference).lower()})"


def _type(field: JsonObject) -> str:
    text = type_expression(field, _link).replace("(string & {})", "…").removesuffix(" | null")
    return text.replace("Record<string, unknown>", "object").replace("<", "&lt;")


def _notes(field: JsonObject) -> str:
    notes = [field.get("description", "")]
    if field.get("default") not in (None, "", [], {}) and "const" not in field:
        notes.append(f"Default: `{orjson.dumps(field['default']).decode()}`.")
    return " ".join(filter(None, notes))


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
