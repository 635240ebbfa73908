"""Writes OpenAI Chat Completions responses and streams."""

from .billing import Usage
from .openai_common import error
from .prompt import Json, dumps, without
from .record import Event, Record, pieces
from .script import Reply, StreamError, ToolCall, overloaded

STOPS = {"end": "stop", "tool": "tool_calls", "refusal": "content_filter"}


def stream_error(fault: StreamError, completion: Json, sent: int) -> Json:
    return error(overloaded())[1]


def usage(used: Usage, cache_counts: bool) -> Json:
    counts: Json = {
        "prompt_tokens": used.prompt,
        "completion_tokens": used.output,
        "total_tokens": used.prompt + used.output,
        "completion_tokens_details": {"reasoning_tokens": used.reasoning},
    }
    if cache_counts:
        counts["prompt_tokens_details"] = {"cached_tokens": used.read, "cache_write_tokens": used.written}
    return counts


def body(record: Record, reply: Reply) -> Json:
    """Chat bills reasoning, but does not show it."""
    text = "".join(part for part in reply.parts if isinstance(part, str))
    calls = [
        {
            "id": part.id or f"call_sim{record.number}_{index}",
            "type": "function",
            "function": {"name": part.name, "arguments": dumps(part.arguments)},
        }
        for index, part in enumerate(reply.parts)
        if isinstance(part, ToolCall)
    ]
    message: Json = {"role": "assistant", "content": text or (None if calls else ""), "refusal": None}
    if calls:
        message["tool_calls"] = calls
    return {
        "id": f"chatcmpl-sim{record.number}",
        "object": "chat.completion",
        "created": int(record.time),
        "model": record.model,
        "choices": [{"index": 0, "message": message, "finish_reason": STOPS.get(reply.stop, reply.stop)}],
    }


def events(record: Record, completion: Json) -> list[Event]:
    wants_usage = (record.body.get("stream_options") or {}).get("include_usage")
    head = without(completion, "choices", "usage") | {"object": "chat.completion.chunk"}
    if wants_usage:
        head["usage"] = None

    def chunk(delta: Json, is_content: bool = True, finish: str | None = None) -> Event:
        return Event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}, is_content)

    choice = completion["choices"][0]
    stream = [chunk({"role": "assistant", "content": ""}, False)]
    stream += [chunk({"content": piece}) for piece in pieces(choice["message"]["content"] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        function = call["function"]
        stream.append(
            chunk({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]})
        )
        for piece in pieces(function["arguments"]):
            stream.append(chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
    stream.append(chunk({}, False, choice["finish_reason"]))
    if wants_usage and "usage" in completion:
        stream.append(Event(head | {"choices": [], "usage": completion["usage"]}))
    return [*stream, Event("[DONE]")]
