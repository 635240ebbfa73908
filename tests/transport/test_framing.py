"""Frames and their JSON, with no daemon."""

import contextlib
import json
import random
from typing import Any

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.server.rpc.json_frames import MAX_DEPTH, decode, find_id
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.framing import MAX_FRAME_BYTES, FrameReader, encode_frame

STREAM = (
    b'Content-Length: 10\r\n\r\n{"a":"\xc3\xa9"}'
    b"content-length:2\r\nContent-Type: application/vscode-jsonrpc; charset=utf-8\r\n\r\n[]\r\n"
    b"Content-Length: 0\r\n\r\n"
    b"Content-Type: x\nContent-Length: 021\n\nContent-Length: 1\r\n\r\n"
)
BODIES = ['{"a":"é"}'.encode(), b"[]", b"", b"Content-Length: 1\r\n\r\n"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("id"), inner),
    max_leaves=15,
)


def read(*chunks: bytes) -> list[bytes | str]:
    """The bodies, then the reason if there was a refusal."""
    reader = FrameReader()
    found: list[bytes | str] = []
    try:
        for chunk in chunks:
            found.extend(bytes(body) for body in reader.feed(chunk))
    except Refusal as refusal:
        found.append(refusal.reason)
    return found


def test_a_stream_reads_the_same_wherever_it_is_split() -> None:
    for offset in range(len(STREAM) + 1):
        assert read(STREAM[:offset], STREAM[offset:]) == BODIES
    assert read(*(bytes([byte]) for byte in STREAM)) == BODIES


@pytest.mark.parametrize(
    "header",
    [
        b"Content-Length: -1\r\n\r\n",
        b"Content-Length: 1_0\r\n\r\n",
        b"Content-Length:\r\n\r\n",
        b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n",
        b"Content-Type: x\r\n\r\n",
        b"GET / HTTP/1.1\r\n",
        b'{"jsonrpc":"2.0"}',
        b"X" * 9000,
        b"X: y\r\n" * 2000,
    ],
    ids=lambda header: repr(header[:24]),
)
def test_a_broken_header_is_refused_after_the_frames_before_it(header: bytes) -> None:
    assert read(b"Content-Length: 2\r\n\r\n{}" + header) == [b"{}", "parse_error"]


def test_an_oversized_frame_is_refused_before_its_body_arrives() -> None:
    assert read(b"Content-Length: %d\r\n\r\n" % MAX_FRAME_BYTES) == []
    assert read(b"Content-Length: %d\r\n" % (MAX_FRAME_BYTES + 1)) == ["frame_too_large"]
    assert read(b"Content-Length: " + b"9" * 5000 + b"\r\n") == ["frame_too_large"]


def test_damaged_streams_give_frames_or_a_refusal_however_they_are_split() -> None:
    dice = random.Random(1)
    nested = {"id": 7, "params": {"a": [1e30, 2**63, '\\"😀', {"id": "x"}]}}
    original = STREAM + encode_frame(nested) * 2
    outcomes = set()
    for _ in range(3000):
        data = bytearray(original)
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(data))
            data[at : at + dice.randint(0, 3)] = dice.choices(b'\r\n:09 {["\\\xff\0-e', k=dice.randint(0, 3))
        cuts = [0, *sorted(dice.sample(range(len(data)), 5)), len(data)]
        whole = read(bytes(data))
        assert read(*(bytes(data[cuts[i] : cuts[i + 1]]) for i in range(6))) == whole
        outcomes.add(len(whole))
        for body in (bytearray(found) for found in whole if isinstance(found, bytes)):
            find_id(body)
            with contextlib.suppress(Refusal):
                assert decode(body) == json.loads(body)
    assert len(outcomes) > 4


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(JSON, st.integers(-(10**17), 10**17) | st.text())
def test_what_is_accepted_round_trips_and_its_id_is_found(params: Any, request_id: int | str) -> None:
    message = {"jsonrpc": "2.0", "params": params, "id": request_id}
    (body,) = FrameReader().feed(encode_frame(message))
    assert decode(body) == message
    assert find_id(body) == request_id


def test_the_limits_on_depth_and_integers_are_exact() -> None:
    deepest = bytearray(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH)
    assert orjson.dumps(decode(deepest)) == deepest
    fitting = (
        b'[18446744073709551615,-9223372036854775808,1e30,100000000000000000000.5,"99999999999999999999"]'
    )
    assert decode(bytearray(fitting)) == json.loads(fitting)
    for refused in (b"[" + deepest + b"]", b"18446744073709551616", b"[-9223372036854775809]"):
        with pytest.raises(Refusal):
            decode(bytearray(refused))
