"""Which tools a task offers, under which names, and whether a call may run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Literal

import orjson
from pydantic.alias_generators import to_snake

from promptfreeze.core.hashing import digest
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import Inputs, Runtime, Toggles, Tool
from promptfreeze_protocol.models.tasks import PromptTool

from .sections import Item, Section, Sections

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64

ToolOwners = tuple[tuple[str, str | None, str | None], ...]
"""Each name that a task's model has been offered, with its server and the name that it has there.

The host is no server, and its tool has a second name only where a server had the first.
"""


def host_tool_items(inputs: Inputs) -> list[Item]:
    return [Item(tool.name, _definitions([tool])) for tool in _offered(inputs.tools or [], inputs)]


def mcp_tool_items(inputs: Inputs) -> list[Item]:
    """One item a server. Servers start, and list their tools, in no dependable order."""
    toggles = inputs.toggles or Toggles()
    items = []
    for server, tools in sorted((inputs.mcp_servers or {}).items()):
        offered = sorted(_offered(tools, inputs, server), key=lambda tool: tool.name)
        if offered and toggles.mcp_servers.get(server, True):
            items.append(Item(server, _definitions(offered)))
    return items


def tool_profile(sections: Sections, owners: ToolOwners) -> tuple[PromptTool, ...]:
    """The host's tools in the host's order, then the servers'.

    A name stays with its tool even while that is gone, since the model may still call it.
    """
    own = [tool for item in sections.get("tools", Section()).items for tool in _read(item)]
    served = [
        (item.name, tool) for item in sections.get("mcp_tools", Section()).items for tool in _read(item)
    ]
    names = {(server, there or name): name for name, server, there in owners}
    taken = set(names.values())
    for tool in own:
        if tool.name not in taken:
            taken.add(names.setdefault((None, tool.name), tool.name))
    tools = []
    for server, tool in [*((None, tool) for tool in own), *served]:
        free = (name for name in _names_for(server or "host", tool.name) if name not in taken)
        name = names.get((server, tool.name)) or next(free)
        taken.add(name)
        tools.append(_named(tool, name, server))
    return tuple(tools)


def _named(tool: PromptTool, name: str, server: str | None) -> PromptTool:
    if server is None and name == tool.name:
        return tool
    if server is None and tool.type:
        raise Refusal(
            Reason.INVALID_PARAMS,
            f"Tool {tool.name!r} cannot be renamed, and an MCP server has had that name in this task. "
            "Remove the tool, or open a new task.",
        )
    return tool.model_copy(update={"name": name, "server": server, "server_name": tool.name})


def with_owners_of(profile: Iterable[PromptTool], owners: ToolOwners) -> ToolOwners:
    offered = ((tool.name, tool.server, tool.server_name) for tool in profile)
    return tuple({owner[0]: owner for owner in (*owners, *offered)}.values())


def tools_json(tools: Iterable[Tool], server_tools: Iterable[JsonObject]) -> bytes:
    """What their hashes are made from."""
    own = ((tool.name, tool.description, tool.input_schema, *tool.special_fields().items()) for tool in tools)
    return orjson.dumps([*own, *server_tools])


def verdict(
    name: str, profile: Iterable[PromptTool], toggles: Toggles
) -> Literal["allowed", "revoked", "unknown"]:
    tool = next((tool for tool in profile if tool.name == name), None)
    if tool is None:
        return "unknown"
    server_is_on = tool.server is None or toggles.mcp_servers.get(tool.server, True)
    return (
        "allowed"
        if server_is_on and _switched_on(tool.server_name or name, tool.server, toggles)
        else "revoked"
    )


def _offered(tools: list[Tool], inputs: Inputs, server: str | None = None) -> list[Tool]:
    runtime, toggles = inputs.runtime or Runtime(), inputs.toggles or Toggles()
    offered = [
        tool
        for tool in tools
        if _switched_on(tool.name, server, toggles)
        and (tool.requires is None or getattr(runtime, to_snake(tool.requires)))
    ]
    for name, uses in Counter(tool.name for tool in offered).items():
        if uses > 1:
            where = f"mcpServers.{server}" if server else "tools"
            raise Refusal(Reason.INVALID_PARAMS, f"{where}: {uses} tools are named {name!r}. Rename one.")
    for tool in () if runtime.native_tools else offered:
        if fields := tool.special_fields():
            raise Refusal(
                Reason.INVALID_PARAMS,
                f"Tool {tool.name!r} has {', '.join(fields)}, which needs runtime.nativeTools.",
            )
    return offered


def _switched_on(name: str, server: str | None, toggles: Toggles) -> bool:
    names = (name, *islice(_names_for(server, name), 3)) if server and toggles.tools else (name,)
    return all(toggles.tools.get(each, True) for each in names)


def _names_for(server: str, name: str) -> Iterator[str]:
    """Names that every API takes, best first. A server's own may hold dots, or be another server's too."""
    for candidate in (name, f"{server}__{name}"):
        yield _NOT_IN_NAMES.sub("_", candidate)[:_LONGEST_NAME]
    for number in count():
        yield f"{_NOT_IN_NAMES.sub('_', name)[: _LONGEST_NAME - 9]}_{digest(f'{server} {name} {number}')[:8]}"


def _read(item: Item) -> list[PromptTool]:
    return [PromptTool.model_validate(definition) for definition in orjson.loads(item.text)]


def _definitions(tools: list[Tool]) -> str:
    definitions = [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
        | tool.special_fields()
        for tool in tools
    ]
    return orjson.dumps(definitions, option=orjson.OPT_INDENT_2).decode()
