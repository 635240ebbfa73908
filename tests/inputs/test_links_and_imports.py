from pathlib import Path

import pytest

from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import CONVENTION_NAMES, DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import Scan
from tests.inputs.trees import Link, Tree, causes, paths, scan, skill, texts, write

RULES = "Use tabs.\n\n<!-- why -->\nRun the tests.\n"


@pytest.mark.parametrize(
    "claude",
    [Link("AGENTS.md"), "@AGENTS.md\n", "@./AGENTS.md", RULES, RULES.replace("\n", "\r\n"), "AGENTS.md"],
    ids=["link", "import", "dotted import", "copy", "crlf copy", "stand-in"],
)
def test_claude_md_that_repeats_agents_md_is_sent_once(root: Path, claude: str) -> None:
    found = scan(root, {"AGENTS.md": RULES, "CLAUDE.md": claude})
    assert (texts(found), found.skipped) == ({"AGENTS.md": RULES.strip()}, ())
    assert len(Scanner(root).scan(frozenset({"claude"})).scan.sources) == 1


@pytest.mark.parametrize(
    "mirror",
    [
        {".claude/skills": Link("../.agents/skills")},
        {".claude/skills/other-name": Link("../../.agents/skills/a")},
        {".claude/skills/a/SKILL.md": skill("a", body="Drifted.")},
        {".claude/skills": "../.agents/skills"},
        {".claude/skills/a": "../../.agents/skills/a"},
    ],
)
def test_a_mirrored_skill_is_listed_once(root: Path, mirror: Tree) -> None:
    found = scan(root, {".agents/skills/a/SKILL.md": skill("a"), **mirror})
    assert (paths(found), found.skipped) == ([".agents/skills/a/SKILL.md"], ())
    assert [source.name for source in Scanner(root).scan(frozenset({"claude"})).scan.sources] == ["a"]


def test_always_on_wins_over_an_earlier_conditional_copy(root: Path) -> None:
    tree = {
        ".claude/rules/a.md": "---\npaths: src/**\n---\nSame",
        ".cursor/rules/a.mdc": "---\ndescription: A\n---\nSame",
        ".roo/rules-code/a.md": "Same",
        "CONVENTIONS.md": "Same",
    }
    assert paths(scan(root, tree)) == ["CONVENTIONS.md"]


def test_copies_keep_all_their_globs_and_modes(root: Path) -> None:
    tree = {
        ".claude/rules/a.md": "---\npaths: '*.c'\n---\nScoped",
        ".cursor/rules/a.mdc": "---\nglobs: *.h\n---\nScoped",
        ".roo/rules-ask/a.md": "Modal",
        ".roo/rules-code/a.md": "Modal",
    }
    found = [(source.globs, source.mode) for source in scan(root, tree).sources]
    assert found == [(("*.c", "*.h"), None), ((), "ask"), ((), "code")]


def test_an_import_is_its_own_source_and_loads_like_its_importer(root: Path) -> None:
    tree = {
        "CLAUDE.md": "See @docs/a.md, and (@docs/my\\ notes.md#top).",
        "docs/a.md": "A, then @__b__.md and @../CLAUDE.md",
        "docs/__b__.md": "B",
        "docs/my notes.md": "Notes",
        ".claude/rules/sql.md": "---\npaths: '*.sql'\n---\nFollow @../../docs/sql.md",
        "docs/sql.md": "SQL",
    }
    found = scan(root, tree)
    assert paths(found) == list(tree)
    assert [source.globs for source in found.sources] == [()] * 4 + [("*.sql",)] * 2
    assert not found.skipped


def test_what_only_looks_like_an_import_is_no_import_and_no_complaint(root: Path) -> None:
    text = (
        "Use @types/node and @/components/Button; ask @maria or me@x.md. See @docs.\n\n@dataclass\n\n"
        "`@x.md` ``a ` @x.md``\n\n```\n@x.md\n```\n\n- item\n  ~~~\n  @x.md\n  ~~~\n\nEnd <!-- @x.md -->"
    )
    found = scan(root, {"CLAUDE.md": text, "x.md": "X", "docs/y.md": "Y"})
    assert (texts(found), found.skipped) == ({"CLAUDE.md": text}, ())


def test_comments_are_hidden_in_claude_files_but_not_in_their_code(root: Path) -> None:
    code = "```html\n<!-- shown -->\n```"
    found = scan(root, {"CLAUDE.md": f"<!-- a\n\n@x.md\n-->\nText\n<!-- b --> more\n{code}", "x.md": "X"})
    assert texts(found) == {"CLAUDE.md": f"Text\n more\n{code}"}


def test_a_missing_import_and_a_fifth_hop_are_reported(root: Path) -> None:
    chain = {f"{hop}.md": f"Hop {hop}: @{hop + 1}.md" for hop in range(1, 6)}
    found = scan(root, {"CLAUDE.md": "Start\n@1.md\n@docs/gone.md", **chain})
    assert paths(found) == ["CLAUDE.md", "1.md", "2.md", "3.md", "4.md"]
    assert causes(found) == {
        "5.md": "is imported by 4.md, but is more than 4 imports away",
        "docs/gone.md": "is imported by CLAUDE.md, but does not exist",
    }


GUARDED = [
    ("../outside.md", {}, "outside the workspace"),
    ("../workspace-2/a.md", {}, "outside the workspace"),
    (".env", {}, ".env"),
    ("app/.ENV.local.md", {}, ".env"),
    (".git/notes.md", {}, ".git"),
    ("key.pem", {".gitignore": "\ufeff*.pem\r\n"}, "git ignores"),
    ("a/key.txt", {"a/.gitignore": b"# caf\xe9\nkey.*"}, "git ignores"),
    ("key.txt", {"../../home/.config/git/ignore": "key.txt"}, "git ignores"),
    ("key.txt", {"../../home/.gitconfig": "[core]\nexcludesFile = ~/i", "../../home/i": "k*"}, "git ignores"),
    ("key.txt", {".gitignore": Link(".gitignore")}, "may be ignored"),
]


@pytest.mark.parametrize("way", ["link", "import", "import of a link"])
@pytest.mark.parametrize(("target", "setup", "cause"), GUARDED)
def test_private_files_stay_out(root: Path, way: str, target: str, setup: Tree, cause: str) -> None:
    ways: dict[str, Tree] = {
        "link": {"AGENTS.md": Link(target)},
        "import": {"CLAUDE.md": f"@{target}"},
        "import of a link": {"CLAUDE.md": "@notes.md", "notes.md": Link(target)},
    }
    found = scan(root, {target: "Private text", **setup, **ways[way]})
    assert not found.sources
    (skipped,) = found.skipped
    assert cause in skipped.cause


def test_linked_folders_and_stand_ins_are_guarded_too(root: Path) -> None:
    tree = {
        "../other/copilot-instructions.md": "Private text",
        ".github": Link("../other"),
        ".claude/rules": Link("../../other"),
        "AGENTS.md": "../other/copilot-instructions.md",
        ".gitignore": "secrets/",
        "secrets/token.txt": "Private text",
        ".roo/rules": Link("../secrets"),
    }
    found = scan(root, tree)
    assert not found.sources
    refused = {".github/copilot-instructions.md", ".claude/rules", "AGENTS.md", ".roo/rules/token.txt"}
    assert set(causes(found)) == refused


def test_ignored_markdown_and_ignored_conventions_are_read(root: Path) -> None:
    tree = {"CLAUDE.md": "@mine.md", "mine.md": "Mine", ".cursorrules": "Also mine", ".gitignore": "*"}
    assert texts(scan(root, tree)) == {"mine.md": "Mine", ".cursorrules": "Also mine"}


def test_an_allowed_folder_opens_only_itself(root: Path, home: Path) -> None:
    write(home, {"team/a.md": "A", "team/b.md": "B", "team/.env": "KEY=1", "c.md": "C"})
    tree = {"AGENTS.md": Link(home / "team/a.md"), "CLAUDE.md": "@~/team/b.md @~/team/.env @~/team/../c.md"}
    found = scan(root, tree, home / "team")
    assert texts(found) == {"AGENTS.md": "A", "~/team/b.md": "B"}
    assert len(found.skipped) == 2


def test_a_home_convention_does_not_open_its_folder_to_the_workspace(root: Path, home: Path) -> None:
    write(home, {".claude/CLAUDE.md": "@more.md", ".claude/more.md": "More", ".claude/login.json": "{}"})
    write(root, {"CLAUDE.md": "@~/.claude/login.json"})
    found = Scanner(root).scan(CONVENTION_NAMES).scan
    assert (paths(found), list(causes(found))) == (["~/.claude/more.md"], ["~/.claude/login.json"])


def test_a_workspace_opened_through_a_link(root: Path, tmp_path: Path) -> None:
    found = scan(root, {"docs/a.md": "A", "AGENTS.md": Link(root / "docs/a.md")})
    (tmp_path / "alias").symlink_to(root)
    assert texts(found) == {"AGENTS.md": "A"}
    assert scan(tmp_path / "alias", {}) == found


def test_nested_rules_come_outermost_first(root: Path) -> None:
    tree = {
        "AGENTS.md": "Root",
        "a/AGENTS.md": "A",
        "a/CLAUDE.md": "@AGENTS.md\n@../AGENTS.md\n@style.md",
        "a/style.md": "Style",
        "a/b/AGENTS.md": "Hidden",
        "a/b/AGENTS.override.md": "B",
        "a/b/c/GEMINI.md": "C",
        "a/b/c/CLAUDE.md": Link("../../../../outside.md"),
        "../outside.md": "Private text",
        "untouched/AGENTS.md": "Other",
    }
    assert paths(scan(root, tree)) == ["AGENTS.md"]
    scanner = Scanner(root)
    found = scanner.nested_rules(["a/b/c/new/file.py", "a/x.py"], DEFAULT_CONVENTIONS)
    assert [(source.text, *source.globs) for source in found.sources] == [
        ("A", "a/**"),
        ("Style", "a/**"),
        ("B", "a/b/**"),
        ("C", "a/b/c/**"),
    ]
    assert list(causes(found)) == ["a/b/c/CLAUDE.md"]
    assert paths(scanner.nested_rules(["a/b/c"], frozenset({"gemini"}))) == ["a/b/c/GEMINI.md"]


@pytest.mark.parametrize(
    "path", ["", ".", "x.py", "../x.py", "a/../../x", "/x", "a\0/x", "\ud800/x", ".git/x"]
)
def test_odd_touched_paths_bring_nothing(root: Path, path: str) -> None:
    write(root, {"AGENTS.md": "Root", "../AGENTS.md": "Above", ".git/AGENTS.md": "Git"})
    assert Scanner(root).nested_rules([path], DEFAULT_CONVENTIONS) == Scan()
