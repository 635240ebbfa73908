"""Bytecode for the methods that attrs generates, kept from one start to the next.

Python keeps none for generated code. Compiling it, mostly for lsprotocol's classes, is a fifth of a start.
"""

import marshal
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType

import attr._make

from promptfreeze_protocol.small_files import write_whole

_Compiled = dict[tuple[str, str, str], CodeType]
"""By the source itself, so that no entry can be out of date."""


@contextmanager
def cached_classes(path: Path) -> Iterator[None]:
    """For the imports inside. If attrs comes to compile elsewhere, this only stops saving time."""
    known = _read(path)
    used: _Compiled = {}

    def compile_once(source: str, filename: str, mode: str) -> CodeType:
        if "__hash__" in source:  # It holds a number that differs in each process.
            return compile(source, filename, mode)
        key = (source, filename, mode)
        used[key] = known.get(key) or compile(source, filename, mode)
        return used[key]

    vars(attr._make)["compile"] = compile_once
    try:
        yield
    finally:
        del vars(attr._make)["compile"]
    if used.keys() != known.keys():
        content = marshal.dumps(used)
        with suppress(OSError):
            write_whole(str(path), _seal(content) + content)


def _read(path: Path) -> _Compiled:
    with suppress(OSError):
        seal, newline, content = path.read_bytes().partition(b"\n")
        if seal + newline == _seal(content):
            known: _Compiled = marshal.loads(content)
            return known
    return {}


def _seal(content: bytes) -> bytes:
    """Damaged bytecode, or another Python's, could crash the interpreter."""
    return f"{sys.version!r} {zlib.crc32(content)}\n".encode()
