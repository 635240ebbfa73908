"""Hashes and token estimates."""

from hashlib import sha256

import orjson

# Between prose (over 4) and code or CJK text (about 3).
_BYTES_PER_TOKEN = 4


def digest(data: str | bytes) -> str:
    return sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def digest_json(value: object) -> str:
    return digest(orjson.dumps(value))


def estimate_tokens(text: str | bytes) -> int:
    size = len(text.encode() if isinstance(text, str) else text)
    return -(-size // _BYTES_PER_TOKEN)
