"""The operating system's folder watches, through watchdog. Callbacks come on its threads."""

import errno
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Protocol

from .watch_plan import Interest

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.inotify_c import InotifyEvent


class Listener(Protocol):
    def changed(self, folder: str, name: str) -> None:
        """Something happened to an entry of a folder."""

    def lost(self) -> None:
        """Events were missed, or the watched folder is gone: the watch has to be made again."""


Cancel = Callable[[], None]


class Backend(Protocol):
    def choose(self, folders: Mapping[str, Interest]) -> dict[str, bool]:
        """The folders to put a watch on, each with whether it covers those below."""

    def watch(self, folder: str, recursive: bool, listener: Listener) -> Cancel:
        """Raises OSError."""

    def close(self) -> None: ...


def native_backend() -> Backend:
    return InotifyBackend() if sys.platform == "linux" else ObserverBackend()


class InotifyBackend:
    """Uses the layer below watchdog's observer: one inotify instance and two threads for the whole process.

    An observer would take an instance per workspace and a thread per folder, and would hold events back
    for half a second after an editor moves the old file away.
    """

    def choose(self, folders: Mapping[str, Interest]) -> dict[str, bool]:
        return dict.fromkeys(folders, False)

    def watch(self, folder: str, recursive: bool, listener: Listener) -> Cancel:
        from watchdog.observers.inotify_c import CallbackId, InotifyFD, Mask
        from watchdog.observers.inotify_c import InotifyConstants as Flags

        entries = Flags.IN_MODIFY | Flags.IN_ATTRIB | Flags.IN_MOVE | Flags.IN_CREATE | Flags.IN_DELETE
        mask = Mask(entries | Flags.IN_DELETE_SELF | Flags.IN_MOVE_SELF | Flags.IN_ONLYDIR)
        inotify = InotifyFD.get_instance()
        callback = _InotifyCallback(folder, listener)
        key = CallbackId(id(callback))
        descriptor = inotify.add_callback(os.fsencode(folder), mask, callback, key)

        def cancel() -> None:
            with suppress(OSError):
                inotify.remove_callbacks([(descriptor, CallbackId(id(callback)))])

        if descriptor < 0:  # watchdog swallows this one error.
            cancel()
            raise PermissionError(errno.EACCES, "permission denied")
        return cancel

    def close(self) -> None:
        """The shared instance stays for other workspaces."""


class _InotifyCallback:
    def __init__(self, folder: str, listener: Listener) -> None:
        self._folder = folder
        self._listener = listener

    def on_event(self, event: "InotifyEvent") -> None:
        if event.name:
            self._listener.changed(self._folder, os.fsdecode(event.name))
        elif not event.is_attrib:
            self._listener.lost()

    def on_watch_deleted(self, wd: int) -> None:
        self._listener.lost()

    def on_queue_overflow(self) -> None:
        """`on_events_lost` follows."""

    def on_events_lost(self) -> None:
        self._listener.lost()


class ObserverBackend:
    """For macOS and Windows. Each watch costs a thread, so a folder of rules or skills gets just one."""

    def __init__(self, platform: str = sys.platform) -> None:
        from watchdog.observers import Observer

        self._observer = Observer()
        # FSEvents reports the whole tree in any case. For a flat watch, watchdog drops all news of
        # subfolders, even that one was made or removed.
        self._always_recursive = platform == "darwin"

    def choose(self, folders: Mapping[str, Interest]) -> dict[str, bool]:
        def is_covered(folder: str) -> bool:
            parent = os.path.dirname(folder)
            if parent == folder or parent not in folders:
                return False
            return folders[parent].subfolders or is_covered(parent)

        return {folder: wanted.subfolders for folder, wanted in folders.items() if not is_covered(folder)}

    def watch(self, folder: str, recursive: bool, listener: Listener) -> Cancel:
        from watchdog import events

        depth = len(PurePath(folder).parts)

        class Handler(events.FileSystemEventHandler):
            def dispatch(self, event: "FileSystemEvent") -> None:
                for path in filter(None, (event.src_path, event.dest_path)):
                    # macOS may spell the folder in another letter case or Unicode form than we do.
                    below = PurePath(os.fsdecode(path)).parts[depth:]
                    if not below or isinstance(event, events.EventsLostEvent):
                        listener.lost()
                    else:
                        listener.changed(os.path.join(folder, *below[:-1]), below[-1])

        # Not opening and closing, or each scan would cause the next.
        kinds: list[type[FileSystemEvent]] = [
            *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
            *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
            *(events.FileModifiedEvent, events.FileAttribEvent, events.EventsLostEvent),
        ]
        if not self._observer.is_alive():
            self._observer.start()
        recursive = recursive or self._always_recursive
        watch = self._observer.schedule(Handler(), folder, recursive=recursive, event_filter=kinds)

        def cancel() -> None:
            with suppress(KeyError, OSError):
                self._observer.unschedule(watch)

        return cancel

    def close(self) -> None:
        self._observer.stop()
