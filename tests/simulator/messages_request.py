"""Reads an Anthropic Messages request, and enforces that API's rules."""

import re
from itertools import groupby

from .models import Model
from .prompt import Json, Prompt, digest, dumps, require, unknown_key, without
from .thinking import Binding

FIELDS = {
    "cache_control", "container", "diagnostics", "inference_geo", "max_tokens", "messages", "metadata",
    "model", "output_config", "service_tier", "speed", "stop_sequences", "stream", "system", "thinking",
    "tool_choice", "tools",
}  # fmt: skip
BETA_FIELDS = {
    "billing_policy", "compaction", "context_management", "fallback_credit_token", "fallbacks",
    "mcp_servers", "resumption", "safeguards", "server_timeout_minutes", "thread",
}  # fmt: skip
SAMPLING_FIELDS = {"temperature", "top_p", "top_k"}
VERSIONS = OLD_VERSION, VERSION = "2023-06-01", "2026-10-21"
KINDS = {
    "tool_use": "call", "tool_result": "result", "thinking": "reasoning", "redacted_thinking": "reasoning",
    "image": "media", "document": "media",
}  # fmt: skip
NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
EXTRA = "Extra inputs are not permitted"


def _content(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def _check_definition(tool: Json, path: str) -> None:
    if tool.get("type") in (None, "custom"):
        require(NAME.fullmatch(tool["name"]), f"{path}.name: String should match pattern '{NAME.pattern}'")
        require(tool["input_schema"].get("type") == "object", f"{path}.input_schema.type: must be 'object'")
        require(
            not tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"},
            f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )


class MessagesRequest:
    def __init__(self, body: Json, headers: dict[str, str], model: Model) -> None:
        self.body, self.model = body, model
        self.version = headers.get("anthropic-version")
        self.betas = sorted({beta.strip() for beta in headers.get("anthropic-beta", "").split(",")} - {""})
        self.prompt = Prompt(model, prewarm=body.get("max_tokens") == 0)
        self.binding = Binding(self.prompt, body)
        self.marker_ttls: list[str] = []
        self.last_markable: int | None = None
        self.has_images = False
        self.tool_names = {tool.get("name") for tool in body.get("tools") or []}

    def read(self) -> Prompt:
        self._check_parameters()
        self._read_tools()
        self._read_system()
        self._read_messages()
        self._finish_markers()
        self._read_settings()
        self.prompt.seal = self.binding.seal()
        return self.prompt

    def _require_beta(self, path: str, *names: str) -> None:
        require(any(beta.startswith(names) for beta in self.betas), f"{path}: {EXTRA}")

    def _check_parameters(self) -> None:
        body, model = self.body, self.model
        require(self.version in VERSIONS, f"anthropic-version: {self.version!r} is not a valid version")
        known = FIELDS | (BETA_FIELDS if self.betas else set())
        extra = unknown_key(body, known | SAMPLING_FIELDS if self.version == OLD_VERSION else known)
        require(not extra, f"{extra}: {EXTRA}")
        require(
            isinstance(body.get("max_tokens"), int) and body["max_tokens"] >= 0, "max_tokens: Field required"
        )
        thinking = body.get("thinking") or {}
        mode = thinking.get("type")
        require(
            not mode or mode in model.thinking_modes,
            f'"thinking.type.{mode}" is not supported for this model',
        )
        if "block_binding" in thinking:
            self._require_beta("thinking.block_binding", "thinking-binding-controls")
        forced = (body.get("tool_choice") or {}).get("type") in ("any", "tool")
        require(
            model.forced_tools or not forced, 'tool_choice: "tool" and "any" are not supported for this model'
        )
        if self.prompt.prewarm:
            formatted = (body.get("output_config") or {}).get("format")
            require(
                not (body.get("stream") or mode == "enabled" or formatted or forced),
                "max_tokens: 0 cannot be used with stream, extended thinking, a format or a forced tool",
            )
        elif mode == "enabled":
            require(
                1024 <= thinking["budget_tokens"] < body["max_tokens"],
                "thinking.budget_tokens must be at least 1024 and less than max_tokens",
            )

    def _read_settings(self) -> None:
        body = self.body
        output = body.get("output_config") or {}
        thinking = body.get("thinking") or {}
        self.prompt.settings = {
            "tools": {"model": body["model"]},
            # The documents give no level for the last three.
            "system": {
                "speed": body.get("speed") or "standard",
                "format": output.get("format"),
                "betas": self.betas,
                "context_management": body.get("context_management"),
            },
            "messages": {
                "tool_choice": {k: v for k, v in (body.get("tool_choice") or {"type": "auto"}).items() if v},
                "thinking": [thinking.get("type"), thinking.get("budget_tokens")],
                "effort": output.get("effort") or "high",
                "images": self.has_images,
            },
        }

    def _mark(self, index: int, marker: Json | None, path: str) -> None:
        if marker is None:
            return
        ttl = marker.get("ttl", "5m")
        require(not unknown_key(marker, ("type", "ttl")), f"{path}.cache_control: {EXTRA}")
        require(marker.get("type") == "ephemeral", f"{path}.cache_control.type: Input should be 'ephemeral'")
        require(ttl in ("5m", "1h"), f"{path}.cache_control.ttl: Input should be '5m' or '1h'")
        require(
            ttl == "5m" or "5m" not in self.marker_ttls,
            f"{path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' "
            "cache_control block",
        )
        self.marker_ttls.append(ttl)
        self.prompt.markers[index] = ttl

    def _finish_markers(self) -> None:
        if (automatic := self.body.get("cache_control")) and self.last_markable is not None:
            explicit = self.prompt.markers.get(self.last_markable)
            require(
                explicit in (None, automatic.get("ttl", "5m")),
                "cache_control: the last block has another ttl",
            )
            self._mark(self.last_markable, automatic, "request")
        found = len(self.marker_ttls)
        require(found <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {found}.")

    def _read_tools(self) -> None:
        tools = self.body.get("tools") or []
        names = [tool["name"] for tool in tools if "name" in tool]
        require(len(set(names)) == len(names), "tools: Tool names must be unique.")
        require(not tools or not all(t.get("defer_loading") for t in tools), "tools: all tools are deferred")
        # Web tools are rendered into the system prompt, so toggling one keeps the other tools' entry.
        for number, tool in sorted(
            enumerate(tools), key=lambda pair: self._tool_section(pair[1]) == "system"
        ):
            path = f"tools.{number}"
            _check_definition(tool, path)
            if tool.get("defer_loading"):
                require(not tool.get("cache_control"), f"{path}: a deferred tool cannot have cache_control")
                continue
            index = self.prompt.add(self._tool_section(tool), "", "tool", without(tool, "cache_control"))
            self._mark(index, tool.get("cache_control"), path)
            self.last_markable = index

    @staticmethod
    def _tool_section(tool: Json) -> str:
        return "system" if (tool.get("type") or "").startswith(("web_search", "web_fetch")) else "tools"

    def _read_system(self) -> None:
        for number, block in enumerate(_content(self.body.get("system"))):
            require(block["type"] == "text", f"system.{number}.type: Input should be 'text'")
            if number or not block["text"].startswith("x-anthropic-billing-header:"):
                self._add("system", "system", block, f"system.{number}")

    def _add(self, section: str, role: str, block: Json, path: str, markable: bool = True) -> int:
        kind: str = KINDS.get(block["type"]) or block["type"]
        marker = block.get("cache_control")
        value: object = without(block, "cache_control")
        nested: list[Json] = []
        if kind == "text":
            value = block["text"]
            require(value or not marker, f"{path}: cache_control cannot be set for empty text blocks")
            require(block["text"].strip(), f"{path}: text content blocks must be non-empty")
            extra = unknown_key(block, ("type", "text", "cache_control", "citations"))
            require(not extra, f"{path}.text.{extra}: {EXTRA}")
        elif kind == "result":
            nested = _content(block.get("content"))
            require(
                all(p.get("text") != "" for p in nested), f"{path}: text content blocks must be non-empty"
            )
            require(
                not block.get("is_error") or all(p["type"] == "text" for p in nested),
                f"{path}.tool_result: all content must be type `text` if `is_error` is true",
            )
            shown = [p.get("text") or digest(dumps(without(p, "cache_control"))) for p in nested]
            value = [block["tool_use_id"], *shown, *([True] if block.get("is_error") else [])]
        elif kind == "call":
            require(
                NAME.fullmatch(block["id"]),
                f"{path}.tool_use.id: String should match pattern '{NAME.pattern}'",
            )
            require(
                isinstance(block["input"], dict), f"{path}.tool_use.input: Input should be a valid dictionary"
            )
            require(block["name"], f"{path}.tool_use.name: String should have at least 1 character")
            value = [block["id"], block["name"], block["input"]]
        elif kind in ("tool_addition", "tool_removal"):
            self._check_tool_change(role, block, path)
        self.has_images |= any(part["type"] == "image" for part in (block, *nested))
        media = sum(KINDS.get(part["type"]) == "media" for part in nested)
        opens = not self.prompt.blocks or self.prompt.blocks[-1].role != role
        index = self.prompt.add(section, role, kind, value, opens, media)
        if markable and kind not in ("reasoning", "fallback", "mcp_tool_listing"):
            for part in (*nested, block):
                self._mark(index, part.get("cache_control"), path)
            self.last_markable = index
        else:
            require(not marker, f"{path}.{block['type']}.cache_control: {EXTRA}")
        return index

    def _check_tool_change(self, role: str, block: Json, path: str) -> None:
        tool = block["tool"]
        require(role == "system", f"{path}: `{block['type']}` blocks are only allowed in `system` messages")
        if tool["type"] == "tool_definition" and block["type"] == "tool_addition":
            self._require_beta(path, "inline-tools")
            _check_definition(tool["definition"], f"{path}.tool.definition")
            self.tool_names.add(tool["definition"].get("name"))
        else:
            self._require_beta(path, "inline-tools", "mid-conversation-tool-changes")
            require(tool["type"] == "tool_reference", f"{path}.tool.type: Input should be 'tool_reference'")
            require(tool["name"] in self.tool_names, f"{path}: no such tool", "tool_reference_unresolved")

    def _turns(self) -> list[tuple[str, list[tuple[str, Json, bool]]]]:
        """Each run of messages with one role, as (path, block, whether it may be marked)."""
        rows = []
        for number, message in enumerate(self.body["messages"]):
            path, role, content = f"messages.{number}", message["role"], _content(message["content"])
            require(role in ("user", "assistant", "system"), f'{path}: Unexpected role "{role}"')
            own = ("clear_at", "output_config") if role == "system" else ()
            extra = unknown_key(message, ("role", "content", *own))
            require(not extra, f"{path}.{extra}: {EXTRA}")
            require(
                role != "system" or self.model.system_messages, "role 'system' is not supported on this model"
            )
            if "clear_at" in message:
                self._require_beta(f"{path}.clear_at", "mid-conversation-system-clear-at")
            if "output_config" in message:
                self._require_beta(f"{path}.output_config", "mid-conversation-output-config")
                is_off = (self.body.get("thinking") or {}).get("type") == "disabled"
                require(self.model.late_effort, f"{path}.output_config is not supported on this model")
                require(not is_off, f"{path}.output_config cannot be used while thinking is disabled")
            else:
                require(content, f"{path}: all messages must have non-empty content")
            markable = message.get("clear_at") != "next_user_message"
            rows += [(role, (f"{path}.content.{n}", block, markable)) for n, block in enumerate(content)]
        require(rows, "messages: at least one message is required")
        return [(role, [row for _, row in run]) for role, run in groupby(rows, key=lambda row: row[0])]

    def _read_messages(self) -> None:
        seen_calls: set[str] = set()
        open_calls: list[str] = []
        previous = ""
        for role, rows in self._turns():
            self._check_results(role, rows, open_calls)
            where = rows[0][0].partition(".content")[0]
            require(role != "system" or previous == "user", f"{where}: role 'system' must follow a user turn")
            require(
                previous != "system" or role == "assistant",
                f"{where}: an assistant turn must follow 'system'",
            )
            if role == "user" and not open_calls and not self.model.keeps_reasoning:
                self.prompt.discard_earlier_reasoning()
            open_calls, previous, turn_start = [], role, len(self.prompt.blocks)
            for path, block, markable in rows:
                index = self._add("messages", role, block, path, markable)
                kind = self.prompt.blocks[index].kind
                misplaced = kind == "media" if role == "assistant" else kind in ("call", "reasoning")
                require(
                    not misplaced, f"{path}: `{block['type']}` blocks are not allowed in `{role}` messages"
                )
                if kind == "reasoning":
                    self.binding.check(block, index, turn_start, path)
                elif kind == "call":
                    require(block["id"] not in seen_calls, f"{path}: `tool_use` ids must be unique")
                    seen_calls.add(block["id"])
                    open_calls.append(block["id"])
        self._check_results("", [], open_calls)
        require(
            previous != "assistant" or self.model.prefill,
            "This model does not support prefill. The conversation must end with a user message.",
        )

    @staticmethod
    def _check_results(role: str, rows: list[tuple[str, Json, bool]], calls: list[str]) -> None:
        waiting = list(calls)
        leading = True
        for path, block, _ in rows:
            if block["type"] != "tool_result":
                leading = False
                continue
            call = block["tool_use_id"]
            require(
                role == "user" and call in waiting,
                f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {call}",
            )
            if leading:
                waiting.remove(call)
        require(
            not waiting,
            f"messages: `tool_use` ids were found without `tool_result` blocks immediately after: {waiting}",
        )
