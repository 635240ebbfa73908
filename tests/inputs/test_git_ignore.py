"""A file that git ignores stays out of the prompt, wherever the rule comes from."""

import os
import subprocess
from pathlib import Path

import pytest

from promptfreeze.adapters.files import disk_view, git_ignore
from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze_protocol import git_settings
from promptfreeze_protocol.home import Home
from tests.inputs.trees import Tree, causes, paths, scan, write

IMPORTS = {"CLAUDE.md": "See @key1.json and @notes.txt", "key1.json": "Private text", "notes.txt": "Notes"}
SAFE = ["CLAUDE.md", "notes.txt"]
EXCLUDES = "[core]\nexcludesFile = ~/list\n"


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("in_home", "in_workspace"),
    [
        ({}, {".gitignore": "key[[:digit:]].json"}),
        ({}, {".git/info/exclude": "key*"}),
        ({".config/git/ignore": "key*"}, {}),
        ({".gitconfig": "[include]\npath = more\n", "more": EXCLUDES, "list": "key*"}, {}),
        ({".gitconfig": '[includeIf "gitdir:projects/"]\npath = more', "more": EXCLUDES, "list": "k*"}, {}),
        ({"list": "key*"}, {".git/config": EXCLUDES}),
    ],
)
def test_each_source_of_rules_counts_and_is_watched(
    root: Path, home: Path, in_home: Tree, in_workspace: Tree, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(disk_view, "UNSETTLED_SECONDS", 0)
    git(root, "init")
    write(root, IMPORTS)
    scanner = Scanner(root)
    for folder, tree in ((home, in_home), (root, in_workspace)):
        for name, text in tree.items():
            assert "key1.json" in paths(scanner.scan(DEFAULT_CONVENTIONS).scan)
            write(folder, {name: text})
    result = scanner.scan(DEFAULT_CONVENTIONS)
    assert paths(result.scan) == SAFE
    assert "leads to a file that git ignores" in causes(result.scan)["key1.json"]
    for file in [*map(home.joinpath, in_home), *map(root.joinpath, in_workspace)]:
        assert result.watch.folders[str(file.parent)].covers(str(file.parent), file.name)


@pytest.mark.parametrize(
    "variables",
    [
        {"XDG_CONFIG_HOME": "{home}/xdg"},
        {"GIT_CONFIG_GLOBAL": "{home}/my\tconfig é"},
        {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_1": "core.excludesFile", "GIT_CONFIG_VALUE_1": "~/list"},
    ],
)
def test_a_later_clients_environment_counts(
    root: Path, home: Path, variables: dict[str, str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(disk_view, "UNSETTLED_SECONDS", 0)
    write(home, {"xdg/git/ignore": "key*", "my\tconfig é": EXCLUDES, "list": "key*"})
    write(root, IMPORTS)
    state = Home.at(home / "promptfreeze")
    state.make_private()
    scanner = Scanner(root, git_settings.file_of(state))
    assert "key1.json" in paths(scanner.scan(DEFAULT_CONVENTIONS).scan)
    with monkeypatch.context() as client:
        secret = {"GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": "token"}
        for name, value in (variables | secret).items():
            client.setenv(name, value.format(home=home))
        git_settings.record(state)
        git_settings.record(state)
    assert paths(scanner.scan(DEFAULT_CONVENTIONS).scan) == SAFE
    (line,) = Path(git_settings.file_of(state)).read_text().splitlines()
    assert "token" not in line


def test_a_worktree_has_its_repositorys_rules(root: Path) -> None:
    git(root, "init")
    git(root, "commit", "--allow-empty", "-m", "Start")
    git(root, "worktree", "add", "../tree")
    write(root, {".git/info/exclude": "key*"})
    assert paths(scan(root.parent / "tree", IMPORTS)) == SAFE


@pytest.mark.parametrize("rules", [".gitignore", "lib/.gitignore", ".git/lib/info/exclude"])
def test_a_submodules_file_is_judged_by_both_repositories(root: Path, rules: str) -> None:
    git(root, "init")
    git(root, "init", "--separate-git-dir", ".git/lib", "lib")
    tree = {"CLAUDE.md": "@lib/key @lib/:open", "lib/key": "Private text", "lib/:open": "Open", rules: "key"}
    assert paths(scan(root, tree)) == ["lib/:open"]


def test_a_workspace_runs_no_program(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    git(root, "init")
    write(root, IMPORTS | {".gitignore": "key*"})
    git(root, "add", "notes.txt")
    for name in ("git", "monitor", ".git/hooks/post-index-change"):
        write(root, {name: f"#!/bin/sh\n: > {root}/ran\n"})
        (root / name).chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "pager.config", "pager.check-ignore"):
        git(root, "config", key, str(root / "monitor"))
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(root), os.environ["PATH"]]))
    monkeypatch.setattr(git_ignore, "GIT_PLACES", ("git", str(root / "git"), *git_ignore.GIT_PLACES))
    monkeypatch.chdir(root)
    assert paths(scan(root, {})) == SAFE
    assert not (root / "ran").exists()


@pytest.mark.parametrize("broken", [{".git": "gitdir: gone"}, {"../../home/.gitconfig": "[core"}])
def test_when_git_fails_only_markdown_is_followed(root: Path, broken: Tree) -> None:
    found = scan(root, {"CLAUDE.md": "@a.txt @b.md", "a.txt": "A", "b.md": "B", **broken})
    assert paths(found) == ["b.md"] and "git failed (fatal: " in causes(found)["a.txt"]


def test_when_git_hangs_nothing_is_followed(root: Path, home: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(git_ignore, "TIMEOUT_SECONDS", 0.2)
    os.mkfifo(home / ".gitconfig")
    found = scan(root, IMPORTS)
    assert paths(found) == ["CLAUDE.md"] and "did not answer" in causes(found)["notes.txt"]


def test_without_git_any_sign_of_it_is_a_doubt(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(git_ignore, "GIT_PLACES", ())
    assert paths(scan(root, IMPORTS)) == list(IMPORTS)
    found = scan(root, {".gitignore": "key*"})
    assert paths(found) == ["CLAUDE.md"] and "git is not installed" in causes(found)["notes.txt"]


@pytest.mark.parametrize("saved", ["key*\r\n".encode("utf-16"), b"dist\n" + "key*\r\n".encode("utf-16-le")])
def test_a_rule_that_powershell_wrote_is_a_doubt(root: Path, saved: bytes) -> None:
    write(root, IMPORTS)
    (root / ".gitignore").write_bytes(saved)
    assert "save it as UTF-8" in causes(scan(root, {}))["key1.json"]
