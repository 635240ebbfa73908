"""Internal records to and from the JSON that is stored."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import orjson
from cattrs import BaseValidationError
from cattrs.preconf.orjson import make_converter

from promptfreeze.core.observed.matching import Conversation
from promptfreeze.core.redaction import redacted_url
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import Model

T = TypeVar("T")
K = TypeVar("K")

_converter = make_converter()
_converter.register_unstructure_hook(Model, Model.to_wire)
_converter.register_structure_hook(Model, lambda value, model: model.model_validate(value))
# No base URL is stored whole, since it may hold a token.
_whole_route = _converter.get_unstructure_hook(Route)
_converter.register_unstructure_hook(Route, lambda route: _whole_route(route.redacted()))
_whole_conversation = _converter.get_unstructure_hook(Conversation)
_converter.register_unstructure_hook(
    Conversation, lambda each: _whole_conversation(each) | {"base_url": redacted_url(each.base_url)}
)


def dump(record: object) -> bytes:
    return orjson.dumps(_converter.unstructure(record))


def load(data: bytes, kind: type[T]) -> T:
    try:
        return _converter.structure(orjson.loads(data), kind)
    except (ValueError, TypeError, LookupError, AttributeError, BaseValidationError):
        # The cause is left out, since it may quote the record.
        raise Refusal(
            Reason.STORAGE_FAILED,
            f"A record in the store is damaged ({kind.__name__}). Nothing was changed. Go on in a new task, "
            "or restore promptfreeze.db from a backup.",
        ) from None


def readable(read: Callable[[K], T], keys: Iterable[K]) -> list[T]:
    """For a search, which one damaged record must not stop. Asking for that record names the damage."""
    found = []
    for key in keys:
        with suppress(Refusal):
            found.append(read(key))
    return found
