"""From Python 3.14, annotations are read late, when a class has all its members."""

import ast
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def shadowed_names(source: str) -> Iterator[str]:
    """Names in a class's annotations that one of its own members hides."""
    for owner in ast.walk(ast.parse(source)):
        if not isinstance(owner, ast.ClassDef):
            continue
        members, annotations = set(), []
        for node in owner.body:
            if isinstance(node, FUNCTIONS):
                members.add(node.name)
                annotations += [arg.annotation for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
                annotations.append(node.returns)
            elif isinstance(node, ast.AnnAssign):
                annotations.append(node.annotation)
                members.add(ast.unparse(node.target))
            elif isinstance(node, ast.Assign):
                members.update(map(ast.unparse, node.targets))
        used = {n.id for note in annotations if note for n in ast.walk(note) if isinstance(n, ast.Name)}
        yield from (f"{owner.name}.{name}" for name in sorted(used & members))


def test_a_method_or_field_that_hides_a_type_is_found():
    source = """
class Totals:
    window: health.Window
    date: date | None = None
    def health(self) -> list[int]: ...
    def list(self): ...
"""
    assert list(shadowed_names(source)) == ["Totals.date", "Totals.health", "Totals.list"]


def test_no_class_hides_a_name_that_its_annotations_use():
    files = [file for folder in ("daemon", "protocol") for file in (ROOT / folder).rglob("*.py")]
    assert len(files) > 100
    hidden = {file.name: names for file in files if (names := list(shadowed_names(file.read_text("utf-8"))))}
    assert hidden == {}
