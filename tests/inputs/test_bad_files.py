import errno
import os
import shutil
from pathlib import Path

import pytest

from promptfreeze.adapters.files import collector, disk_view
from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import Scan, Skipped
from tests.inputs.trees import Link, causes, paths, scan, skill, texts, write

BAD_FILES = [
    ("AGENTS.md", "café".encode("latin-1"), "not UTF-8"),
    ("AGENTS.md", "Rules".encode("utf-16")[:-1], "not UTF-8"),
    (".claude/rules/a.md", "---\npaths: +(a|aa)b\n---\nBody", "use braces instead"),
    ("AGENTS.md", "Rules".encode("utf-16-le"), "not UTF-8"),
    ("AGENTS.md", "x" * (disk_view.MAX_FILE_CHARACTERS + 1), "longer than 2,000,000"),
    ("AGENTS.md", Link("AGENTS.md"), "link cycle"),
    ("AGENTS.md", Link("gone.md"), "link to something that does not exist"),
    ("AGENTS.md", Link(os.devnull), "outside the workspace"),
    (".claude", Link(".claude"), "link cycle"),
    (".claude/rules", Link(".."), "link cycle"),
    (".claude/rules/loop", Link("."), "link cycle"),
    (".claude/skills/a", Link("gone"), "link to something that does not exist"),
    (".claude/rules/a.md", "---\npaths: " + "{a,b}" * 40 + "\n---\nBody", "more than 1,024 patterns"),
    (".gemini/commands/a.toml", "\ndescription = oops\n", "not valid TOML (line 2)"),
    (".gemini/commands/a.toml", "a = " + "[" * 5000, "nested too deeply"),
    (".gemini/commands/a.toml", "a." * 100_000 + "a = 1", "nested too deeply"),
    (".roomodes", "customModes:\n  - a: b: c", "not valid YAML (line 2)"),
    (".roomodes", "customModes: 3", "no list of modes"),
    (".roomodes", "[" * 5000, "more than 64 levels"),
    (".roomodes", "- a\n" * 50_000, "50,000 values"),
    ("CLAUDE.md", "- @a\n" * 400_000, "too many Markdown blocks"),
    ("CLAUDE.md", "@a\n" + "> # a\nb\n" * 20_000, "too many Markdown blocks"),
    (".roomodes", "a: &a x\nb: [" + "*a," * 2000 + "]", "1,000 YAML aliases"),
]


@pytest.mark.parametrize(("path", "content", "cause"), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_named_and_stops_nothing(root: Path, path: str, content: str, cause: str) -> None:
    found = scan(root, {path: content, "CONVENTIONS.md": "Fine"})
    assert paths(found) == ["CONVENTIONS.md"]
    assert list(causes(found)) == [path]
    assert cause in causes(found)[path]


@pytest.mark.parametrize("path", ["AGENTS.md", ".claude/rules/a.md", ".claude/skills/a/SKILL.md", "x.md"])
def test_a_fifo_is_never_opened(root: Path, path: str) -> None:
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(root / path)
    assert causes(scan(root, {"CLAUDE.md": "See @x.md"}))[path].endswith("is not a regular file")


def test_a_folder_in_place_of_a_file(root: Path) -> None:
    assert causes(scan(root, {"AGENTS.md/x": "", ".rules/x": ""})) == {"AGENTS.md": "is a folder"}


def test_a_name_that_is_not_utf8(root: Path) -> None:
    found = scan(root, {os.fsdecode(b".claude/rules/caf\xe9.md"): "Some text"})
    assert found == Scan(skipped=(Skipped(".claude/rules/caf\\udce9.md", "has a name that is not UTF-8"),))


def test_a_large_real_skill_is_read(root: Path) -> None:
    assert len(scan(root, {".claude/skills/a/SKILL.md": skill("a", body="word " * 60_000)}).sources) == 1


def test_a_deep_skill_is_read_or_reported(root: Path) -> None:
    near, far = (f".claude/skills/{name}/{'d/' * depth}SKILL.md" for name, depth in (("a", 8), ("b", 20)))
    found = scan(root, {near: skill("a"), far: skill("b")})
    assert paths(found) == [near]
    assert [skipped.cause for skipped in found.skipped] == ["is more than 16 folders deep"]


def test_a_folder_too_deep(root: Path) -> None:
    (skipped,) = scan(root, {".claude/rules/" + "d/" * 20 + "a.md": "Deep"}).skipped
    assert skipped.cause == "is more than 16 folders deep"


def test_links_that_multiply_end_at_the_limit(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(collector, "MAX_ENTRIES", 500)
    tree = {f"d{level}/{name}": Link(f"../d{level + 1}") for level in range(14) for name in "abcdef"}
    found = scan(root, {**tree, "d14/a.md": "Leaf", ".claude/rules": Link("../d0"), "AGENTS.md": "Fine"})
    assert list(texts(found).values()) == ["Fine", "Leaf"]
    assert "past the limit of 500 files" in found.skipped[0].cause


def test_a_missing_workspace(root: Path) -> None:
    scanner = Scanner(root)
    shutil.rmtree(root)
    assert scanner.scan(DEFAULT_CONVENTIONS).scan == Scan(skipped=(Skipped(".", "does not exist"),))
    assert scanner.nested_rules(["a/b"], DEFAULT_CONVENTIONS) == Scan()


class TestMemory:
    @pytest.fixture
    def opened(self, monkeypatch: pytest.MonkeyPatch) -> list[str]:
        names: list[str] = []
        real_open = os.open

        def recording_open(path: str, flags: int) -> int:
            names.append(os.path.basename(path))
            return real_open(path, flags)

        monkeypatch.setattr(os, "open", recording_open)
        return names

    def test_only_changed_files_are_read_again(
        self, root: Path, opened: list[str], monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setattr(disk_view, "UNSETTLED_SECONDS", 0)
        write(root, {"AGENTS.md": "One", "CLAUDE.md": "Two"})
        scanner = Scanner(root)
        first = scanner.scan(DEFAULT_CONVENTIONS)
        opened.clear()
        assert scanner.scan(DEFAULT_CONVENTIONS) is first
        write(root, {"CLAUDE.md": "Longer"})
        assert texts(scanner.scan(DEFAULT_CONVENTIONS).scan) == {"AGENTS.md": "One", "CLAUDE.md": "Longer"}
        assert set(opened) == {"CLAUDE.md"}

    def test_a_fresh_timestamp_is_not_trusted(self, root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setattr(disk_view, "UNSETTLED_SECONDS", 3600)
        write(root, {"AGENTS.md": "One"})
        stopped, real_lstat = (root / "AGENTS.md").lstat(), os.lstat
        monkeypatch.setattr(
            os, "lstat", lambda p: stopped if str(p).endswith("/AGENTS.md") else real_lstat(p)
        )
        scanner = Scanner(root)
        scanner.scan(DEFAULT_CONVENTIONS)
        write(root, {"AGENTS.md": "Two"})
        assert texts(scanner.scan(DEFAULT_CONVENTIONS).scan) == {"AGENTS.md": "Two"}

    def test_an_unreadable_file_is_named_and_tried_again(
        self, root: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        def refuse(path: str, flags: int) -> int:
            raise PermissionError(errno.EACCES, "refused")

        monkeypatch.setattr(disk_view, "UNSETTLED_SECONDS", 0)
        write(root, {"AGENTS.md": "One"})
        scanner = Scanner(root)
        with monkeypatch.context() as patch:  # File modes do not stop the superuser.
            patch.setattr(os, "open", refuse)
            found = scanner.scan(DEFAULT_CONVENTIONS).scan
        assert causes(found) == {"AGENTS.md": "cannot be read: permission denied"}
        assert texts(scanner.scan(DEFAULT_CONVENTIONS).scan) == {"AGENTS.md": "One"}
