"""Small file trees, and what a scan makes of them."""

from collections.abc import Mapping
from pathlib import Path

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS, Convention
from promptfreeze.core.inputs.sources import Scan


class Link(str):
    """A symbolic link's target."""


Tree = Mapping[str, str | bytes]


def write(root: Path, tree: Tree) -> None:
    for name, content in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def scan(root: Path, tree: Tree, *allowed: Path) -> Scan:
    write(root, tree)
    return Scanner(root).scan(DEFAULT_CONVENTIONS, allowed).scan


def paths(found: Scan) -> list[str]:
    return [source.path for source in found.sources]


def texts(found: Scan) -> dict[str, str]:
    return {source.path: source.text for source in found.sources}


def causes(found: Scan) -> dict[str, str]:
    return {skipped.path: skipped.cause for skipped in found.skipped}


def skill(name: str, description: str = "Does it.", body: str = "Steps.") -> str:
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def sample(row: Convention, says: str) -> tuple[str, str]:
    """The path and content of a file that follows `row`, and puts `says` in the prompt."""
    path = row.path.replace("{mode}", "code")
    if row.is_folder:
        path += "/sample/SKILL.md" if row.kind == "skill" else f"/sample{row.suffixes[0]}"
    if row.dialect == "toml":
        return path, f'description = "{says}"\n'
    if row.dialect == "roomodes":
        return path, f"customModes:\n  - slug: sample\n    description: {says}\n"
    return path, f"{says}\n" if row.kind == "rule" else f"---\ndescription: {says}\n---\nBody\n"
