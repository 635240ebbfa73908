import pytest

from promptfreeze.core.inputs.globs import below, matches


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
        ("v[[:digit:]]/*", "v1/a", "vx/a"),
        ("*.@(ts|tsx)", "a.ts x/a.tsx", "a.js"),
        ("*.ts?(x)", "a.ts a.tsx", "a.tsxx"),
        ("src/!(old|gen)/**", "src/new/a", "src/old/a src/gen/a"),
        ("app/(shop)/**", "app/(shop)/a", "app/shop/a"),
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
    [
        ("*a" * 200 + "*b", "a" * 250),
        ("**/a/" * 100 + "b", "a/" * 200 + "c"),
        ("{a,b}" * 200, "a" * 200),
        ("@(a|a)" * 40 + "b", "a" * 41),
        ("!(a)" * 30 + "b", "a" * 60),
        ("*(a|aa)b", "a" * 60),
        ("*a" * 99 + "!(a)b", "a" * 250),
    ],
    ids=["stars", "folders", "braces", "choices", "exceptions", "repeats", "stars and an exception"],
)
def test_globs_that_would_explode_end(glob: str, path: str) -> None:
    assert not matches((glob,), path)


@pytest.mark.parametrize("folder", ["app/[id]", "a*", "{x,y}", "!x", "a+(b)", "@(x)", "a?(b)"])
def test_a_folder_name_is_literal(folder: str) -> None:
    assert matches((below(folder),), f"{folder}/deep/file")
    assert not any(matches((below(folder),), path) for path in ("app/i/f", "ab/f", "x/f"))
