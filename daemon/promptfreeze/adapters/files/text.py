"""A file's bytes as text."""

import io

import webencodings


def decode(data: bytes) -> tuple[str, str]:
    """The text, with plain line ends, and its encoding: UTF-8, or the UTF-16 that a byte order mark names."""
    text, encoding = webencodings.decode(data, webencodings.UTF8, "strict")
    return io.StringIO(text, newline=None).read(), encoding.name
