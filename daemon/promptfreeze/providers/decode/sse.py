"""Splits a stream of server-sent events, however its chunks fall."""

# An event can hold a whole response, with its generated images.
LONGEST_EVENT = 64 * 2**20
# Several times the stream of the longest answer that any model gives.
LONGEST_STREAM = 512 * 2**20
_BOM = b"\xef\xbb\xbf"


class TooLong(ValueError):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"The provider sent {what} of more than {limit >> 20} MB.")


class EventSplitter:
    """Gives each event's data. Names are not needed: every API repeats them in the data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._after_return = False
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        self._size += len(chunk)
        if self._size > LONGEST_STREAM:
            raise TooLong("a stream", LONGEST_STREAM)
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            if len(self._line) + len(self._data) > LONGEST_EVENT:
                raise TooLong("an event", LONGEST_EVENT)
            if not piece.endswith((b"\n", b"\r")):
                continue
            line = self._line.rstrip(b"\r\n")
            self._line.clear()
            self._data += _data_of(line)
            if not line:
                events += [bytes(data)] if (data := self._data.strip()) else []
                self._data.clear()
        return events

    def unfinished(self) -> bytes:
        """The data of an event that no blank line has ended yet."""
        return bytes((self._data + _data_of(self._line)).strip())

    def discard_unfinished(self) -> None:
        self._data.clear()
        self._line[:] = b":" if self._line else b""  # the rest of the line becomes a comment


def _data_of(line: bytearray) -> bytes | bytearray:
    name, _, value = line.removeprefix(_BOM).partition(b":")
    return value.removeprefix(b" ") + b"\n" if name == b"data" else b""
