"""Reads an OpenAI Chat Completions request, and enforces that API's rules."""

from .openai_common import (
    COMMON_FIELDS,
    INSTRUCTING,
    OpenAIRequest,
    refuse_long,
    refuse_unknown,
    require_name,
)
from .prompt import Json, Prompt, require

FIELDS = COMMON_FIELDS | {
    "audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs",
    "max_completion_tokens", "max_tokens", "messages", "modalities", "n", "prediction", "presence_penalty",
    "reasoning_effort", "response_format", "seed", "stop", "verbosity", "web_search_options",
}  # fmt: skip


class ChatRequest(OpenAIRequest):
    ttls = ("30m",)
    option_names = ("mode", "ttl")
    part_types = {  # noqa: RUF012
        "user": ("text", "image_url", "input_audio", "file"),
        "assistant": ("text", "refusal"),
        "": ("text",),
    }

    def read(self) -> Prompt:
        body = self.body
        refuse_unknown(body, FIELDS)
        effort = body.get("reasoning_effort")
        self.read_options(effort=effort, format=body.get("response_format"), verbosity=body.get("verbosity"))
        require(
            body.get("stream") or not body.get("stream_options"),
            "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
            param="stream_options",
        )
        require(
            not body.get("tools") or effort in (None, "none") or self.model.caching != "breakpoints",
            f"Function tools with reasoning_effort are not supported for {body['model']}.",
            param="reasoning_effort",
        )
        for number, tool in enumerate(body.get("tools") or []):
            self.add_tool(tool, tool[tool["type"]], f"tools[{number}]")
        require(body["messages"], "Invalid 'messages': empty array.", "empty_array", "messages")
        waiting: list[str] = []
        previous = ""
        for number, message in enumerate(body["messages"]):
            role = message["role"]
            require(
                role in (*INSTRUCTING, "user", "assistant", "tool"),
                f"Invalid value: '{role}'.",
                "invalid_value",
            )
            if role == "tool":
                self._read_result(message, number, waiting)
            else:
                self._require_answered(waiting)
                waiting = self._read_message(message, f"messages[{number}]")
            self.end_message(role, continues_run=previous == "tool")
            previous = role
        self._require_answered(waiting)
        return self.prompt

    def _read_message(self, message: Json, path: str) -> list[str]:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        require(calls != [], f"Invalid '{path}.tool_calls': empty array.", "empty_array")
        require(
            calls or content is not None, f"Invalid value for '{path}.content': expected a string, got null."
        )
        if content or not calls:
            self.add_content(role, message["content"], f"{path}.content")
        for number, call in enumerate(calls or []):
            refuse_long(call["id"], 40, f"{path}.tool_calls[{number}].id")
            function = call["function"]
            require_name(function["name"], f"{path}.tool_calls[{number}].function")
            require(
                isinstance(function["arguments"], str), f"Invalid type for '{path}.tool_calls': arguments"
            )
            self.in_opening = False
            value = [call["id"], function["name"], function["arguments"]]
            self.prompt.add("messages", role, "call", value, not content and not number)
        return [call["id"] for call in calls or []]

    def _read_result(self, message: Json, number: int, waiting: list[str]) -> None:
        require(
            message["tool_call_id"] in waiting,
            "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with "
            "'tool_calls'.",
            param=f"messages.[{number}].role",
        )
        waiting.remove(message["tool_call_id"])
        self.prompt.add("messages", "tool", "result", [message["tool_call_id"]], True)
        self.add_content("tool", message["content"], f"messages[{number}].content", opens=False)

    @staticmethod
    def _require_answered(waiting: list[str]) -> None:
        require(
            not waiting,
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. These did not have response messages: {', '.join(waiting)}",
            param="messages",
        )
