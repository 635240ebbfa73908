"""Reads an OpenAI Responses request, and enforces that API's rules."""

from .openai_common import (
    BREAKPOINT,
    COMMON_FIELDS,
    INSTRUCTING,
    OpenAIRequest,
    refuse_long,
    refuse_unknown,
    require_name,
)
from .prompt import Json, Prompt, digest, require, without

FIELDS = COMMON_FIELDS | {
    "access_programs", "background", "background_options", "client_metadata", "context_management",
    "conversation", "image", "include", "input", "instructions", "max_output_tokens", "max_tool_calls",
    "previous_response_id", "prompt", "reasoning", "storage_routing", "text", "truncation",
}  # fmt: skip
CALLS = ("function_call", "custom_tool_call")
RESULTS = ("function_call_output", "custom_tool_call_output")
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs", "web_search_call": "ws"}
OUTPUT_ONLY = ("created_by", "parsed_arguments")
PARTNER = "_with_"  # in the id of an item that was made together with a reasoning item


def encrypt(text: str) -> str:
    return f"enc.{digest(text)}.{digest(digest(text))}"


def _is_encrypted(content: str) -> bool:
    pieces = content.split(".")
    return len(pieces) == 3 and digest(pieces[1]) == pieces[2]


def _kind(item: Json) -> str:
    kind: str = item.get("type", "message")
    return kind


class ResponsesRequest(OpenAIRequest):
    ttls = ("30m", "12h")
    option_names = ("mode", "ttl", "prewarm", "comparison_response_id")
    part_types = {  # noqa: RUF012
        "assistant": ("output_text", "refusal"),
        "": ("input_text", "input_image", "input_file"),
    }

    def read(self) -> Prompt:
        body = self.body
        refuse_unknown(body, FIELDS)
        earlier = body.get("previous_response_id")
        require(
            not earlier, f"Previous response with id '{earlier}' not found.", "previous_response_not_found"
        )
        limit = body.get("max_output_tokens")
        require(limit is None or limit >= 16, "Invalid 'max_output_tokens': the minimum is 16.")
        text, reasoning = body.get("text") or {}, body.get("reasoning") or {}
        self.read_options(
            effort=reasoning.get("effort"), format=text.get("format"), verbosity=text.get("verbosity")
        )
        default_context = "all_turns" if self.model.keeps_reasoning else "current_turn"
        self.keeps_reasoning = (reasoning.get("context") or default_context) != "current_turn"
        for number, tool in enumerate(body.get("tools") or []):
            self.add_tool(tool, tool, f"tools[{number}]")
        instructions = body.get("instructions")
        if instructions and not self.model.instructions_last:
            self.add_content("developer", instructions, "instructions")
            self.end_message("developer")
        items = body["input"]
        require(items, "Missing required parameter: 'input'.", "missing_required_parameter", "input")
        self._read_items([{"role": "user", "content": items}] if isinstance(items, str) else items)
        if instructions and self.model.instructions_last:
            self.prompt.add("messages", "developer", "text", instructions, True)
        return self.prompt

    def _read_items(self, items: list[Json]) -> None:
        waiting: list[str] = []
        edge: Json = {"type": ""}
        padded = [edge, *items, edge]
        for number, (before, item, after) in enumerate(zip(padded, items, padded[2:], strict=False)):
            kind, path = _kind(item), f"input[{number}]"
            refuse_unknown(item, without(item, BREAKPOINT, "cache_control", *OUTPUT_ONLY), f"{path}.")
            self._check_id(item, before, path)
            self.in_opening &= item.get("role") in INSTRUCTING
            if kind == "message":
                role = item["role"]
                require(
                    role in (*INSTRUCTING, "user", "assistant"), f"Invalid value: '{role}'.", "invalid_value"
                )
                if role == "user" and not self.keeps_reasoning:
                    self.prompt.discard_earlier_reasoning()
                self.add_content(role, item["content"], f"{path}.content")
                self.end_message(role)
            elif kind in CALLS:
                refuse_long(item["call_id"], 64, f"{path}.call_id")
                require_name(item["name"], path)
                arguments = item["arguments" if kind == "function_call" else "input"]
                require(isinstance(arguments, str), f"Invalid type for '{path}.arguments'.", "invalid_type")
                waiting.append(item["call_id"])
                self.prompt.add(
                    "messages", "assistant", "call", [item["call_id"], item["name"], arguments], True
                )
            elif kind in RESULTS:
                call = item["call_id"]
                require(call in waiting, f"No tool call found for function call output with call_id {call}.")
                waiting.remove(call)
                self.prompt.add("messages", "tool", "result", [call], True)
                self.add_content("tool", item["output"], f"{path}.output", opens=False)
                self.end_message("tool", continues_run=_kind(before) in RESULTS)
            elif kind == "reasoning":
                self._read_reasoning(item, after, path)
            else:
                require(
                    kind != "configuration_update" or _kind(before) != kind, f"{path}: two updates in a row."
                )
                self._check_late_change(item, path)
                section = "tools" if kind == "additional_tools" and self.in_opening else "messages"
                self.prompt.add(section, item.get("role", ""), kind, without(item, "id", "status"), True)
        require(not waiting, f"No tool output found for function call {', '.join(waiting)}.", param="input")

    def _check_late_change(self, item: Json, path: str) -> None:
        if _kind(item) == "additional_tools":
            require(item["role"] == "developer", f"Invalid value for '{path}.role'.", "invalid_value")
            for tool in item["tools"]:
                refuse_unknown(tool, without(tool, BREAKPOINT, "cache_control"), f"{path}.tools.")
        elif _kind(item) == "configuration_update":
            is_automatic = self.body.get("truncation") == "auto" or self.body.get("context_management")
            require(not is_automatic, f"{path} cannot be used with automatic truncation or compaction.")
            is_supported = self.model.late_effort or "reasoning" not in item
            require(is_supported, f"{path}.reasoning is not supported on this model", "invalid_parameter")

    @staticmethod
    def _check_id(item: Json, before: Json, path: str) -> None:
        item_id, kind = item.get("id"), _kind(item)
        if not item_id or kind not in ID_PREFIXES:
            return
        prefix = ID_PREFIXES[kind]
        require(
            item_id.startswith(prefix), f"Invalid '{path}.id': Expected an ID that begins with '{prefix}'."
        )
        if partner := item_id.partition(PARTNER)[2]:
            require(
                _kind(before) == "reasoning" and before.get("id") in (None, partner),
                f"Item '{item_id}' of type '{kind}' was provided without its required 'reasoning' item.",
                param="input",
            )

    def mark(self, index: int, part: Json, path: str) -> None:
        refuse_unknown(part, without(part, "cache_control"), f"{path}.")
        super().mark(index, part, path)

    def _read_reasoning(self, item: Json, after: Json, path: str) -> None:
        item_id, content = item.get("id"), item.get("encrypted_content")
        require(
            "summary" in item, f"Missing required parameter: '{path}.summary'.", "missing_required_parameter"
        )
        require(
            _kind(after) not in ("", *RESULTS) and after.get("role", "assistant") == "assistant",
            f"Item '{item_id}' of type 'reasoning' was provided without its required following item.",
            param="input",
        )
        require(
            content or self.body.get("store") is not False,
            f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to false.",
        )
        require(
            not content or _is_encrypted(content),
            f"The encrypted content for item {item_id} could not be verified.",
            "invalid_encrypted_content",
        )
        self.prompt.add("messages", "assistant", "reasoning", [content or item_id], True)
