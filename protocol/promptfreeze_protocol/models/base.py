"""What all wire models share."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.alias_generators import to_camel

JsonObject = dict[str, Any]
Id = Annotated[str, Field(min_length=1, max_length=200)]
_Known = TypeVar("_Known")


def _any_string(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    return value if isinstance(value, str) else handler(value)


Open = Annotated[_Known, WrapValidator(_any_string)]
"""An enum in a result. A newer daemon may send values that this client does not know."""


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        protected_namespaces=(),
        hide_input_in_errors=True,
        # A command builds only the few validators that it uses.
        defer_build=True,
    )

    def to_wire(self) -> JsonObject:
        return self.model_dump(exclude_none=True)


class Params(Model):
    """What a client sends. An unknown field is refused, because it is usually a typo."""

    model_config = ConfigDict(extra="forbid")


class Command(Params):
    """The parameters of a call that writes."""

    command_id: Id | None = None
    """Repeating the call with the same id returns the first result, and changes nothing."""


class Empty(Model):
    pass
