"""The generated files are current."""

from pathlib import Path

from promptfreeze_protocol.generate import stale_files

ROOT = Path(__file__).parents[2]


def test_the_generated_files_are_current(tmp_path: Path) -> None:
    assert list(stale_files(ROOT)) == [], "Run `python -m promptfreeze_protocol.generate`."
    assert len(stale_files(tmp_path)) == 3
