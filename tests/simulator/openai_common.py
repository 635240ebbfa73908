"""What OpenAI's two APIs share: cache options, breakpoints, content parts and errors."""

import re
from collections.abc import Collection

from .models import Model
from .prompt import Json, Prompt, require, unknown_key, without
from .script import SPEND_CAP, HttpError

COMMON_FIELDS = {
    "metadata", "model", "moderation", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_options",
    "prompt_cache_retention", "safety_identifier", "service_tier", "store", "stream", "stream_options",
    "temperature", "tool_choice", "tools", "top_logprobs", "top_p", "user",
}  # fmt: skip
BREAKPOINT = "prompt_cache_breakpoint"
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
INSTRUCTING = ("system", "developer")


def error(failure: HttpError) -> tuple[int, Json]:
    status, kind, code = failure.status, "invalid_request_error", failure.code
    if code == SPEND_CAP:
        kind = code = "insufficient_quota"
    elif status == 429:
        kind, code = "rate_limit_error", code or "rate_limit_exceeded"
    elif status == 529:
        status, kind, code = 503, "server_error", "server_is_overloaded"
    elif status >= 500:
        kind = "server_error"
    return status, {"error": {"message": failure.message, "type": kind, "param": failure.param, "code": code}}


def refuse_unknown(value: Json, known: Collection[str], path: str = "") -> None:
    if key := unknown_key(value, known):
        require(False, f"Unknown parameter: '{path}{key}'.", "unknown_parameter", path + key)


def refuse_long(value: str, limit: int, param: str) -> None:
    message = f"Invalid '{param}': string too long. Expected a string with maximum length {limit}."
    require(len(value) <= limit, message, "string_above_max_length", param)


def require_name(name: str, path: str) -> None:
    require(NAME.fullmatch(name), f"Invalid '{path}.name': string does not match pattern.")


def _schema_problem(schema: Json | None) -> str | None:
    if schema is None:
        return None
    if schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        return "schema must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
    if "properties" not in schema:
        return "object schema missing properties"
    arrays = [value for value in schema["properties"].values() if value.get("type") == "array"]
    return None if all("items" in array for array in arrays) else "array schema missing items"


def _require_support(supported: bool, name: str) -> None:
    require(supported, f"{name} is not supported on this model", "invalid_parameter", name)


class OpenAIRequest:
    """The base of both readers."""

    ttls: tuple[str, ...]
    option_names: tuple[str, ...]
    part_types: dict[str, tuple[str, ...]]  # by role; "" for any other

    def __init__(self, body: Json, headers: dict[str, str], model: Model) -> None:
        self.body, self.model = body, model
        self.options = body.get("prompt_cache_options") or {}
        self.prompt = Prompt(model, prewarm=bool(self.options.get("prewarm")))
        self.in_opening = True

    def read_options(self, **settings: object) -> None:
        body, model, options = self.body, self.model, self.options
        refuse_long(body.get("prompt_cache_key") or "", 64, "prompt_cache_key")
        refuse_unknown(options, self.option_names, "prompt_cache_options.")
        _require_support(not options or model.caching in ("breakpoints", "markers"), "prompt_cache_options")
        retention = body.get("prompt_cache_retention")
        _require_support(
            not retention or (retention in model.retentions and not options), "prompt_cache_retention"
        )
        mode = options.get("mode", "implicit")
        require(
            mode in ("implicit", "explicit"), f"Invalid value: '{mode}'.", param="prompt_cache_options.mode"
        )
        ttl = self._ttl(options)
        if model.caching == "intervals":
            self.prompt.implicit_ttl = retention
        elif mode == "implicit":
            self.prompt.implicit_ttl = ttl
        tier = body.get("service_tier")
        self.prompt.settings["tools"] = {
            "model": body["model"],
            "prompt_cache_key": body.get("prompt_cache_key"),
            "service_tier": None if tier in ("auto", "default") else tier,
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            **settings,
        }

    def _ttl(self, holder: Json) -> str:
        ttl: str = holder.get("ttl") or self.options.get("ttl") or "30m"
        require(ttl in self.ttls, f"Invalid value: '{ttl}'. Supported values are: {self.ttls}.", param="ttl")
        return ttl

    def add_tool(self, tool: Json, function: Json, path: str) -> None:
        for holder in (tool, function):
            refuse_unknown(holder, without(holder, BREAKPOINT, "cache_control"), f"{path}.")
        if tool["type"] == "function":
            require_name(function["name"], path)
            problem = _schema_problem(function.get("parameters"))
            require(not problem, f"Invalid schema for function '{function['name']}': {problem}.")
        if not tool.get("defer_loading"):
            self.prompt.add("tools", "", "tool", tool)

    def add_content(self, role: str, content: str | list[Json], path: str, opens: bool = True) -> None:
        """Adds a message's parts. A string and a single text part are the same to the model."""
        self.in_opening &= role in INSTRUCTING
        section = "system" if self.in_opening else "messages"
        if isinstance(content, str):
            self.prompt.add(section, role, "text", content, opens)
            return
        require(content, f"Invalid '{path}': empty array.", "empty_array", path)
        allowed = self.part_types.get(role, self.part_types[""])
        for number, part in enumerate(content):
            where = f"{path}[{number}]"
            require(
                part["type"] in allowed,
                f"Invalid value: '{part['type']}'. Supported values are: {allowed}.",
                "invalid_value",
                where,
            )
            media = without(part, BREAKPOINT, "cache_control")
            kind, value = ("text", part["text"]) if "text" in part else ("media", media)
            self.mark(self.prompt.add(section, role, kind, value, opens and not number), part, where)

    def mark(self, index: int, part: Json, path: str) -> None:
        if self.model.caching == "markers":  # Claude, through a reseller
            if marker := part.get("cache_control"):
                self.prompt.markers[index] = "1h" if marker.get("ttl") == "1h" else "5m"
                require(
                    len(self.prompt.markers) <= 4, "A maximum of 4 blocks with cache_control may be provided."
                )
        elif marker := part.get(BREAKPOINT):
            _require_support(self.model.caching == "breakpoints", BREAKPOINT)
            if part["type"] in ("output_text", "refusal"):
                refuse_unknown(part, without(part, BREAKPOINT), f"{path}.")
            require(marker.get("mode") == "explicit", f"Invalid '{path}.{BREAKPOINT}.mode'.", "invalid_value")
            self.prompt.markers[index] = self._ttl(marker)

    def end_message(self, role: str, continues_run: bool = False) -> None:
        """Notes where implicit caching may work: after a user message, a run of results, or the opening."""
        ends, last = self.prompt.message_ends, len(self.prompt.blocks) - 1
        if self.in_opening:
            ends[:] = [last]
            self.prompt.opening_end = last
        elif role == "tool" and continues_run:
            ends[-1] = last
        elif role in ("user", "tool"):
            ends.append(last)
