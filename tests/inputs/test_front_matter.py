from contextlib import suppress
from typing import get_args

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.core.inputs.conventions import Dialect
from promptfreeze.core.inputs.documents import DocumentError, ParsedFile, parse
from promptfreeze.core.inputs.front_matter import FrontMatter, split

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def fields(block: str) -> FrontMatter:
    found, body = split(f"---\n{block}\n---\nBody")
    assert found is not None
    assert body == "\nBody"
    return found


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Use when: the build fails", "Use when: the build fails"),
        ("Fixes #12 in C# # really", "Fixes #12 in C# # really"),
        ("123", "123"),
        ("no", "no"),
        ("1.10", "1.10"),
        ("[file] [line]", "[file] [line]"),
        ("*alias &anchor !tag", "*alias &anchor !tag"),
        ("'It''s fine'", "It's fine"),
        ("'It's not YAML'", "It's not YAML"),
        ('"Quoted" # comment', "Quoted"),
        ('"Quoted" and more', '"Quoted" and more'),
        ('"C:\\Users\\x"', "C:\\Users\\x"),
        ('"\\ud83d\\ude00 \\ud800"', "😀 \ufffd"),
        (">-\n  Folded\n  lines: two", "Folded lines: two"),
        ("|\n  # Kept\n\n  text", "# Kept text"),
        ("\n  On the\n  next line", "On the next line"),
        ("Wrapped by\nan editor", "Wrapped by an editor"),
        ("", ""),
        ("null", ""),
    ],
)
def test_text_is_read_as_meant(written: str, value: str) -> None:
    found = fields(f"globs: **/*\ndescription: {written}\nmetadata:\n  name: inner\nname: outer")
    assert (found.text("description"), found.text("name")) == (value, "outer")


@pytest.mark.parametrize(
    "written",
    [
        "*.py,src/*.{c,h}",
        "*.py, src/*.{c,h},  # comment",
        '"*.py, src/*.{c,h}"',
        "'*.py', 'src/*.{c,h}'",
        '["*.py", "src/*.{c,h}"]',
        '\'["*.py", "src/*.{c,h}"]\'',
        "[*.py, src/*.{c,h}]",
        '[\n  "*.py",\n  "src/*.{c,h}",\n]',
        '\n  - *.py # comment\n  #- old\n  - "src/*.{c,h}"',
        "\n- '*.py'\n- src/*.{c,h}",
        "|\n  *.py\n  src/*.{c,h}",
    ],
)
def test_every_way_to_write_globs(written: str) -> None:
    assert fields(f"globs: {written}\nalwaysApply: false").items("globs") == ("*.py", "src/*.{c,h}")


@pytest.mark.parametrize("written", ["", "[]", "null", "~", '""', "# none", "\n  -"])
def test_every_way_to_write_no_globs(written: str) -> None:
    assert fields(f"globs: {written}").items("globs") == ()


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((word, True) for word in ("true", "True", "yes", "ON", "1", '"true"', "true # why")),
        *((word, False) for word in ("false", "no", "off", "0")),
        *((word, None) for word in ("", "perhaps")),
    ],
)
def test_flags(written: str, value: bool | None) -> None:
    assert fields(f"alwaysApply: {written}").flag("alwaysApply") is value


@pytest.mark.parametrize(
    "text",
    [
        "\n\n---\nname: a\n---",
        "---  \nname: a\n--- \n",
        "---\n  name: a\n---\n",
        "---\n# c\n'name' :a\n...\n",
        " ---\n name: a\n ---\n",
    ],
)
def test_untidy_fences(text: str) -> None:
    found, body = split(text)
    assert found is not None
    assert (found.text("name"), body.strip()) == ("a", "")


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("cursor", "---\nglobs: *.py\nThe fence is never closed"),
        ("cursor", "---\n# Title\n---\nBody"),
        ("cline", "---\nJust a sentence.\n---\nBody"),
        ("claude", "---\n\nImportant: never push to main.\n\n---\nBody"),
        ("plain", "---\nImportant: never push to main.\n---\nBody"),
    ],
)
def test_what_is_not_front_matter_is_kept_and_always_on(dialect: Dialect, text: str) -> None:
    (document,) = parse(text, ParsedFile("rule", dialect))
    assert (document.loading, document.text) == ("always", text)


@seeded
@given(
    st.text(st.characters(exclude_categories=("Cs",)), min_size=1),
    st.lists(st.from_regex(r"[a-z*][a-z*/.]{0,8}(\{c,h\})?", fullmatch=True), unique=True),
    st.sampled_from([None, "'", '"', "|", ">"]),
    st.booleans(),
)
def test_valid_yaml_reads_as_yaml_does(text: str, globs: list[str], style: str | None, flow: bool) -> None:
    globs = [glob for glob in globs if glob != "null"]
    value = yaml.safe_dump([text], default_style=style, width=30).removeprefix("-").rstrip("\n")
    listed = yaml.safe_dump({"globs": globs}, default_flow_style=None if flow else False)
    found = fields(f"description:{value.removesuffix('...')}\n{listed}")
    assert found.text("description") == " ".join(text.split())
    assert list(found.items("globs")) == globs


PIECES = [
    *("---\n", "\n", "  ", "\t", "- ", ": ", "name:", "description: ", "globs: ", "paths:", "trigger: glob"),
    *("customModes:", "=", "\\ud800", "\\U99999999", "<!--", "-->", "@a.md", "```", "é", "\x85", "\x07"),
    *"\"'[]{},*&!|>#\\`",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_front_matter_is_read_or_refused_and_the_body_survives(block: str) -> None:
    text = f"---\nalwaysApply: true\n{block}\n---\nLast line"
    for dialect in get_args(Dialect):
        with suppress(DocumentError):
            for document in parse(block, ParsedFile("subagent", dialect)) + parse(text, ParsedFile("skill")):
                assert "\n" not in document.name + document.description
                (document.name + document.description).encode()
    (rule,) = parse(text, ParsedFile("rule", "plain", imports=True, hides_comments=True))
    assert rule.text.endswith("Last line")
