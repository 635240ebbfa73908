"""Every field that the store holds as JSON. `python -m tests.store.stored_fields` lists the new ones."""

import ast
import types
import typing
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import attrs
from pydantic import BaseModel

from promptfreeze.adapters import store
from promptfreeze.adapters.store import records

LIST = Path(__file__).with_suffix(".txt")
REQUIRED = "required"


class Field(NamedTuple):
    takes: frozenset[str]
    default: str


def listed() -> dict[str, Field]:
    rows = (line.split("\t") for line in LIST.read_text(encoding="utf-8").splitlines())
    return {path: Field(frozenset(takes.split()), default) for path, takes, default in rows}


def current() -> dict[str, Field]:
    return {path: field for kind in _stored_kinds() for path, field in _fields(kind, kind.__name__)}


def unsafe_changes(before: dict[str, Field], now: dict[str, Field]) -> list[str]:
    """The changes after which a stored record would not load, or would mean something else."""
    found = []
    for path, old in before.items():
        if path not in now:
            found.append(f"{path} was renamed or removed")
        elif lost := old.takes - now[path].takes:
            found.append(f"{path} no longer takes {' '.join(sorted(lost))}")
        elif old.default not in (REQUIRED, now[path].default):
            found.append(f"{path} had the default {old.default}")
    holders = {path.rpartition(".")[0] for path in before}
    for path in now.keys() - before.keys():
        if now[path].default == REQUIRED and path.rpartition(".")[0] in holders:
            found.append(f"{path} is new, and has no default")
    return found


def _stored_kinds() -> set[type]:
    """The classes that some module of the store gives to `records.load`."""
    kinds = set()
    for file in Path(store.__file__).parent.glob("[a-z]*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "records.load":
                module = import_module(f"{store.__name__}.{file.stem}")
                kinds.add(getattr(module, ast.unparse(node.args[1]), None))
    return kinds - {None}


def _fields(kind: Any, path: str) -> Iterator[tuple[str, Field]]:
    for name, annotation, default in _declared(kind):
        takes = set()
        for prefix, leaf in _leaves(annotation):
            if isinstance(leaf, type) and (attrs.has(leaf) or issubclass(leaf, BaseModel)):
                tag = getattr(getattr(leaf, "model_fields", {}).get("type"), "default", None)
                yield from _fields(leaf, f"{path}.{name}" + (f"({tag})" if isinstance(tag, str) else ""))
                takes.add(f"{prefix}record")
            else:
                takes.add(prefix + (leaf.__name__ if isinstance(leaf, type) else repr(leaf)))
        yield f"{path}.{name}", Field(frozenset(takes), default)


def _declared(kind: Any) -> Iterator[tuple[str, Any, str]]:
    if attrs.has(kind):
        for field in attrs.fields(attrs.resolve_types(kind)):
            default = field.default.factory() if isinstance(field.default, attrs.Factory) else field.default
            yield field.name, field.type, REQUIRED if default is attrs.NOTHING else _text(default)
    else:
        for name, field in kind.model_fields.items():
            default = field.get_default(call_default_factory=True)
            yield field.alias or name, field.annotation, REQUIRED if field.is_required() else _text(default)


def _text(default: object) -> str:
    """A nested record's own defaults have their own lines."""
    is_record = attrs.has(type(default)) or isinstance(default, BaseModel)
    return "record" if is_record else records.dump(default).decode()


def _leaves(annotation: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        yield prefix, annotation
    elif origin is typing.Annotated:
        yield from _leaves(arguments[0], prefix)
    else:
        is_choice = origin in (typing.Union, types.UnionType, typing.Literal)
        inside = prefix if is_choice else prefix + ("map:" if origin is dict else "list:")
        for argument in arguments[origin is dict :]:
            if argument is not Ellipsis:
                yield from _leaves(argument, inside)


if __name__ == "__main__":
    if changes := unsafe_changes(listed(), current()):
        raise SystemExit("\n".join([*changes, f"Migrate the stored records, then edit {LIST.name} by hand."]))
    lines = (f"{path}\t{' '.join(sorted(f.takes))}\t{f.default}\n" for path, f in sorted(current().items()))
    LIST.write_text("".join(lines), encoding="utf-8")
