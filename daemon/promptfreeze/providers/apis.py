"""The table of APIs. Importing it loads none of them, since the gateway's forwarder must start quickly."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from promptfreeze_protocol.models.inputs import ApiFormat

    from .api import Api

PATH_ENDINGS: dict["ApiFormat", str] = {
    "anthropic-messages": "/messages",
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
}
MOST_IMITATED: "ApiFormat" = "openai-chat"
"""What an unknown server is taken to speak."""


@cache
def api_named(name: str | None) -> "Api":
    """Raises `KeyError` for a route that has no API."""
    from .anthropic.api import Messages
    from .openai_chat.api import Chat
    from .openai_responses.api import Responses

    apis: dict[str | None, Api] = {api.name: api for api in (Messages(), Chat(), Responses())}
    return apis[name]


def api_of(url: str) -> "ApiFormat | None":
    """The API that a POST to this URL calls a model by."""
    path = url.partition("?")[0]
    return next((api for api, ending in PATH_ENDINGS.items() if path.endswith(ending)), None)
