"""Writes Anthropic Messages responses, streams and errors."""

from .billing import Usage
from .prompt import Json, dumps, without
from .record import Event, Record, pieces
from .script import SPEND_CAP, HttpError, Reasoning, Reply, StreamError, ToolCall
from .thinking import seal_after, sign

STOPS = {"end": "end_turn", "tool": "tool_use", "length": "max_tokens"}
ERROR_TYPES = {
    400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
    404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
}  # fmt: skip


def error(failure: HttpError) -> tuple[int, Json]:
    detail: Json = {"type": ERROR_TYPES.get(failure.status, "api_error"), "message": failure.message}
    if failure.code == SPEND_CAP:
        detail["details"] = {"error_code": "enforced_spend_limit_reached"}
    return failure.status, {"type": "error", "error": detail, "request_id": "req_sim"}


def stream_error(fault: StreamError, message: Json, sent: int) -> Json:
    return error(HttpError(529, "Overloaded"))[1]


def usage(used: Usage, cache_counts: bool) -> Json:
    if not cache_counts:
        return {"input_tokens": used.prompt, "output_tokens": used.output}
    return {
        "input_tokens": used.uncached,
        "cache_read_input_tokens": used.read,
        "cache_creation_input_tokens": used.written,
        "cache_creation": {
            f"ephemeral_{t}_input_tokens": used.written_by_ttl.get(t, 0) for t in ("5m", "1h")
        },
        "output_tokens": used.output,
        "output_tokens_details": {"thinking_tokens": used.reasoning},
        "service_tier": "standard",
    }


def body(record: Record, reply: Reply) -> Json:
    assert record.prompt
    content: list[Json] = []
    seal = record.prompt.seal
    for index, part in enumerate(reply.parts):
        match part:
            case str():
                content.append({"type": "text", "text": part})
            case Reasoning(text, redacted):
                signature = sign(seal, "" if redacted else text)
                seal = seal_after(seal, signature)
                content.append(
                    {"type": "redacted_thinking", "data": signature}
                    if redacted
                    else {"type": "thinking", "thinking": text, "signature": signature}
                )
            case ToolCall(name, arguments, given_id):
                call_id = given_id or f"toolu_sim{record.number}_{index}"
                content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
            case _:
                content.append(part.block)
    message = {
        "id": f"msg_sim{record.number}",
        "type": "message",
        "role": "assistant",
        "model": record.model,
        "content": content,
        "stop_reason": "max_tokens" if record.prompt.prewarm else STOPS.get(reply.stop, reply.stop),
        "stop_sequence": None,
    }
    if "thinking-binding-controls" in record.headers.get("anthropic-beta", ""):
        message["input_transformations"] = record.prompt.transformations
    return message


def _opening_and_deltas(block: Json) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "text":
            return block | {"text": ""}, [{"type": "text_delta", "text": p} for p in pieces(block["text"])]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return block | {"thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use":
            chunks = ["", *pieces(dumps(block["input"]) if block["input"] else "")]
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in chunks]
    return block, []


def events(record: Record, message: Json) -> list[Event]:
    start: Json = message | {"content": [], "stop_reason": None}
    end: Json = {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
    }
    if counts := message.get("usage"):
        start["usage"] = without(counts, "output_tokens_details", "cost") | {"output_tokens": 0}
        end["usage"] = without(counts, "cache_creation", "service_tier")
    stream = [Event({"type": "message_start", "message": start}), Event({"type": "ping"})]
    for index, block in enumerate(message["content"]):
        opening, deltas = _opening_and_deltas(block)
        stream.append(Event({"type": "content_block_start", "index": index, "content_block": opening}))
        stream += [Event({"type": "content_block_delta", "index": index, "delta": d}, True) for d in deltas]
        stream.append(Event({"type": "content_block_stop", "index": index}))
    return [*stream, Event(end), Event({"type": "message_stop"})]
