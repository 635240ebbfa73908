"""Reads the copy of a request's or an answer's body."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate

import brotli  # type: ignore[import-untyped]

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.gateway.proxy.pipe import LONGEST_BODY, AnswerHead
from promptfreeze.observe.blocks import outline_of_calls
from promptfreeze.providers.compile.content import json_object
from promptfreeze.providers.decode.decoder import Decoder, read_response
from promptfreeze.providers.decode.errors import is_rejection
from promptfreeze_protocol.models.inputs import ApiFormat
from promptfreeze_protocol.models.observed import ObservedAnswer

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


class Unreadable(ValueError):
    """The message says why, and quotes nothing."""


def decompressed(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """One piece for each chunk."""
    room = LONGEST_BODY + 1
    decompress = _decompressor(encoding.strip().lower())
    for chunk in chunks:
        try:
            plain = decompress(chunk, room)
        except (zlib.error, zstd.ZstdError, brotli.error, EOFError):
            raise Unreadable("a body could not be decompressed") from None
        room -= len(plain)
        if room <= 0:
            raise Unreadable(f"a body was over {LONGEST_BODY >> 20} MB")
        yield plain


def _decompressor(encoding: str) -> Callable[[bytes, int], bytes]:
    if encoding in ("", "identity"):
        return lambda chunk, _: chunk
    if encoding in ("gzip", "x-gzip", "deflate"):
        return zlib.decompressobj(_ZLIB_OR_GZIP).decompress
    if encoding == "br":
        state = brotli.Decompressor()
        return lambda chunk, room: state.process(chunk, output_buffer_limit=room)
    if encoding != "zstd":
        raise Unreadable("a body had an unknown content encoding")
    frame = zstd.ZstdDecompressor()

    def across_frames(chunk: bytes, room: int) -> bytes:
        nonlocal frame
        plain = bytearray()
        while chunk and len(plain) < room:
            frame = zstd.ZstdDecompressor() if frame.eof else frame
            plain += frame.decompress(chunk, room - len(plain))
            chunk = frame.unused_data
        return bytes(plain)

    return across_frames


def read_answer(api: ApiFormat, head: AnswerHead, body: bytes, started_at: float) -> ObservedAnswer:
    sizes = [size for size, _ in head["chunks"]]
    chunks = (body[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True))
    pieces: list[bytes] = []
    with suppress(Unreadable):  # what came before the damage may hold the input's usage
        pieces.extend(decompressed(chunks, head["encoding"]))
    first_token_ms = None
    if whole := json_object(b"".join(pieces)):
        reply = read_response(api, whole)
    else:
        decoder = Decoder(api)
        for piece, (_, elapsed) in zip(pieces, head["chunks"], strict=False):
            decoder.feed(piece)
            if first_token_ms is None and decoder.has_content:
                first_token_ms = elapsed
        reply = decoder.reply()
    was_left = reply.failure and reply.failure.reason == "connection_failed" and not head["broke"]
    return ObservedAnswer(
        started_at=started_at,
        outcome="stopped" if was_left else "failed" if reply.failure else "completed",
        usage=reply.usage,
        raw_usage=reply.raw_usage,
        diagnosis=reply.diagnosis,
        first_token_ms=first_token_ms,
        calls_tools=reply.stop_reason == "tool_use",
        calls=outline_of_calls(reply.parts),
        response=short_hash(reply.response_id) if reply.response_id else None,
        rejected=is_rejection(head["status"]),
    )
