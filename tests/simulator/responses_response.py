"""Writes OpenAI Responses responses and streams."""

from collections.abc import Iterator

from .billing import Usage
from .openai_common import error
from .prompt import Json, dumps
from .record import Event, Record, pieces
from .responses_request import PARTNER, encrypt
from .script import Reasoning, Reply, StreamError, ToolCall, overloaded

INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}


def stream_error(fault: StreamError, response: Json, sent: int) -> Json:
    detail: Json = error(overloaded())[1]["error"]
    if fault.form == "nested":
        return {"type": "error", "sequence_number": sent, "error": detail}
    if fault.form == "flat":
        return detail | {"type": "error", "sequence_number": sent}
    failure = {"code": "server_error", "message": detail["message"]}
    failed: Json = response | {"status": "failed", "error": failure, "output": [], "usage": None}
    return {"type": "response.failed", "sequence_number": sent, "response": failed}


def usage(used: Usage, cache_counts: bool) -> Json:
    counts: Json = {
        "input_tokens": used.prompt,
        "output_tokens": used.output,
        "output_tokens_details": {"reasoning_tokens": used.reasoning},
        "total_tokens": used.prompt + used.output,
    }
    if cache_counts:
        split = {f"ttl_{ttl}_tokens": used.written_by_ttl.get(ttl, 0) for ttl in ("30m", "12h")}
        counts["input_tokens_details"] = {
            "cached_tokens": used.read,
            "cache_write_tokens": used.written,
            "cache_write_tokens_details": split,
        }
    return counts


def _output(record: Record, reply: Reply) -> list[Json]:
    items: list[Json] = []
    for index, part in enumerate(reply.parts):
        serial = suffix = f"sim{record.number}_{index}"
        if items and items[-1]["type"] == "reasoning":
            suffix += PARTNER + items[-1]["id"]
        match part:
            case str():
                item: Json = {
                    "type": "message",
                    "id": f"msg_{suffix}",
                    "role": "assistant",
                    "status": "completed",
                }
                item["phase"] = "commentary" if reply.stop == "tool" else "final_answer"
                item["content"] = [{"type": "output_text", "text": part, "annotations": []}]
            case Reasoning(text, redacted):
                item = {
                    "type": "reasoning",
                    "id": f"rs_{serial}",
                    "encrypted_content": encrypt(serial + text),
                }
                item["summary"] = [] if redacted else [{"type": "summary_text", "text": text}]
            case ToolCall(name, arguments, given_id):
                item = {"type": "function_call", "id": f"fc_{suffix}", "status": "completed", "name": name}
                item |= {"call_id": given_id or f"call_{serial}", "arguments": dumps(arguments)}
            case _:
                item = part.block | (
                    {"id": f"ws_{suffix}"} if part.block["type"] == "web_search_call" else {}
                )
        items.append(item)
    return items


def body(record: Record, reply: Reply) -> Json:
    complete = reply.stop in ("end", "tool")
    return {
        "id": f"resp_sim{record.number}",
        "object": "response",
        "created_at": int(record.time),
        "model": record.model,
        "status": "completed" if complete else "incomplete",
        "error": None,
        "incomplete_details": None if complete else {"reason": INCOMPLETE.get(reply.stop, reply.stop)},
        "output": _output(record, reply),
        "parallel_tool_calls": record.body.get("parallel_tool_calls") is not False,
        "tool_choice": record.body.get("tool_choice") or "auto",
        "tools": record.body.get("tools") or [],
        "usage": None,
    }


def _opening(item: Json) -> Json:
    match item["type"]:
        case "message":
            return item | {"status": "in_progress", "content": []}
        case "function_call":
            return item | {"status": "in_progress", "arguments": ""}
        case "reasoning":  # only the closing copy is whole
            return item | {"summary": [], "encrypted_content": item["encrypted_content"][:8]}
    return item


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    if item["type"] == "function_call":
        yield from (
            ("function_call_arguments.delta", {"delta": piece}) for piece in pieces(item["arguments"])
        )
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
        return
    if item["type"] == "message":
        parts, part_name, text_name = item["content"], "content_part", "output_text"
        where, extra = {"content_index": 0}, dict[str, list[Json]](logprobs=[])
    elif item["type"] == "reasoning":
        parts, part_name, text_name = item["summary"], "reasoning_summary_part", "reasoning_summary_text"
        where, extra = {"summary_index": 0}, {}
    else:
        return
    for part in parts:
        yield f"{part_name}.added", {**where, "part": part | {"text": ""}}
        yield from ((f"{text_name}.delta", {**where, **extra, "delta": p}) for p in pieces(part["text"]))
        yield f"{text_name}.done", {**where, **extra, "text": part["text"]}
        yield f"{part_name}.done", {**where, "part": part}


def events(record: Record, response: Json) -> list[Event]:
    start: Json = {
        "response": response
        | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    }
    steps: list[tuple[str, Json]] = [("created", start), ("in_progress", start)]
    for index, item in enumerate(response["output"]):
        where = {"output_index": index, "item_id": item.get("id")}
        steps.append(("output_item.added", {"output_index": index, "item": _opening(item)}))
        steps += [(name, where | data) for name, data in _item_events(item)]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    steps.append((response["status"], {"response": response}))
    return [
        Event({"type": f"response.{name}", "sequence_number": number, **data}, name.endswith(".delta"))
        for number, (name, data) in enumerate(steps)
    ]
