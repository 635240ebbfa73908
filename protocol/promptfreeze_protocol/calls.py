"""What the asynchronous and the blocking client share: how a call is written, and how its answer is read."""

from __future__ import annotations

import os
from collections import namedtuple

from . import PROTOCOL_VERSION, VERSION
from .errors import Reason, Refusal
from .install import is_older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any, NamedTuple

    from .models.base import JsonObject, Params

    class ServerInfo(NamedTuple):
        protocol_version: int
        version: str
        pid: int
else:
    ServerInfo = namedtuple("ServerInfo", "protocol_version version pid")  # `typing` is slow to import.


def initialize_params(folders: Iterable[Path] = ()) -> JsonObject:
    return {
        "processId": os.getpid(),
        "clientInfo": {"name": "promptfreeze-python", "version": VERSION},
        "capabilities": {},
        "initializationOptions": {"editorFeatures": False},
        "workspaceFolders": [{"uri": folder.as_uri(), "name": folder.name} for folder in folders],
    }


def checked_server(result: JsonObject) -> ServerInfo:
    """The daemon that answered `initialize` with `result`, if it speaks our protocol."""
    version = result["serverInfo"]["version"]
    if result["protocolVersion"] != PROTOCOL_VERSION:
        raise Refusal(
            Reason.DAEMON_UNAVAILABLE,
            f"The daemon is version {version}, whose protocol this client ({VERSION}) "
            "does not speak. Upgrade the older of the two.",
        )
    pid = result["capabilities"]["experimental"]["promptfreeze"]["pid"]
    return ServerInfo(PROTOCOL_VERSION, version, pid)


def wire_params(params: Params) -> JsonObject:
    raw = params.to_wire()
    for name, field in type(params).__pydantic_fields__.items():
        if getattr(params, name) is None and field.is_required():
            raw[field.alias or name] = None
    return raw


def result_of(response: JsonObject, server: ServerInfo | None) -> Any:
    if error := response.get("error"):
        details = error.get("data") or {}
        reason, message = details.pop("reason", Reason.INTERNAL_ERROR), error["message"]
        if (
            reason in (Reason.UNKNOWN_METHOD, Reason.INVALID_PARAMS)
            and server
            and is_older(server.version, than=VERSION)
        ):
            message += f" The daemon is older ({server.version}). Run promptfreeze {VERSION} to replace it."
        raise Refusal(reason, message, **details)
    return response.get("result")


def decline(request: JsonObject) -> JsonObject:
    """The answer to a request from the daemon."""
    refusal = Refusal(Reason.UNKNOWN_METHOD, "This client takes no requests.")
    return {"id": request["id"], "error": refusal.to_wire()}


def not_json(error: Exception) -> Refusal:
    return Refusal(Reason.INVALID_PARAMS, f"The params cannot be sent as JSON: {error}.")


def lost() -> Refusal:
    return Refusal(Reason.DAEMON_UNAVAILABLE, "The connection to the daemon was lost. Connect again.")
