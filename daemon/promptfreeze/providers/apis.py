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


def is_compaction(url: str) -> bool:
    """Responses compacts at an endpoint of its own, which takes the same body and is billed alike."""
    return url.partition("?")[0].endswith("/responses/compact")


def plain_path(url: str) -> str:
    """Without its query, and as an ordinary request to the same API has it."""
    path = url.partition("?")[0]
    return path.removesuffix("/compact") if is_compaction(path) else path


def api_of(url: str) -> "ApiFormat | None":
    """The API that a POST to this URL calls a model by."""
    path = plain_path(url)
    return next((api for api, ending in PATH_ENDINGS.items() if path.endswith(ending)), None)
