"""A workspace inside a repository has the inputs of every folder from the root down."""

from pathlib import Path

import pytest

from tests.inputs.trees import causes, paths, scan, skill, write

MONOREPO = {
    ".git/HEAD": "",
    "CLAUDE.md": "Root, and @docs/style.md",
    "docs/style.md": "Style",
    ".claude/rules/api.md": "---\npaths: packages/api/src/**\n---\nScoped",
    ".claude/skills/ship/SKILL.md": skill("ship"),
    "packages/AGENTS.md": "Packages",
    "packages/api/AGENTS.md": "API",
    "packages/web/AGENTS.md": "Web",
    "../AGENTS.md": "Outside",
}


def test_outermost_first(root: Path) -> None:
    write(root, MONOREPO)
    assert paths(scan(root / "packages/api", {})) == [
        *("../../CLAUDE.md", "../../docs/style.md", "../../.claude/rules/api.md"),
        *("../../.claude/skills/ship/SKILL.md", "../AGENTS.md", "AGENTS.md"),
    ]


@pytest.mark.parametrize(("package", "applies"), [("api", True), ("web", False)])
def test_globs_start_at_their_own_folder(root: Path, package: str, applies: bool) -> None:
    write(root, MONOREPO)
    (rule,) = (source for source in scan(root / "packages" / package, {}).sources if source.globs)
    assert rule.applies_to(["src/a.py"]) == applies
    assert not rule.applies_to(["packages/api/src/a.py"])


def test_a_submodule_stands_alone(root: Path) -> None:
    write(root, MONOREPO)
    assert paths(scan(root / "packages/api", {".git": "gitdir: elsewhere"})) == ["AGENTS.md"]


def test_a_repository_of_dotfiles_is_no_project(home: Path) -> None:
    write(home, {".git/HEAD": "", "AGENTS.md": "Home", "diary.md": "Private text"})
    found = scan(home / "project", {"CLAUDE.md": "Mine, and @../diary.md"})
    assert (paths(found), list(causes(found))) == (["CLAUDE.md"], ["../diary.md"])
