"""Reads the anonymised Claude Code sessions of github.com/callanjfox/kv-cache-tester (Apache-2.0)."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import orjson


class Request(NamedTuple):
    at: float
    """Seconds from the session's start."""
    tokens: int
    shared: list[tuple[int, int]]
    """For each earlier request that was the last to send a part of this prompt: its index, and the size."""


class Session(NamedTuple):
    number: int
    main: list[Request]
    subagents: list[list[Request]]


def read_session(path: Path) -> Session:
    trace = orjson.loads(path.read_bytes())
    entries, block = trace["requests"], trace["block_size"]
    main = _conversation([each for each in entries if each["type"] != "subagent"], 0, block)
    subagents = [_conversation(each["requests"], each["t"], block) for each in entries if "requests" in each]
    return Session(int(path.stem.rpartition("_")[2]), main, [each for each in subagents if each])


def _conversation(entries: list[dict[str, Any]], start: float, block: int) -> list[Request]:
    last_sent_by: dict[int, int] = {}
    requests = []
    for index, entry in enumerate(sorted(entries, key=lambda each: each["t"])):
        blocks = entry["hash_ids"]
        senders = Counter(map(last_sent_by.get, blocks))
        shared = [(sender, count * block) for sender, count in senders.items() if sender is not None]
        requests.append(Request(start + entry["t"], len(blocks) * block, shared))
        last_sent_by.update(dict.fromkeys(blocks, index))
    return requests
