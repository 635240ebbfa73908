"""From JSON to models: strict for what a client sends, lenient for what a daemon answers."""

from typing import Any, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from .errors import Reason, Refusal
from .models.base import Model

M = TypeVar("M", bound=Model)
_DISCRIMINATORS = ("type", "op")
_NEWER_THAN_US = ("union_tag_invalid", "literal_error")
_REASONS = frozenset(Reason)
# pydantic can only describe all of them at once, at some 500 bytes each.
_MOST_ERRORS = 100_000


def parse_params(model: type[M], raw: object) -> M:
    """The refusal names the field, and never quotes its value."""
    raw = {} if raw is None or raw == [] else raw
    if not isinstance(raw, dict):
        raise Refusal(Reason.INVALID_PARAMS, "The params must be an object with named fields.")
    try:
        return model.model_validate(raw)
    except ValidationError as failure:
        if failure.error_count() > _MOST_ERRORS:
            message = f"Invalid params: more than {_MOST_ERRORS:,} values are wrong. Send a few, to see why."
            raise Refusal(Reason.INVALID_PARAMS, message, field="params") from None
        errors = failure.errors(include_url=False, include_input=False)
    # Many encoders write `null` for a field that is not set.
    if sum(_drop_null(raw, _path(raw, error)) for error in errors if error["type"] != "extra_forbidden"):
        return parse_params(model, raw)
    del errors[100:]
    # A union fails once for each of its members. The deepest failure is in the one that was meant.
    error = max(errors, key=lambda error: (error["type"] in _REASONS, len(_path(raw, error))))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in _path(raw, error))
    field = field.removeprefix(".") or "params"
    reason = error["type"] if error["type"] in _REASONS else Reason.INVALID_PARAMS
    raise Refusal(reason, f"Invalid {field}: {_complaint(error)}.", field=field)


def parse_result(model: type[M], raw: Any) -> M:
    """Leaves out the fields, enum values and kinds of part that only a newer daemon knows."""
    try:
        return model.model_validate(raw, extra="ignore")
    except ValidationError as failure:
        paths = [tuple(_path(raw, error)) for error in failure.errors() if error["type"] in _NEWER_THAN_US]
    for *parents, last in reversed(dict.fromkeys(filter(None, paths))):
        container = raw
        for step in parents:
            container = container[step]
        del container[last]
    return model.model_validate(raw, extra="ignore")


def _drop_null(container: Any, path: list[str | int]) -> bool:
    for step in path[:-1]:
        container = container[step]
    is_null = bool(path) and isinstance(container, dict) and container.get(path[-1], ...) is None
    if is_null:
        del container[path[-1]]
    return is_null


def _path(value: Any, error: ErrorDetails) -> list[str | int]:
    """The error's place in the JSON: pydantic's location, less its names for the members of unions."""
    path: list[str | int] = []
    past_tag = False
    for step in error["loc"]:
        is_object = isinstance(value, dict)
        if is_object and not past_tag and any(value.get(key) == step for key in _DISCRIMINATORS):
            past_tag = True
        elif (is_object and step in value) or (isinstance(value, list) and isinstance(step, int)):
            path.append(step)
            value, past_tag = cast(Any, value)[step], False
    return [*path, error["loc"][-1]] if error["type"] == "missing" else path


def _complaint(error: ErrorDetails) -> str:
    match error["type"]:
        case "missing":
            return "it is required"
        case "extra_forbidden":
            return "there is no such field"
        case "union_tag_invalid":
            return f"its {error['ctx']['discriminator']} should be one of {error['ctx']['expected_tags']}"
    message = error["msg"].removeprefix("Value error, ")
    return message[:1].lower() + message[1:]
