"""What the text of one input file says: what it is called, and when it loads."""

import re
from collections.abc import Mapping

from attrs import evolve, frozen

from promptfreeze.core import markdown

from . import front_matter, globs
from .conventions import Dialect
from .front_matter import FrontMatter
from .imports import Mention, mentions, without_comments
from .sources import Loading, SourceKind

MAX_YAML_DEPTH = 64
MAX_YAML_ALIASES = 1000
MAX_YAML_VALUES = 50_000
MAX_FIELD_CHARACTERS = 50_000

# tomllib needs quadratic time and memory for a dotted key.
LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")

_GLOB_KEYS = ("globs", "paths", "applyTo", "fileMatchPattern")
_RULE_KEYS = (*_GLOB_KEYS, "name", "description", "alwaysApply", "trigger", "inclusion", "regex")
_STATED_LOADING: Mapping[str, Loading] = {
    "always": "always",
    "alwayson": "always",
    "glob": "scoped",
    "filematch": "scoped",
    "manual": "listed",
    "auto": "listed",
    "modeldecision": "listed",
}


class DocumentError(ValueError):
    """A file that cannot be used. The message completes "This file ..."."""


@frozen(cache_hash=True)
class ParsedFile:
    """How a file is to be read."""

    kind: SourceKind
    dialect: Dialect = "plain"
    imports: bool = False
    hides_comments: bool = False


@frozen
class Document:
    loading: Loading
    name: str = ""
    description: str = ""
    body: str = ""
    """The text as written, by which a rule's copies are known."""
    text: str = ""
    """What the model gets of the body."""
    globs: tuple[str, ...] = ()
    mentions: tuple[Mention, ...] = ()


def parse(text: str, reading: ParsedFile) -> tuple[Document, ...]:
    """What the file offers the model: usually one thing, nothing if it is empty or switched off."""
    if reading.dialect == "toml":
        table = _toml(text)
        body = table.get("developer_instructions")
        return (evolve(_entry(table, "name", "description"), body=body if isinstance(body, str) else ""),)
    if reading.dialect == "roomodes":
        return tuple(_entry(mode, "slug", "whenToUse", "description") for mode in _roo_modes(text))
    fields, body = front_matter.split(text)
    if reading.dialect == "yaml" and fields is None:
        fields, body = front_matter.split(f"---\n{text.removeprefix('---')}\n---")
    if reading.kind != "rule":
        return _listing(fields or FrontMatter(), _trimmed(body))
    if fields and fields.values and not any(map(fields.has, _RULE_KEYS)):
        fields, body = None, text  # Prose between two horizontal rules, such as "Note: ...".
    try:
        return _rule(fields or FrontMatter(), _trimmed(body), reading)
    except markdown.TooComplexError:
        raise DocumentError("has too many Markdown blocks to be searched for imports; split it") from None
    except globs.GlobError as error:
        raise DocumentError(str(error)) from None


def _listing(fields: FrontMatter, body: str) -> tuple[Document, ...]:
    if fields.flag("disable-model-invocation"):
        return ()
    description = f"{fields.text('description')} {fields.text('when_to_use')}".strip()
    return (Document("listed", fields.text("name"), description, body),)


def _rule(fields: FrontMatter, body: str, reading: ParsedFile) -> tuple[Document, ...]:
    scope = next(filter(None, map(fields.items, _GLOB_KEYS)), ())
    never = reading.dialect == "cline" and fields.word("paths").replace(" ", "") == "[]"
    text = _trimmed(without_comments(body)) if reading.hides_comments else body
    if never or not text:
        return ()
    loading = _loading(fields, reading.dialect, bool(scope))
    scope = scope if loading == "scoped" else ()
    globs.expand(scope)
    name, description = fields.text("name"), fields.text("description")
    if loading == "listed":
        return (Document(loading, name, description, body),)
    found = mentions(text) if reading.imports else ()
    return (Document(loading, name, description, body, text, scope, found),)


def _loading(fields: FrontMatter, dialect: Dialect, has_globs: bool) -> Loading:
    if dialect == "plain" or not fields.values:
        return "always"
    stated = _STATED_LOADING.get(fields.word("trigger") or fields.word("inclusion"))
    if stated and dialect in ("trigger", "kiro"):
        return "listed" if stated == "scoped" and not has_globs else stated
    always = fields.flag("alwaysApply")
    if always:
        return "always"
    if has_globs:
        return "scoped"
    on_request = dialect in ("cursor", "copilot") or (
        dialect == "continue" and (always is False or fields.has("regex"))
    )
    return "listed" if on_request else "always"


def _trimmed(text: str) -> str:
    """Without blank lines at either end; the first line keeps its indentation."""
    return re.sub(r"\A\s*\n", "", text.rstrip())


def _entry(table: Mapping[str, object], name_key: str, *description_keys: str) -> Document:
    def text(key: str) -> str:
        value = table.get(key)
        scalar = str(value) if isinstance(value, str | float) or _is_small_int(value) else ""
        if len(scalar) > MAX_FIELD_CHARACTERS:
            raise DocumentError(f"has a {key} longer than {MAX_FIELD_CHARACTERS:,} characters")
        return " ".join(front_matter.well_formed(scalar).split())

    return Document("listed", text(name_key), next(filter(None, map(text, description_keys)), ""))


def _is_small_int(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() <= 64


def _toml(text: str) -> Mapping[str, object]:
    import tomllib

    if LONG_DOTTED_KEY.search(text):
        raise DocumentError("is nested too deeply")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise DocumentError("is nested too deeply") from None
    except ValueError as error:
        where = re.search(r"line \d+", str(error))
        raise DocumentError("is not valid TOML" + (f" ({where[0]})" if where else "")) from None


def _roo_modes(text: str) -> list[Mapping[str, object]]:
    top = _json_or_yaml(text) or {}
    modes = (top.get("customModes") or []) if isinstance(top, dict) else None
    if not isinstance(modes, list) or not all(isinstance(mode, dict) for mode in modes):
        raise DocumentError("has no list of modes under customModes")
    return modes


def _json_or_yaml(text: str) -> object:
    import orjson
    import yaml

    try:
        return orjson.loads(text)  # JSON may be indented with tabs, which YAML forbids.
    except ValueError:
        pass
    try:
        depth = aliases = values = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            values += isinstance(event, yaml.NodeEvent)
            if depth > MAX_YAML_DEPTH or aliases > MAX_YAML_ALIASES or values > MAX_YAML_VALUES:
                break
        else:
            return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise DocumentError("is not valid YAML" + (f" (line {mark.line + 1})" if mark else "")) from None
    limits = f"{MAX_YAML_DEPTH} levels, {MAX_YAML_VALUES:,} values or {MAX_YAML_ALIASES:,} YAML aliases"
    raise DocumentError(f"has more than {limits}")
