"""Every input of a snapshot. A row gives its baseline entry and its summary."""

from collections.abc import Callable, Iterable
from typing import Literal

import orjson
from attrs import frozen

from promptfreeze.core.inputs.sources import SourceKind
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.inputs import Inputs, RequestParams, Runtime, Toggles
from promptfreeze_protocol.models.tasks import BuildReason

from .sections import Item, Section, Sections, WorkspaceInputs, rule_text
from .tool_profile import host_tool_items, mcp_tool_items


@frozen(eq=False)
class Current:
    """All that a rebuild would be made from."""

    inputs: Inputs
    route: Route | None
    files: WorkspaceInputs

    @property
    def runtime(self) -> Runtime:
        return self.inputs.runtime or Runtime()

    @property
    def toggles(self) -> Toggles:
        return self.inputs.toggles or Toggles()

    @property
    def frozen_params(self) -> RequestParams:
        return (self.inputs.params or RequestParams()).model_copy(update={"max_output_tokens": None})


@frozen
class InputKind:
    kind: str
    summary: str
    read: Callable[[Current], Section]
    place: Literal["system", "tools", "setting"] = "setting"
    heading: str = ""
    listing_heading: str = ""
    forces: BuildReason | None = None
    """A change rebuilds the snapshot for this reason, instead of leaving it stale."""
    splits_cache: bool = False
    """A change costs a miss although the model sees the same text."""
    from_files: bool = False
    """Remote rules count too, since a text that is also in a file is sent once."""


def read_sections(current: Current, same_but_for_files: Sections | None = None) -> Sections:
    def read(row: InputKind) -> Section | None:
        if same_but_for_files is None or row.from_files:
            return row.read(current)
        return same_but_for_files.get(row.kind)

    return {row.kind: section for row in INPUTS if (section := read(row)) and section.items}


def _items(read: Callable[[Inputs], Iterable[Item]]) -> Callable[[Current], Section]:
    return lambda current: Section(tuple(read(current.inputs)))


def _text(name: str, read: Callable[[Inputs], str | None]) -> Callable[[Current], Section]:
    return _items(lambda inputs: [Item(name, text)] if (text := _unix_lines(read(inputs) or "")) else [])


def _files(kind: SourceKind) -> Callable[[Current], Section]:
    return lambda c: c.files.section(kind, getattr(c.toggles, f"{kind}s"), c.inputs.mode)


def _subagents(current: Current) -> Section:
    return _files("subagent")(current) if current.runtime.subagents else Section()


def _remote_rules(current: Current) -> Section:
    rules = current.inputs.remote_rules or []
    if not rules:
        return Section()
    on_disk = {item.path for item in _files("rule")(current).items if not item.listed}
    seen = {"", *(s.text.strip("\n") for s in current.files.scan.sources if s.path in on_disk)}
    items = []
    named = (("remote", rule) if isinstance(rule, str) else (rule.name, rule.text) for rule in rules)
    for name, text in sorted((name, _unix_lines(text).strip("\n")) for name, text in named):
        if text not in seen and current.toggles.rules.get(name, True):
            seen.add(text)
            items.append(Item(name, rule_text(name, text)))
    return Section(tuple(items))


def _settings(read: Callable[[Current], dict[str, object]]) -> Callable[[Current], Section]:
    def section(current: Current) -> Section:
        values = ((name, value) for name, value in read(current).items() if value is not None)
        return Section(tuple(Item(name, f"{name} = {orjson.dumps(v).decode()}") for name, v in values))

    return section


def _route(field: str) -> Callable[[Current], Section]:
    return _settings(lambda current: {field: getattr(current.route, field, None)})


def _runtime(*fields: str) -> Callable[[Current], Section]:
    def values(current: Current) -> dict[str, object]:
        runtime = current.runtime.to_wire()
        # An empty list of server tools is the same as none.
        return {field: False if runtime.get(field) == [] else runtime.get(field) for field in fields}

    return _settings(values)


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")


# fmt: off
INPUTS = (
    InputKind("provider", "Provider changed", _route("provider"),
              forces="capability_change", splits_cache=True),
    InputKind("model", "Model changed", _route("model"),
              forces="capability_change", splits_cache=True),
    InputKind("api", "API format changed", _route("api"),
              forces="capability_change", splits_cache=True),
    InputKind("profile", "Profile changed",
              _settings(lambda c: {"profile": c.inputs.profile}), forces="capability_change"),
    InputKind("tool_calling", "Tool-calling style changed",
              _runtime("nativeTools"), forces="capability_change"),
    InputKind("mode", "Mode changed",
              _settings(lambda c: {"mode": c.inputs.mode}), forces="mode_switch"),

    InputKind("kernel", "Base prompt changed",
              _text("kernel", lambda inputs: inputs.kernel), "system"),
    InputKind("project_contract", "Project instructions changed",
              _text("project contract", lambda inputs: inputs.project_contract), "system",
              heading="# Project instructions"),
    InputKind("remote_rules", "Remote rules changed", _remote_rules, "system", from_files=True,
              heading="# Organisation rules"),
    InputKind("rules", "Rules changed", _files("rule"), "system", from_files=True,
              heading="# Rules",
              listing_heading="# Conditional rules\nA rule for certain paths is sent when you work on one. "
                              "Read another rule's file when its description fits the task."),
    InputKind("skills", "Skills changed", _files("skill"), "system", from_files=True,
              listing_heading="# Skills\nWhen a skill fits the task, read its file and follow it."),
    InputKind("workflows", "Workflows changed", _files("workflow"), "system", from_files=True,
              listing_heading="# Workflows\nWhen the user names a workflow, read its file and follow it."),
    InputKind("subagents", "Subagents changed", _subagents, "system", from_files=True,
              listing_heading="# Subagents"),

    InputKind("tools", "Tools changed", _items(host_tool_items), "tools"),
    InputKind("mcp_tools", "MCP tools changed", _items(mcp_tool_items), "tools"),

    InputKind("web", "Web tools changed", _runtime("webTools", "webRoute", "serverTools")),
    InputKind("browser", "Browser settings changed", _runtime("browser", "viewport")),
    InputKind("images", "Image support changed", _runtime("imageTools")),
    InputKind("delegation", "Subagent support changed", _runtime("subagents")),
    InputKind("focus_chain", "Focus chain changed", _runtime("focusChain")),
    InputKind("parallel_tool_calls", "Parallel tool calling changed",
              _runtime("parallelToolCalls"), splits_cache=True),
    InputKind("params", "Request parameters changed",
              _settings(lambda c: c.frozen_params.to_wire()), splits_cache=True),
    InputKind("cache_namespace", "Cache namespace changed",
              _settings(lambda c: {"cacheNamespace": c.inputs.cache_namespace}), splits_cache=True),
)
# fmt: on
