"""What is kept in memory about each task."""

from collections import OrderedDict
from collections.abc import Sized
from typing import Generic, TypeVar

T = TypeVar("T")
_SPARE_ROOM = 1024


class TaskCache(Generic[T]):
    """Keeps the latest values by task id, with room for every watched task.

    A save visits those in turn, so a cache that held one fewer would miss every time.
    """

    def __init__(self, watched: Sized) -> None:
        self._watched = watched
        self._values: OrderedDict[str, T] = OrderedDict()

    def get(self, task_id: str) -> T | None:
        if (value := self._values.get(task_id)) is not None:
            self._values.move_to_end(task_id)
        return value

    def put(self, task_id: str, value: T) -> T:
        self._values[task_id] = value
        self._values.move_to_end(task_id)
        while len(self._values) > len(self._watched) + _SPARE_ROOM:
            self._values.popitem(last=False)
        return value

    def forget(self, task_id: str) -> None:
        self._values.pop(task_id, None)

    def clear(self) -> None:
        self._values.clear()
