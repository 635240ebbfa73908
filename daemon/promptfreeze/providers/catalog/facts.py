"""Reads `facts.toml`, and layers its tables into the facts of one route."""

import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path

from attrs import evolve
from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_snake

from promptfreeze.core.routes import Facts
from promptfreeze.providers.apis import api_named
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import ApiFormat

# "anthropic/claude-…" at a reseller, "us.anthropic.claude-…" on Bedrock.
_RESELLER_PREFIX = re.compile(r".*/|(?:[a-z-]+\.)+(?=[a-z])")
# Read with the code, since an upgrade may replace the file before it is needed.
_TEXT = Path(__file__).with_name("facts.toml").read_text(encoding="utf-8")


@cache
def _table() -> JsonObject:
    return tomllib.loads(_TEXT)


def provider_entry(provider: str) -> JsonObject:
    """The provider's table with its `name`. An unknown provider has nothing else."""
    wanted = provider.lower()
    for name, entry in _table()["providers"].items():
        if wanted in (name, *entry.get("aliases", ())):
            return {"name": name, **entry}
    return {"name": wanted}


def bare_model(model: str) -> str:
    """As its maker names it."""
    name = model.lower()
    while prefix := _RESELLER_PREFIX.match(name):
        name = name[prefix.end() :]
    return name


def is_bedrock_name(model: str) -> bool:
    return bool(re.search(_table()["providers"]["bedrock"]["model_names"], model.lower()))


@lru_cache(maxsize=256)
def maker_of(model: str) -> str | None:
    return next((rule["maker"] for rule in _model_rules({}, model) if "maker" in rule), None)


def _model_rules(provider: JsonObject, model: str) -> list[JsonObject]:
    if provider.get("self_hosted"):
        return []
    name = bare_model(model)
    hosts = (None, provider.get("name"), "bedrock" if is_bedrock_name(model) else None)
    return [
        rule
        for rule in _table()["models"]
        if re.match(rule["match"], name.replace(".", "-")) and rule.get("on") in hosts
    ]


def makes_model(provider: JsonObject, model: str) -> bool:
    return any(rule.get("maker") == provider["name"] for rule in _model_rules(provider, model))


def known_facts(provider: JsonObject, model: str, api: ApiFormat | None, *, own_endpoint: bool) -> Facts:
    is_maker = makes_model(provider, model)
    values = dict(provider.get("facts", {}))
    if own_endpoint or is_maker:
        values |= provider.get("own_facts", {})
    for rule in _model_rules(provider, model):
        values |= rule.get("facts", {}) | (rule.get("maker_facts", {}) if is_maker else {})
    if "caching" not in values:
        values = _table()["apis"].get(api, {}).get("facts", {}) | values
    return api_named(api).usable_facts(Facts(**values)) if api else Facts(**values)


def overridden(facts: Facts, overrides: JsonObject) -> Facts:
    known = Facts.__annotations__
    values = {}
    for key, value in overrides.items():
        name = to_snake(key)
        if name not in known:
            raise _bad_fact(key, f"there is no such fact. Choose from {', '.join(known)}")
        try:
            values[name] = TypeAdapter(known[name]).validate_python(value, strict=True)
        except ValidationError as error:
            raise _bad_fact(key, error.errors()[0]["msg"]) from None
        if type(value) in (int, float) and not 0 < value < float("inf"):
            raise _bad_fact(key, "it must be above 0")
    return evolve(facts, **values)


def _bad_fact(key: str, problem: str) -> Refusal:
    return Refusal(Reason.INVALID_ROUTE, f"The route's fact {key!r} is unusable: {problem}.")
