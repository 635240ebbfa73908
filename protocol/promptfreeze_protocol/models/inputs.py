"""What a host says about a task: everything that shapes its prompt and requests."""

from typing import Any, Literal

from pydantic import Field, PositiveInt, SerializerFunctionWrapHandler, model_serializer, model_validator
from pydantic.alias_generators import to_camel, to_snake

from .base import JsonObject, Model, Open, Params

ApiFormat = Literal["anthropic-messages", "openai-chat", "openai-responses"]
Rollout = Literal["off", "observe", "enabled"]
RuntimeSwitch = Literal[
    "webTools",
    "webRoute",
    "serverTools",
    "browser",
    "viewport",
    "imageTools",
    "subagents",
    "focusChain",
    "parallelToolCalls",
    "nativeTools",
]
_SPECIAL_TOOL_FIELDS = ("type", "format", "strict", "defer_loading", "input_examples", "options")
_TOOL_OPTIONS = ("allowed_callers", "eager_input_streaming")


class RouteSpec(Params):
    """One way to a model."""

    provider: str = Field(min_length=1)
    model: str = Field(min_length=1)
    api: ApiFormat | None = None
    base_url: str | None = None
    """As that maker's SDK takes it: without `/v1` for Anthropic, with it for OpenAI."""
    rollout: Rollout | None = None


class RouteInfo(Model):
    """A route as the daemon resolved it."""

    name: str | None = None
    provider: str
    model: str
    api: Open[ApiFormat] | None = None
    base_url: str | None = None
    rollout: Open[Rollout]
    verified: bool
    """Its maker documents its caching, a probe passed, or the user set its rollout."""
    api_key_env: str | None = None
    """The variable where a client should look for the key. The daemon never reads it."""
    dropped_fields: list[str] = []
    """Cache fields that the endpoint refused, and that are left out for now."""


class Tool(Model):
    """A tool definition. Other fields, such as those of an MCP listing, are ignored."""

    name: str = Field(min_length=1)
    description: str = ""
    input_schema: JsonObject = {"type": "object"}
    requires: RuntimeSwitch | None = None
    """The tool is offered only while this runtime field is on."""
    strict: bool | None = None
    defer_loading: bool | None = None
    input_examples: list[JsonObject] | None = None
    type: str | None = None
    """Of a tool that Anthropic defines, such as `bash_20250124`. It has no description or schema."""
    format: JsonObject | None = None
    """Makes it one of OpenAI's `custom` tools, which take text. A call has that text as `input.input`."""
    options: JsonObject | None = None
    """More of Anthropic's fields, in its spelling. They may also stand beside `name`."""

    def special_fields(self) -> JsonObject:
        """Those that are set, of the fields that not every API takes."""
        return {name: value for name in _SPECIAL_TOOL_FIELDS if (value := getattr(self, name))}

    @model_validator(mode="before")
    @classmethod
    def _from_a_providers_spelling(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        kind, changes = given.get("type"), dict[str, object]()
        is_typed = kind not in (None, "function", "custom")
        if kind and not is_typed:
            changes["type"] = None
        # To Anthropic, a custom tool is an ordinary one.
        if kind == "custom" and not given.keys() & {"inputSchema", "input_schema"}:
            changes["format"] = given.get("format") or {"type": "text"}
        options = {
            to_snake(name): value
            for name, value in given.items()
            if value is not None
            and (
                to_snake(name) not in (*cls.model_fields, "cache_control")
                if is_typed
                else name in _TOOL_OPTIONS
            )
        }
        if options and isinstance(given.get("options") or {}, dict):
            changes["options"] = (given.get("options") or {}) | options
        return given | changes

    @model_validator(mode="before")
    @classmethod
    def _has_no_misnamed_schema(cls, given: object) -> object:
        """Ignoring one would freeze a tool that takes no arguments."""
        if isinstance(given, dict) and not given.keys() & {"inputSchema", "input_schema"}:
            for name, value in given.items():
                if (
                    name not in ("outputSchema", "options")
                    and isinstance(value, dict)
                    and "properties" in value
                ):
                    raise ValueError("its JSON Schema must be named inputSchema")
        return given


class RemoteRule(Params):
    name: str = Field(min_length=1)
    text: str


class Toggles(Params):
    """On or off by name; files also by workspace-relative path. Anything not named is on."""

    rules: dict[str, bool] = {}
    skills: dict[str, bool] = {}
    workflows: dict[str, bool] = {}
    subagents: dict[str, bool] = {}
    mcp_servers: dict[str, bool] = {}
    tools: dict[str, bool] = {}


class Runtime(Params):
    """The host's capabilities, frozen with the snapshot."""

    web_tools: bool = False
    web_route: str | None = None
    server_tools: bool | list[JsonObject] = False
    """A list holds provider-hosted tools in the API's own shape, sent as given after the others."""
    browser: bool = False
    viewport: JsonObject | str | None = None
    image_tools: bool = False
    subagents: bool = True
    focus_chain: bool = False
    parallel_tool_calls: bool = True
    native_tools: bool = True
    """Off: the tools are listed in the system prompt, and the host parses the calls."""


class NamedTool(Params):
    name: str


class RequestParams(Params):
    """All but `maxOutputTokens` cost a miss when they change, and so are frozen with the snapshot."""

    max_output_tokens: PositiveInt | None = None
    effort: str | None = None
    thinking: bool | PositiveInt | Literal["adaptive", "disabled"] | JsonObject | None = None
    """On or off, a token budget, or the provider's own object."""
    tool_choice: Literal["auto", "none", "required"] | NamedTool | None = None
    betas: list[str] | None = None
    extra_body: JsonObject | None = None


class Inputs(Params):
    """A field given here hides the profile's, which hides the config's `[defaults]`."""

    route: str | RouteSpec | None = None
    profile: str | None = None
    mode: str | None = None
    kernel: str | None = None
    project_contract: str | None = None
    tools: list[Tool] | None = None
    mcp_servers: dict[str, list[Tool]] | None = None
    remote_rules: list[RemoteRule | str] | None = None
    toggles: Toggles | None = None
    conventions: list[str] | None = None
    runtime: Runtime | None = None
    params: RequestParams | None = None
    compact_at_tokens: PositiveInt | None = None
    cache_namespace: str | None = None

    @model_serializer(mode="wrap")
    def _keep_explicit_nulls(self, handler: SerializerFunctionWrapHandler) -> Any:
        """In `updateTask`, `null` clears a field and absence leaves it."""
        cleared = {to_camel(name): None for name in self.model_fields_set if getattr(self, name) is None}
        return handler(self) | cleared
