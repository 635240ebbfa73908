"""Whatever two requests hold, comparing them fails on nothing and gives away none of their text."""

from random import Random
from typing import Any

from tests.simulator import ANTHROPIC, CHAT, RESPONSES

from .conftest import Bench

NAMES = [
    "role",
    "type",
    "content",
    "text",
    "tools",
    "cache_control",
    "output",
    "tool_calls",
    "arguments",
    "input",
]
WORDS = [
    "user",
    "assistant",
    "tool",
    "system",
    "text",
    "image",
    "tool_use",
    "tool_result",
    "a zebra 42",
    "",
    None,
    1,
]
USAGES = {
    ANTHROPIC: lambda read: {
        "input_tokens": 1,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": 9_000 - read,
    },
    CHAT: lambda read: {"prompt_tokens": 9_000, "prompt_tokens_details": {"cached_tokens": read}},
    RESPONSES: lambda read: {"input_tokens": 9_000, "input_tokens_details": {"cached_tokens": read}},
}


def value(random: Random, depth: int = 3) -> Any:
    choice = random.randrange(3) if depth else 0
    if choice == 1:
        return [value(random, depth - 1) for _ in range(random.randrange(3))]
    return (
        {name: value(random, depth - 1) for name in random.sample(NAMES, 4)}
        if choice
        else random.choice(WORDS)
    )


async def test_odd_requests_are_explained_without_their_text(bench: Bench, home: Any) -> None:
    random = Random(1)
    for api, usage in USAGES.items():
        messages: list[Any] = []
        body: dict[str, Any] = {"model": "claude-sonnet-4-6" if api == ANTHROPIC else "gpt-5.6-sol"}
        for _ in range(60):
            said = {"role": random.choice(WORDS[:4]), "content": value(random)}
            at = random.randint(0, len(messages))
            messages[at : at + random.randrange(3)] = [random.choice([said, said, value(random)])]
            body[random.choice(["system", "instructions", "tools", "thinking", "text", *"abcde"])] = value(
                random
            )
            body["input" if api == RESPONSES else "messages"] = messages
            headers = {"x-session-id": random.choice("aaab")} if random.random() < 0.7 else {}
            response = {"content": [], "choices": [], "output": [], "usage": usage(random.choice([0, 4_000]))}
            why = (await bench.observe(bench.report(api, body, headers, response))).explanation
            assert 0 <= (why.lost_tokens or 0) <= 9_001 and (why.lost_cost or 0) >= 0
    assert len((await bench.client.get_report()).fixes) > 5
    stored = b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())
    assert b"outline" in stored and b"zebra" not in stored
