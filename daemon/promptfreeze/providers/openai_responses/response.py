"""Reads responses of OpenAI Responses."""

from collections import defaultdict

from promptfreeze.providers.answers import Answer, AnswerStream, ended_by, other_fields, string, tool_call
from promptfreeze.providers.compile.content import HOSTED_CALLS
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.parts import OpaquePart, Part, TextPart
from promptfreeze_protocol.models.usage import Diagnosis

_ENDS = {f"response.{status}": status for status in ("completed", "incomplete", "failed")}
# Fields that the API, or its SDK, adds to an item, and that a request must not hold.
_OUTPUT_ONLY = ("created_by", "parsed_arguments")
# Other nulls are left out, since an SDK fills in some that the API refuses.
_REQUIRED_NULLS = {"code_interpreter_call": ("code", "outputs"), "image_generation_call": ("result",)}


def read(response: JsonObject) -> Answer:
    if response.get("object") == "response.compaction":
        return Answer([], "end_turn", None, None)  # its output is the new history, not an answer
    parts: list[Part] = []
    reasoned = False
    for item in response["output"]:
        reasoned |= item["type"] == "reasoning"
        parts += _parts(item, reasoned)
    diagnosis = None
    if found := response.get("prompt_cache_diagnostics"):
        diagnosis = Diagnosis(
            code=found.get("reason") or found["type"], missed_tokens=found.get("cache_missed_tokens")
        )
    status = string(response.get("status"))
    if status == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return ended_by(reason or "max_output_tokens", parts, diagnosis)
    if status == "completed":
        refused = any(part.type == "text" and (part.native or {}).get("refusal") for part in parts)
        return Answer(parts, "refusal" if refused else "end_turn", diagnosis)
    error = {"type": "server_error", "message": f"The response is {status}."} if status else None
    return Answer(parts, None, diagnosis, error)


def _parts(item: JsonObject, reasoned: bool) -> list[Part]:
    kind = item["type"]
    if kind == "function_call":
        native = other_fields(item, "type", "call_id", "name", "arguments", *_OUTPUT_ONLY)
        return [tool_call(item.get("call_id"), item["name"], item.get("arguments"), native)]
    if kind == "custom_tool_call":
        native = other_fields(item, "call_id", "name", "input", *_OUTPUT_ONLY)
        return [tool_call(item.get("call_id"), item["name"], {"input": string(item["input"])}, native)]
    if kind != "message":
        block = other_fields(item, *_OUTPUT_ONLY) or {}
        block |= {name: item.get(name) for name in _REQUIRED_NULLS.get(kind, ())}
        # A hosted call is refused without the reasoning that led to it, so it goes wherever that goes.
        return [OpaquePart(block=block, reasoning=kind == "reasoning" or (reasoned and kind in HOSTED_CALLS))]
    native = other_fields(item, "type", "role", "content", *_OUTPUT_ONLY) or {}
    return [
        TextPart(text=content["refusal"], native=native | {"refusal": True})
        if content["type"] == "refusal"
        else TextPart(text=content["text"], native=native | {"annotations": content.get("annotations") or []})
        for content in item["content"]
    ]


class ResponsesStream(AnswerStream):
    def __init__(self) -> None:
        super().__init__()
        self._response: JsonObject = {}
        self._done: list[JsonObject] = []
        self._texts: dict[object, list[str]] = defaultdict(list)
        """Of the messages that are not done yet."""
        self._calls: dict[object, JsonObject] = {}

    def take(self, event: JsonObject) -> None:
        kind = event.get("type")
        match kind:
            case "response.output_text.delta" | "response.refusal.delta":
                self._show("text", text := string(event["delta"]))
                self._texts[event.get("item_id")].append(text)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._show("reasoning", string(event["delta"]))
            case "response.output_item.added":
                self.has_content |= event["item"]["type"] not in ("message", "reasoning")
                if event["item"]["type"] in ("function_call", "custom_tool_call"):
                    self._calls[event.get("output_index")] = event["item"]
                    self._show_arguments(event.get("output_index"), "")
            case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
                self._show_arguments(event.get("output_index"), string(event.get("delta")))
            case "response.output_item.done":
                self._done.append(item := dict(event["item"]))
                if item["type"] == "message":
                    self._texts.pop(item.get("id"), None)
                    self._texts.pop(None, None)
                self.has_content = True
            case "response.created" | "response.in_progress":
                self._response = event["response"] | {"status": None}
            case _ if kind in _ENDS:
                self._response = event["response"] | {
                    "status": event["response"].get("status") or _ENDS[kind]
                }
                self.stopped = self.finished = True

    def _show_arguments(self, index: object, piece: str) -> None:
        if call := self._calls.get(index):
            self._show_call((index, call.get("call_id")), call.get("call_id"), call.get("name"), piece)

    def response(self) -> JsonObject:
        """Some backends leave the last event's `output` empty."""
        unfinished = [
            {"type": "message", "content": [{"type": "output_text", "text": "".join(pieces)}]}
            for pieces in self._texts.values()
        ]
        listed = self._response.get("output") or []
        output = listed if len(listed) > len(self._done) else [*self._done, *unfinished]
        return self._response | {"output": output}
