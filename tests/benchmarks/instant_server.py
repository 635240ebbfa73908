"""Answers every POST at once with a streamed tool call in Anthropic's format. It parses no body."""

import asyncio
import itertools
import json
import re

_NUMBERS = itertools.count()


def _events() -> bytes:
    usage = {"input_tokens": 3, "cache_read_input_tokens": 200_000, "cache_creation_input_tokens": 50}
    message = {"id": "msg_#", "type": "message", "role": "assistant", "model": "m", "content": []}
    call = {"type": "tool_use", "id": "toolu_#", "name": "tool_0", "input": {}}
    events = [
        {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": "Let me **look**."},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": call},
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "input_json_delta", "partial_json": "{}"},
        },
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


_EVENTS = _events()


def stream() -> bytes:
    return _EVENTS.replace(b"#", b"%d" % next(_NUMBERS))


class _Connection(asyncio.BufferedProtocol):
    def connection_made(self, transport) -> None:
        self._transport, self._buffer, self._awaited = transport, bytearray(2**20), None

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._awaited is None:
            head = self._buffer[: self._buffer.index(b"\r\n\r\n") + 4]
            self._awaited = len(head) + int(re.search(rb"content-length: (\d+)", head, re.I)[1])
        self._awaited -= nbytes
        if not self._awaited:
            self._awaited, body = None, stream()
            head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n" % len(
                body
            )
            self._transport.write(head + body)


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
