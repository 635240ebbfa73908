"""Checks a request body against the official SDKs' parameter types, with unknown keys as errors.

pydantic cannot do this: it checks `Iterable` fields lazily, after it has chosen a member of a union.
"""

import types
from collections import abc
from functools import cache
from importlib import import_module
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

from .prompt import ANTHROPIC, CHAT, RESPONSES, Json

PARAMS = {
    ANTHROPIC: ("anthropic.types.message_create_params", "MessageCreateParams"),
    CHAT: ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
    RESPONSES: ("openai.types.responses.response_create_params", "ResponseCreateParams"),
}
ANTHROPIC_BETA = ("anthropic.types.beta.message_create_params", "MessageCreateParams")
SENT_AS_HEADERS = {"betas", "user_profile_id", "workspace_id"}
WRAPPERS: tuple[Any, ...] = (Required, NotRequired, Annotated)
Problem = tuple[float, str]  # how far the value matched, and what is wrong


def validate_request(api: str, body: Json, beta: bool = False) -> None:
    """Raises ValueError, naming the field. `beta` picks Anthropic's beta types."""
    module, name = ANTHROPIC_BETA if beta and api == ANTHROPIC else PARAMS[api]
    params = getattr(import_module(module), name + ("Streaming" if body.get("stream") else "NonStreaming"))
    if misplaced := SENT_AS_HEADERS & body.keys():
        raise ValueError(f"body.{min(misplaced)}: belongs in a header")
    if problem := _check(body, params, "body", 0):
        raise ValueError(problem[1])


@cache
def _fields(shape: Any) -> dict[str, tuple[Any, bool]]:
    """Each key's type, and whether it is required."""
    fields = {}
    for key, hint in get_type_hints(shape, include_extras=True).items():
        required = key in shape.__required_keys__  # which misses a Required[...] written as a string
        while get_origin(hint) in WRAPPERS:
            origin: Any = get_origin(hint)
            hint, *notes = get_args(hint)
            required = {Required: True, NotRequired: False}.get(origin, required)
            key = next((note.alias for note in notes if getattr(note, "alias", None)), key)
        fields[key] = hint, required
    return fields


def _check_object(value: Json, shape: Any, path: str, depth: int) -> Problem | None:
    fields = _fields(shape)
    for tag in ("type", "role"):  # a wrong tag means that another member of the union was meant
        if (
            tag in value
            and tag in fields
            and (problem := _check(value[tag], fields[tag][0], f"{path}.{tag}", depth))
        ):
            return problem
    for key, (_, required) in fields.items():
        if required and key not in value:
            return depth + 0.25, f"{path}.{key}: missing from {shape.__name__}"
    is_open = getattr(shape, "__extra_items__", None) is object
    for key, item in value.items():
        if key not in fields and not is_open:
            return depth + 0.5, f"{path}.{key}: not a field of {shape.__name__}"
        if key in fields and (problem := _check(item, fields[key][0], f"{path}.{key}", depth + 1)):
            return problem
    return None


def _check(value: object, hint: Any, path: str, depth: int) -> Problem | None:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, TypeAliasType):
        return _check(value, hint.__value__, path, depth)
    if origin is Annotated:
        return _check(value, arguments[0], path, depth)
    if origin in (Union, types.UnionType):
        problems = []
        for member in arguments:
            if not (problem := _check(value, member, path, depth)):
                return None
            problems.append(problem)
        return max(problems, key=lambda problem: problem[0])
    if is_typeddict(hint) and isinstance(value, dict):
        return _check_object(value, hint, path, depth)
    if origin in (dict, abc.Mapping) and isinstance(value, dict):
        children = [(item, arguments[1], f"{path}.{key}") for key, item in value.items()]
    elif origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        children = [(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(value)]
    elif _is_scalar_of(value, hint):
        return None
    else:
        return depth, f"{path}: {value!r:.80} is not {hint!s:.160}"
    return next(filter(None, (_check(*child, depth + 1) for child in children)), None)


def _is_scalar_of(value: object, hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return any(value == option and type(value) is type(option) for option in get_args(hint))
    return hint in (object, Any) or type(value) is hint or (hint is float and type(value) is int)
