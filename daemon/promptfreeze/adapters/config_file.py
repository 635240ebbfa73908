"""Reading and editing `config.toml`."""

import math
import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from promptfreeze.core.config import Config
from promptfreeze.core.inputs.documents import LONG_DOTTED_KEY
from promptfreeze.core.prompt.effective_inputs import chosen_conventions, effective_inputs, name_choices
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs

from .files.rewrite import read_as_saved, rewrite
from .files.text import decode

MOST_BYTES = 4 * 2**20
MAX_DEPTH = 64
_MOST_ERRORS = 3
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def read_config_text(path: Path) -> str:
    """Empty when there is no file."""
    try:
        if not path.exists():
            return ""
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            raise _invalid(f"it is not a regular file of at most {MOST_BYTES // 2**20} MiB")
        return decode(path.read_bytes())[0]
    except UnicodeDecodeError:
        raise _invalid("it is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise _invalid(str(error.strerror)) from None


def parse_config(text: str) -> Config:
    """No message repeats a value, since a key may have been pasted into the file."""
    try:
        config = Config.model_validate(_toml(text))
    except ValidationError as error:
        found = (_describe(e["loc"], e["type"], e["msg"]) for e in error.errors()[:_MOST_ERRORS])
        raise _invalid("; ".join(found)) from None
    _check_references(config)
    return config


def save_settings(path: Path, table: str, changes: Mapping[str, object]) -> None:
    """Replaces the file in one step. A link to it, its comments, encoding, line ends and mode are kept."""
    read_config_text(path)  # It names what is wrong with a file that cannot be read.
    text = read_as_saved(path)
    for key, value in changes.items():
        text = with_setting(text, (table, key), value)
    _save(path, text)


def settings_in(saved: str) -> dict[str, Any]:
    """A config's text, as it was saved, by the snake_case names of its tables and their keys."""
    return {
        to_snake(name): {to_snake(key): each for key, each in value.items()}
        if isinstance(value, dict)
        else value
        for name, value in _toml(_plain(saved)).items()
    }


def with_setting(saved: str, keys: Sequence[str], value: object) -> str:
    """None removes it."""
    import tomlkit

    _toml(_plain(saved))
    document = tomlkit.parse(_plain(saved))
    table: Any = document
    for name in keys[:-1]:
        if _spelled(name, table) not in table:
            table[name] = tomlkit.table()
        table = table[_spelled(name, table)]
    if value is None:
        del table[_spelled(keys[-1], table)]
    else:
        table[_spelled(keys[-1], table)] = value
    parse_config(text := tomlkit.dumps(document))
    return "\ufeff" * saved.startswith("\ufeff") + (text.replace("\n", "\r\n") if "\r\n" in saved else text)


def start_config(path: Path) -> None:
    """Where there is no config, or an empty one, write one of commented examples."""
    if not (path.exists() and path.stat().st_size):
        _save(path, Path(__file__).with_name("starter_config.toml").read_text(encoding="utf-8"))


def _spelled(key: str, table: Mapping[str, object]) -> str:
    """The config takes both snake_case and camelCase."""
    return to_camel(key) if to_camel(key) in table else key


def _save(path: Path, text: str) -> None:
    try:
        rewrite(path, text)
    except OSError as error:
        raise Refusal(Reason.CONFIG_INVALID, f"Cannot write {path}: {error.strerror}.") from None


def _plain(saved: str) -> str:
    return re.sub(r"\r\n?", "\n", saved.removeprefix("\ufeff"))


def _toml(text: str) -> dict[str, object]:
    if LONG_DOTTED_KEY.search(text):
        raise _invalid(_TOO_DEEP)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _invalid(f"{error}{_character_at(text, str(error))}") from None
    except RecursionError:
        raise _invalid(_TOO_DEEP) from None
    except ValueError:
        raise _invalid("an integer does not fit in 64 bits") from None
    _check_values(table, ())
    return table


def _character_at(text: str, error: str) -> str:
    """A pasted character may look like the right one, or like nothing."""
    place = re.search(r"line (\d+), column (\d+)", error)
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    return "" if found.isascii() else f", at a {unicodedata.name(found, 'control code').lower()}"


def _check_values(value: object, location: tuple[int | str, ...]) -> None:
    """Settings such as `extraBody` are stored and sent as JSON, which must not fail or change them."""
    if isinstance(value, dict | list):
        if len(location) >= MAX_DEPTH:
            raise _invalid(_TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(item, (*location, key))
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise _invalid(_describe(location, "", "it does not fit in 64 bits"))
    elif isinstance(value, float) and not math.isfinite(value):
        raise _invalid(_describe(location, "", "it should be a finite number"))
    elif not isinstance(value, str | int | float):
        raise _invalid(_describe(location, "", "a date or time needs quotes"))


def _check_references(config: Config) -> None:
    where = ""
    try:
        for name, route in config.routes.items():
            where = f"routes.{name}"
            resolve_route(route, name)
        for name, members in config.route_groups.items():
            where = f"route_groups.{name}"
            if name in config.routes or not members or not config.routes.keys() >= set(members):
                raise Refusal(Reason.UNKNOWN_ROUTE, "list one or more routes, under a name that no route has")
        for profile in (None, *config.profiles):
            where = f"profiles.{profile}" if profile else "defaults"
            inputs = effective_inputs(config, Inputs(profile=profile))
            chosen_conventions(inputs)
            if isinstance(inputs.route, str) and inputs.route not in config.routes | config.route_groups:
                known = name_choices(inputs.route.lower(), config.routes | config.route_groups)
                raise Refusal(Reason.UNKNOWN_ROUTE, f"there is no [routes.{inputs.route}]. {known}")
        for folder in config.allowed_folders:
            where = "allowed_folders"
            if not (Path(folder).is_absolute() or folder.startswith("~/")):
                raise Refusal(Reason.INVALID_PARAMS, "each folder must be absolute, or start with ~/")
    except Refusal as refusal:
        raise _invalid(f"{where}: {refusal.message.rstrip('.')}") from None


def _describe(location: tuple[int | str, ...], kind: str, message: str) -> str:
    where = ".".join(map(str, location))
    if kind == "literal_error" and location == ("version",):
        return "version: this promptfreeze reads only version = 1, without quotes"
    if kind != "extra_forbidden":
        return f"{where}: {message}"
    if to_snake(str(location[-1])) in ("api_key", "key"):
        return f"{where}: keys are never stored; name a variable with api_key_env"
    return f"{where}: there is no such setting"


def _invalid(cause: str) -> Refusal:
    return Refusal(
        Reason.CONFIG_INVALID, f"config.toml cannot be used: {cause}{'' if cause.endswith('?') else '.'}"
    )
