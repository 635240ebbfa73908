"""watchdog's own emitters for macOS and Windows, fed by stand-ins for the systems' event streams."""

import importlib
import queue
import sys
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import watchdog.observers

from promptfreeze.adapters.files.watch_backends import ObserverBackend
from tests.inputs.test_watcher import Follower
from tests.inputs.trees import write

# A change that goes unnoticed shows as a hang.
pytestmark = pytest.mark.timeout(60)
Tell = Callable[[str, Path], None]


class Event(SimpleNamespace):
    def __getattr__(self, flag: str) -> bool:
        return False


def macos(streams: list[Any]) -> tuple[str, dict[str, Any], str, str]:
    class Stream:
        def __init__(self, paths: list[str], latency: float) -> None:
            self.folder, self.stopped = Path(paths[0]), threading.Event()
            self.stop = self.stopped.set

        def run(self, callback: Callable[..., None], started: Callable[[], None]) -> None:
            self.callback = callback
            streams.append(self)
            started()
            self.stopped.wait()

        def tell(self, what: str, path: Path) -> None:
            if path.is_relative_to(self.folder) and not self.stopped.is_set():
                flags = {f"is_{what}": True, "is_directory": not path.suffix}
                self.callback([str(path)], [path.stat().st_ino if path.exists() else 0], [flags], [0])

    def native_event(path: str, inode: int, flags: dict[str, bool], number: int) -> Event:
        return Event(path=path, inode=inode, **flags)

    return (
        "_watchdog_fsevents",
        {"Stream": Stream, "NativeEvent": native_event},
        "fsevents",
        "FSEventsObserver",
    )


def windows(streams: list[Any]) -> tuple[str, dict[str, Any], str, str]:
    class Reader:
        def __init__(self, path: str, recursive: bool, notify_filter: int) -> None:
            self.folder, self.recursive, self.events = Path(path), recursive, queue.Queue()

        def start(self) -> None:
            streams.append(self)

        def stop(self) -> None:
            self.events.put([])

        def get_events(self, timeout: float) -> list[Event]:
            return self.events.get()

        def tell(self, what: str, path: Path) -> None:
            if self.folder in (path.parents if self.recursive else [path.parent]):
                flag = "is_added" if what == "created" else f"is_{what}"
                self.events.put([Event(src_path=str(path.relative_to(self.folder)), **{flag: True})])

    names = {"DirectoryChangeReader": Reader, "WATCHDOG_FILE_NOTIFY_FLAGS": 1, "_require_notify_filter": int}
    return "watchdog.observers.winapi", names, "read_directory_changes", "WindowsApiObserver"


@pytest.fixture(params=["darwin", "win32"])
async def system(
    root: Path, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> AsyncIterator[tuple[Follower, Tell]]:
    streams: list[Any] = []
    native, names, emitter, observer = (macos if request.param == "darwin" else windows)(streams)
    monkeypatch.setitem(sys.modules, native, SimpleNamespace(**names))
    module = importlib.import_module(f"watchdog.observers.{emitter}")
    monkeypatch.setattr(watchdog.observers, "Observer", getattr(module, observer))

    def tell(what: str, path: Path) -> None:
        for stream in list(streams):
            stream.tell(what, path)

    follower = Follower(root, ObserverBackend(request.param))
    yield follower, tell
    follower.watcher.close()
    del sys.modules[module.__name__]


@pytest.mark.skipif(sys.platform != "linux", reason="would replace the system's own modules")
@pytest.mark.parametrize("there", ["", ".claude", ".claude/rules"])
async def test_a_rule_in_new_folders(root: Path, system: tuple[Follower, Tell], there: str) -> None:
    follower, tell = system
    (root / there).mkdir(parents=True, exist_ok=True)
    follower.start({})
    rule = root / ".claude/rules/a.md"
    new = [path for path in (rule.parents[1], rule.parent, rule) if not path.exists()]
    write(root, {".claude/rules/a.md": "First"})
    for path in new:
        tell("created", path)
    await follower.sees("First")

    rule.write_text("Second")
    tell("modified", rule)
    await follower.sees("Second")

    (root / ".claude").rename(root.parents[1] / "elsewhere")
    tell("removed", root / ".claude")
    await follower.sees()
