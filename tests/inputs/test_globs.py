import shutil
import subprocess
from pathlib import Path

import pytest

from promptfreeze.core.inputs.globs import below, matches
from tests.inputs.trees import causes, paths, scan, write


@pytest.mark.parametrize(
    ("globs", "taken", "left"),
    [
        ("*.py", "a.py x/y/.b.py", "a.pyc a.py/b"),
        ("**/*.py", "a.py .x/y/b.py", "a.ts"),
        ("**.py", "a.py x/b.py", "py"),
        ("src/**.py", "src/a.py src/x/b.py", "a.py"),
        ("src/*", "src/a ./src/a src\\a", "src/x/a lib/src/a"),
        ("./src/**/*.{ts,{c,h}pp}", "src/a.ts src/x/a.hpp", "src/a.pp"),
        ("/Makefile", "Makefile", "x/Makefile"),
        ("src/api", "src/api/x/a.py", "src/apis/a.py"),
        ("docs/", "docs/a.md x/docs/a.md", "docs.md"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/x/page.tsx"),
        ("v[0-9]/?.md", "v1/a.md", "vx/a.md v1/ab.md"),
        ("**/*.ts !**/*.test.ts", "a.ts", "x/a.test.ts"),
        ("{a,b", "{a,b", "a"),
        ("", "", "a"),
    ],
)
def test_matching(globs: str, taken: str, left: str) -> None:
    for path in taken.split():
        assert matches(tuple(globs.split()), path), path
    for path in left.split():
        assert not matches(tuple(globs.split()), path), path
    assert matches(tuple(globs.split()), *left.split(), *taken.split()) == bool(taken)
    assert not matches(tuple(globs.split()), *left.split())


@pytest.mark.parametrize(
    ("glob", "path"),
    [("*a" * 200 + "*b", "a" * 250), ("**/a/" * 100 + "b", "a/" * 200 + "c"), ("{a,b}" * 200, "a" * 200)],
    ids=["stars", "folders", "braces"],
)
def test_globs_that_would_explode_end(glob: str, path: str) -> None:
    assert not matches((glob,), path)


@pytest.mark.parametrize("folder", ["app/[id]", "a*", "{x,y}", "!x"])
def test_a_folder_name_is_literal(folder: str) -> None:
    assert matches((below(folder),), f"{folder}/deep/file")
    assert not any(matches((below(folder),), path) for path in ("app/i/f", "ab/f", "x/f"))


@pytest.mark.parametrize("ignore", ["[" * 100_000, "a\n" * 20_001], ids=["long", "many"])
def test_an_ignore_file_past_its_limits_lets_nothing_through(root: Path, ignore: str) -> None:
    found = scan(root, {".gitignore": ignore, "CLAUDE.md": "See @b.txt and @b.md", "b.txt": "A", "b.md": "B"})
    assert paths(found) == ["CLAUDE.md", "b.md"]
    assert "may be ignored by git: an ignore file has" in causes(found)["b.txt"]


@pytest.mark.skipif(not shutil.which("git"), reason="compares with git")
@pytest.mark.parametrize(
    "ignore",
    [
        "*.txt\n!a.txt",
        "/a.txt  \n# b.txt",
        "d/\n!d/a.txt",
        "d/*\n!d/a.txt",
        "d/**\n!d/e/",
        "**/e/*.txt\na.txt/",
        "d/**/a.txt",
        "[^a].txt\n\\!c.txt",
        "*\n!*/\n!b*",
    ],
)
def test_ignore_rules_agree_with_git(root: Path, ignore: str) -> None:
    files = [folder + name for folder in ("", "d/", "d/e/", "x/d/") for name in ("a.txt", "b.txt", "!c.txt")]
    write(root, {name: f"Text of {name}" for name in files} | {".gitignore": ignore, "x/.gitignore": "!b.*"})
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    ignored = subprocess.run(["git", "check-ignore", *files], cwd=root, capture_output=True, text=True).stdout
    assert ignored
    found = scan(root, {"CLAUDE.md": "\n".join(f"@{name}" for name in files)})
    assert paths(found) == [name for name in files if name not in ignored.split()]
