"""The schema as TypeScript: its types, and a method for each call."""

from collections.abc import Callable

import orjson

from .. import PREFIX, VERSION
from ..models.base import JsonObject
from .schema import ANY_STRING, NOTICE, type_name

_CALLS_HEAD = """export interface CallOptions {
  /** Aborting it cancels the call, which then rejects with the reason `cancelled`. */
  signal?: AbortSignal;
}

export abstract class Calls {
  abstract request<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
    options?: CallOptions,
  ): Promise<Methods[M]["result"]>;
"""


def render_typescript(schema: JsonObject) -> str:
    lines = [f"// {NOTICE}", "", f'export const VERSION = "{VERSION}";']
    lines += [f"export const PROTOCOL_VERSION = {schema['protocolVersion']};", ""]
    lines += ["/** Each request's params and result, by method name. */", "export interface Methods {"]
    for name, method in schema["methods"].items():
        shape = f"{{ params: {type_name(method['params'])}; result: {type_name(method['result'])} }}"
        lines += [*_comment(method, "  "), f'  "{name}": {shape};']
    lines += [
        "}",
        "",
        "/** Each notification's params, by method name. */",
        "export interface Notifications {",
    ]
    for name, notification in schema["notifications"].items():
        lines += [*_comment(notification, "  "), f'  "{name}": {type_name(notification["params"])};']
    lines += ["}", "", "/** A refusal's `data.reason`. */", "export type Reason ="]
    lines += [*(f'  | "{reason}"' for reason in schema["reasons"]), "  | (string & {});", ""]
    for name, definition in schema["$defs"].items():
        lines += _comment(definition, "")
        if "properties" not in definition:
            lines += [f"export type {name} = {type_expression(definition)};", ""]
            continue
        lines.append(f"export interface {name} {{")
        for key, field in definition["properties"].items():
            mark = "" if key in definition["required"] else "?"
            lines += [*_comment(field, "  "), f"  {key}{mark}: {type_expression(field)};"]
        lines += ["}", ""]
    return "\n".join([*lines, *_names(schema), *_calls(schema)])


def _names(schema: JsonObject) -> list[str]:
    commands = [name for name in schema["methods"] if "commandId" in _params(schema, name)["properties"]]
    return [
        "/** The methods that take a `commandId`. */",
        "export const COMMANDS: ReadonlySet<string> = new Set([",
        *(f'  "{name}",' for name in commands),
        "]);",
        "",
        "export const NOTIFICATIONS: readonly (keyof Notifications)[] = [",
        *(f'  "{name}",' for name in schema["notifications"]),
        "];",
        "",
    ]


def _calls(schema: JsonObject) -> list[str]:
    lines = [_CALLS_HEAD]
    for name, method in schema["methods"].items():
        default = "" if _params(schema, name)["required"] else " = {}"
        arguments = f"params: {type_name(method['params'])}{default}, options?: CallOptions"
        lines += [
            *_comment(method, "  "),
            f"  {name.removeprefix(PREFIX)}({arguments}): Promise<{type_name(method['result'])}> {{",
            f'    return this.request("{name}", params, options);',
            "  }",
        ]
    return [*lines, "}", ""]


def _params(schema: JsonObject, method: str) -> JsonObject:
    return {
        "properties": {},
        "required": [],
        **schema["$defs"][type_name(schema["methods"][method]["params"])],
    }


def type_expression(schema: JsonObject, name_of: Callable[[JsonObject], str] = type_name) -> str:
    if "$ref" in schema:
        return name_of(schema)
    if schema == ANY_STRING:
        return "(string & {})"  # Plain `string` would swallow the known values.
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(type_expression(member, name_of) for member in members))
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return " | ".join(orjson.dumps(value).decode() for value in values)
    match schema.get("type"):
        case "array" if "prefixItems" in schema:
            return f"[{', '.join(type_expression(item, name_of) for item in schema['prefixItems'])}]"
        case "array":
            item = type_expression(schema.get("items", {}), name_of)
            return f"({item})[]" if " | " in item else f"{item}[]"
        case "object":
            value = schema.get("additionalProperties")
            return f"Record<string, {type_expression(value if isinstance(value, dict) else {}, name_of)}>"
        case "integer":
            return "number"
        case None:
            return "unknown"
        case simple:
            return str(simple)


def _comment(schema: JsonObject, indent: str) -> list[str]:
    text = schema.get("description", "").replace("*/", "*\\/")
    return [f"{indent}/** {text} */"] if text else []
