from pathlib import Path

import pytest

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import (
    CONVENTION_NAMES,
    CONVENTIONS,
    DEFAULT_CONVENTIONS,
    Convention,
)
from promptfreeze.core.inputs.sources import Scan
from tests.inputs.trees import causes, paths, sample, scan, skill, texts, write

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize("row", CONVENTIONS, ids=lambda row: row.path)
def test_each_convention_is_read_when_chosen(row: Convention, root: Path, home: Path) -> None:
    path, content = sample(row, "Be brief.")
    write(home if row.in_home else root, {path.removeprefix("~/"): content})
    scanner = Scanner(root)
    found = scanner.scan(CONVENTION_NAMES).scan

    (source,) = found.sources
    assert (source.path, source.kind) == (path, row.kind)
    expected = ("always", "Be brief.", "") if row.kind == "rule" else ("listed", "", "Be brief.")
    assert (source.loading, source.text, source.description) == expected
    assert source.name == ("sample" if row.is_folder or row.kind != "rule" else path)
    assert source.mode == ("code" if "{mode}" in row.path else None)
    assert not found.skipped
    assert scanner.scan(CONVENTION_NAMES - {row.name}).scan == Scan()
    assert scanner.scan(DEFAULT_CONVENTIONS).scan == (Scan() if row.in_home else found)


def test_the_manual_names_every_convention() -> None:
    manual = (REPOSITORY / "docs/inputs.md").read_text(encoding="utf-8")
    for row in CONVENTIONS:
        line = next(line for line in manual.splitlines() if line.startswith(f"| `{row.name}` |"))
        place = row.path + ("/" if row.is_folder else "")
        assert f"`{place}" in line


@pytest.mark.parametrize(
    ("path", "fields", "loading", "globs"),
    [
        (".cursor/rules/a.mdc", "alwaysApply: true\nglobs: *.py", "always", ()),
        (".cursor/rules/a.mdc", "alwaysApply: false\nglobs: *.py,*.pyi", "scoped", ("*.py", "*.pyi")),
        (".cursor/rules/a.mdc", "description: Use for SQL\nglobs:\nalwaysApply: false", "listed", ()),
        (".cursor/rules/a.mdc", "description:\nglobs:", "listed", ()),
        (".claude/rules/a.md", "paths:\n  - src/**/*.{ts,tsx}", "scoped", ("src/**/*.{ts,tsx}",)),
        (".claude/rules/a.md", "paths: [“*.c”, ‘*.h’]", "scoped", ("*.c", "*.h")),
        (".claude/rules/a.md", "description: Style", "always", ()),
        (".clinerules/a.md", "paths: [src/**]", "scoped", ("src/**",)),
        (".windsurf/rules/a.md", "trigger: always_on\nglobs: *.py", "always", ()),
        (".windsurf/rules/a.md", "trigger: glob\nglobs: *.py", "scoped", ("*.py",)),
        (".windsurf/rules/a.md", "trigger: glob\nglobs:", "listed", ()),
        (".windsurf/rules/a.md", "trigger: manual", "listed", ()),
        (".devin/rules/a.md", "trigger: model_decision", "listed", ()),
        (".agents/rules/a.md", "paths: src/**", "scoped", ("src/**",)),
        (".github/instructions/a.instructions.md", "applyTo: '*.go, go.mod'", "scoped", ("*.go", "go.mod")),
        (".github/instructions/a.instructions.md", "description: Go", "listed", ()),
        (".kiro/steering/a.md", "inclusion: fileMatch\nfileMatchPattern: '*.tsx'", "scoped", ("*.tsx",)),
        (".kiro/steering/a.md", "inclusion: manual", "listed", ()),
        (".kiro/steering/a.md", "inclusion: always", "always", ()),
        (".continue/rules/a.md", "name: A", "always", ()),
        (".continue/rules/a.md", "alwaysApply: false", "listed", ()),
        (".continue/rules/a.md", "regex: ^import", "listed", ()),
        ("AGENTS.md", "globs: *.py\nalwaysApply: false", "always", ()),
    ],
)
def test_front_matter_says_when_a_rule_loads(
    root: Path, path: str, fields: str, loading: str, globs: tuple[str, ...]
) -> None:
    (source,) = scan(root, {path: f"---\n{fields}\n---\n\nBody\n"}).sources
    assert (source.loading, source.globs) == (loading, globs)
    assert source.text == ("" if loading == "listed" else "Body")


def test_what_is_empty_or_switched_off_is_left_out(root: Path) -> None:
    tree = {
        "AGENTS.override.md": "",
        "AGENTS.md": "Hidden",
        ".clinerules/off.md": "---\npaths: []\n---\nNever",
        ".claude/skills/deploy/SKILL.md": "---\ndisable-model-invocation: yes\n---\nBy hand only",
    }
    assert scan(root, tree) == Scan()


def test_backups_and_look_alikes_are_not_inputs(root: Path) -> None:
    names = [
        *("AGENTS.md.bak", "AGENTS.md~", "AGENTS copy.md", "docs/AGENTS.md", ".claude/agents/README.md"),
        *(".claude/rules/a.md.orig", ".claude/rules/.#a.md", ".claude/rules/._a.md", ".cursor/rules/a.md"),
        *(".clinerules/hooks/a.md", ".claude/skills/notes.md", ".claude/skills/a/SKILL.md.bak"),
    ]
    assert scan(root, dict.fromkeys(names, "Text here")) == Scan()


def test_skills_and_commands_may_be_grouped_in_folders(root: Path) -> None:
    tree = {
        ".claude/skills/data/load/SKILL.md": "No front matter",
        ".claude/skills/pdf/SKILL.md": skill("read-pdf"),
        ".claude/skills/pdf/templates/inner/SKILL.md": skill("template"),
        ".claude/commands/git/push.md": "Push it",
    }
    assert [source.name for source in scan(root, tree).sources] == ["load", "read-pdf", "git/push"]


def test_a_listed_body_does_not_reach_the_scan(root: Path) -> None:
    def tree(body: str) -> dict[str, str]:
        return {
            ".claude/skills/a/SKILL.md": skill("a", body=body),
            ".agents/skills/a/SKILL.md": skill("a"),
            ".claude/commands/b.md": body,
            ".cursor/rules/c.mdc": f"---\ndescription: C\n---\n{body}",
        }

    assert scan(root, tree("Steps.")) == scan(root, tree("Other steps."))


def test_roo_modes_may_be_json(root: Path) -> None:
    modes = '{\n\t"customModes": [{"slug": "a", "whenToUse": "For A"}, {"slug": 2, "description": "B"}]\n}'
    found = scan(root, {".roomodes": modes})
    assert [(source.name, source.description) for source in found.sources] == [("a", "For A"), ("2", "B")]


def test_the_checkout_and_its_line_ends_change_nothing(tmp_path: Path) -> None:
    rows = [row for row in CONVENTIONS if not row.in_home and row.path != ".clinerules"]
    tree = dict(sample(row, f"Input {at}") for at, row in enumerate(rows))
    tree |= {f".claude/rules/{name}.md": f"Rule\n{name}\n@../../gone.md\n" for name in "aZbé"}
    windows = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in reversed(tree.items())}
    found = scan(tmp_path / "one", tree)
    assert len(found.sources) == len(tree) - 2  # AGENTS.md and AGENT.md are hidden.
    assert found == scan(tmp_path / "elsewhere" / "two", windows)


@pytest.mark.parametrize(
    "path", ["agents.md", "Claude.md", "GEMINI.MD", ".claude/skills/a/skill.md", ".Cursor/Rules/a.MDC"]
)
def test_a_name_may_be_in_any_letter_case(root: Path, path: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("promptfreeze.adapters.files.disk_view.UNSETTLED_SECONDS", 0)
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    scanner = Scanner(root)
    assert scanner.scan(DEFAULT_CONVENTIONS).scan == Scan()
    write(root, {path: "Be brief."})
    assert paths(scanner.scan(DEFAULT_CONVENTIONS).scan) == [path]


def test_of_two_letter_cases_the_usual_one_is_read(root: Path) -> None:
    found = scan(root, {"AGENTS.md": "Usual", "Agents.md": "Other", "a/claude.md": "Nested"})
    assert (texts(found), list(causes(found))) == ({"AGENTS.md": "Usual"}, ["Agents.md"])
    assert paths(Scanner(root).nested_rules(["a/x"], DEFAULT_CONVENTIONS)) == ["a/claude.md"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_reads_the_same(tmp_path: Path, encoding: str) -> None:
    path, text = ".cursor/rules/a.mdc", "---\nglobs: *.py\n---\nCafé\n☕\n"
    saved = ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
    found = scan(tmp_path / "windows", {path: saved})
    assert texts(found) == {path: "Café\n☕"} and found == scan(tmp_path / "clean", {path: text})


@pytest.mark.parametrize(
    "odd", ["last updated: 2026", "größe: 1", "作者: 某", "作者：某", "see (also): https://x", "2026: new"]
)
def test_an_odd_key_harms_no_other(root: Path, odd: str) -> None:
    tree = {
        ".cursor/rules/a.mdc": f"---\nalwaysApply: true\n{odd}\n---\nA",
        ".cursor/rules/b.mdc": f"---\n{odd}\nglobs: *.py\n{odd}\ndescription: D\n{odd}\n---\nB",
    }
    found = [(s.loading, s.globs, s.description, s.text) for s in scan(root, tree).sources]
    assert found == [("always", (), "", "A"), ("scoped", ("*.py",), "D", "B")]


def test_comments_above_front_matter_change_nothing(tmp_path: Path) -> None:
    tree = {".claude/rules/a.md": "---\npaths: '*.c'\n---\nA", ".claude/skills/b/SKILL.md": skill("c")}
    generated = {path: f"<!-- Generated.\n---\n-->\n\n<!-- x -->\n{text}" for path, text in tree.items()}
    assert scan(tmp_path / "generated", generated) == scan(tmp_path / "clean", tree)


def test_a_cline_subagent_may_be_plain_yaml(root: Path) -> None:
    (source,) = scan(root, {".cline/agents/a.yml": "name: b\ndescription: Reviews.\n"}).sources
    assert (source.name, source.description) == ("b", "Reviews.")


def test_the_example_workspace() -> None:
    scanner = Scanner(REPOSITORY / "examples/workspace")
    found = scanner.scan(DEFAULT_CONVENTIONS).scan
    assert {source.kind for source in found.sources} == {"rule", "skill", "workflow", "subagent"}
    assert paths(found)[:2] == ["AGENTS.md", "CLAUDE.md"]
    assert not causes(found)
    nested = scanner.nested_rules(["shelf/storage/schema.py"], DEFAULT_CONVENTIONS)
    assert list(texts(nested)) == ["shelf/storage/AGENTS.md"]
