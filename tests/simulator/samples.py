"""Small valid request bodies, for testing the simulator itself."""

from .prompt import ANTHROPIC, CHAT, Json, text_of

CLAUDE, GPT = "claude-sonnet-5-5", "gpt-6.1-sol"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def text(tokens: int, letter: str = "x", ttl: str | None = None) -> Json:
    """A Claude text block, marked when it has a TTL."""
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": text_of(tokens, letter), **marker}


def part(tokens: int, letter: str = "x", ttl: str | None = None) -> Json:
    """The same for Responses."""
    marker = {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": ttl}} if ttl else {}
    return {"type": "input_text", "text": text_of(tokens, letter), **marker}


def say(role: str, *content: Json) -> Json:
    return {"role": role, "content": list(content)}


def user(*content: Json) -> Json:
    return say("user", *content)


def claude(*messages: Json, **fields: object) -> Json:
    return {"model": CLAUDE, "max_tokens": 100, "messages": list(messages), **fields}


def chat(*messages: Json, **fields: object) -> Json:
    return {"model": GPT, "messages": list(messages), **fields}


def responses(*items: Json, **fields: object) -> Json:
    return {"model": GPT, "input": list(items), **fields}


def request(api: str, **fields: object) -> Json:
    """A cacheable request of 2,000 tokens."""
    if api == ANTHROPIC:
        return claude(user(text(2000, ttl="5m")), **fields)
    return chat(user(text(2000)), **fields) if api == CHAT else responses(user(part(2000)), **fields)
