"""The pages that describe the code name only files and classes that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "daemon" / "promptfreeze"


def named(page: str, pattern: str) -> set[str]:
    names = set(re.findall(f"`({pattern})`", (ROOT / "docs" / page).read_text(encoding="utf-8")))
    assert names
    return names


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_file_exists(page: str) -> None:
    paths = named(page, r"\w+/[\w/]+\.(?:py|toml|txt)")
    assert [path for path in paths if not ((SOURCE / path).exists() or (ROOT / path).exists())] == []


def test_every_class_in_the_glossary_exists() -> None:
    files = [*SOURCE.rglob("*.py"), *(ROOT / "protocol").rglob("*.py")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    assert named("glossary.md", r"(?:[A-Z][a-z]+)+") <= set(re.findall(r"^class (\w+)", text, re.MULTILINE))
