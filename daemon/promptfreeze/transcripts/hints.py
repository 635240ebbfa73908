"""Says which transcripts may have changed."""

import os
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from .reader import Reader

# A folder that cannot be watched, or does not exist yet, is searched this often.
_SEARCH_SECONDS = 0.6
# Events can be lost, and some file systems send none.
_SWEEP_SECONDS = 60
_KINDS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class Place(NamedTuple):
    """A folder of transcripts, or a single one."""

    reader: Reader
    path: str


class Hints:
    def __init__(self) -> None:
        self._observer = Observer()
        self._observer.start()
        self._events: SimpleQueue[tuple[Place, events.FileSystemEvent]] = SimpleQueue()
        self._watches: dict[Place, ObservedWatch | None] = {}
        self._unwatchable: set[Place] = set()
        self._searched_at = self._swept_at = time.monotonic()

    def follow(self, places: list[Place]) -> None:
        """They are watched from the next `take` on, which gives them to be searched once more."""
        self._watches = dict.fromkeys(places) | self._watches
        self._searched_at = 0

    def take(self) -> tuple[dict[str, Reader], list[Place]]:
        """The transcripts to look at, and the folders to search."""
        paths, places = {}, []
        with suppress(Empty):
            while True:
                place, event = self._events.get_nowait()
                path = os.fsdecode(event.dest_path or event.src_path)
                if not event.is_directory and (transcript := place.reader.transcript_of(path)):
                    paths[transcript] = place.reader
                elif event.is_directory and os.fsdecode(event.src_path) == place.path:
                    self._unwatch(place)
                elif event.is_directory and place.reader.has_subfolders:
                    places.append(Place(place.reader, path))
        now = time.monotonic()
        if now - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = now
            places += self._watches
        if now - self._searched_at > _SEARCH_SECONDS:
            self._searched_at = now
            for place in [place for place, watch in self._watches.items() if watch is None]:
                self._watch(place)
                places.append(place)
        return paths, places

    def _watch(self, place: Place) -> None:
        if place in self._unwatchable or not os.path.isdir(place.path):
            return
        put = self._events.put

        class Handler(events.FileSystemEventHandler):
            def dispatch(self, event: events.FileSystemEvent) -> None:
                put((place, event))

        try:
            self._watches[place] = self._observer.schedule(
                Handler(), place.path, recursive=place.reader.has_subfolders, event_filter=_KINDS
            )
        except OSError:
            self._unwatchable.add(place)

    def _unwatch(self, place: Place) -> None:
        if watch := self._watches[place]:
            with suppress(KeyError, OSError):
                self._observer.unschedule(watch)
        self._watches[place] = None
