"""Workspaces: one scanner and one watcher each, shared by all of their tasks and clients."""

import asyncio
import logging
import os
import posixpath
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from pathlib import Path

from cachetools import LRUCache

from promptfreeze.adapters.files.scanner import Scanner, ScanResult
from promptfreeze.adapters.files.watcher import Watcher
from promptfreeze.core.inputs.sources import Scan, Skipped
from promptfreeze.core.prompt.sections import WorkspaceInputs
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.tasks import Problem

from .background import Background, Debouncer
from .config import UserConfig
from .signals import Signal

logger = logging.getLogger(__name__)

Conventions = frozenset[str]


class Workspace:
    def __init__(
        self,
        root: str,
        config: UserConfig,
        background: Background,
        changed: Signal[str],
        git_settings_file: str,
    ) -> None:
        self.root = root
        self.uri = Path(root).as_uri()
        self.scans = 0
        self._config = config
        self._background = background
        self._changed = changed
        self._scanner = Scanner(Path(root), git_settings_file)
        self._inputs: dict[Conventions, WorkspaceInputs] = {}
        self._wanted: set[Conventions] = set()
        self._debouncer = Debouncer(self.check_soon)
        self._watcher: Watcher | None = None
        self._next_scan: asyncio.Future[None] | None = None
        self._is_scanning = False
        self._nested_skipped: tuple[Skipped, ...] = ()

    @property
    def watch_count(self) -> int:
        return self._watcher.watch_count if self._watcher else 0

    @property
    def problems(self) -> list[Problem]:
        problem = self._watcher and self._watcher.problem
        unwatched = [Problem(uri=self.uri, message=problem, kind="watcher")] if problem else []
        return unwatched + self.skipped(Scan(skipped=self._nested_skipped))

    def skipped(self, scan: Scan) -> list[Problem]:
        return [
            Problem(uri=self.uri_of(each.path), message=each.cause, kind="skipped") for each in scan.skipped
        ]

    def uri_of(self, path: str) -> str:
        whole = os.path.expanduser(path) if path.startswith("~/") else os.path.join(self.root, path)
        return Path(os.path.normpath(whole)).as_uri()

    def require_folder(self) -> None:
        if not os.path.isdir(self.root):
            raise Refusal(
                Reason.WORKSPACE_NOT_FOUND, f"The workspace {self.root[:500]} is not an existing folder."
            )

    def inputs(self, conventions: Conventions) -> WorkspaceInputs:
        """The latest scan. Callers `check` or `load` first.

        If the conventions have changed since then, it scans at once, but never waits for another scan.
        """
        if conventions not in self._inputs:
            self._wanted.add(conventions)
            scan = self._scanner.scan(conventions, self._config.allowed_folders).scan
            self._inputs[conventions] = WorkspaceInputs(scan)
            self.check_soon()
        return self._inputs[conventions]

    async def check(self, *conventions: Conventions) -> None:
        """Wait for a scan that starts after this call. All who wait together share one."""
        self._wanted.update(conventions)
        await asyncio.shield(self.check_soon())

    async def load(self, conventions: Conventions) -> None:
        """Make sure of a scan, and trust the watcher to have kept it current."""
        if conventions not in self._inputs or self._watcher is None:
            await self.check(conventions)

    def check_soon(self) -> asyncio.Future[None]:
        if self._next_scan is None:
            self._next_scan = asyncio.get_running_loop().create_future()
            if not self._is_scanning:
                self._is_scanning = True
                self._background.start(self._scan_while_asked())
        return self._next_scan

    async def nested_rules(self, paths: Sequence[str], conventions: Conventions) -> Scan:
        """These are not watched, so a skipped one is reported until its folder is touched again."""
        allowed = self._config.allowed_folders
        scan = await asyncio.to_thread(self._scanner.nested_rules, paths, conventions, allowed)
        elsewhere = (each for each in self._nested_skipped if not _revisited(each, paths))
        skipped = tuple(dict.fromkeys([*elsewhere, *scan.skipped]))
        if skipped != self._nested_skipped:
            self._nested_skipped = skipped
            self._changed.emit(self.root)
        return scan

    def watch(self) -> None:
        self._watcher = Watcher(self._debouncer.hint)
        self._inputs = {}

    def unwatch(self) -> None:
        watcher, self._watcher = self._watcher, None
        self._debouncer.cancel()
        if self._next_scan is None:
            self._wanted = set()
        if watcher:
            watcher.close()

    async def _scan_while_asked(self) -> None:
        try:
            while (asked := self._next_scan) is not None:
                self._next_scan = None
                try:
                    await self._scan()
                except Exception as error:
                    asked.set_exception(error)
                else:
                    asked.set_result(None)
        finally:
            self._is_scanning = False

    async def _scan(self) -> None:
        if not self._wanted:
            return
        started, watcher, problems = time.perf_counter(), self._watcher, self.problems
        results = await asyncio.to_thread(self._scan_and_follow, tuple(self._wanted), watcher)
        self.scans += 1
        if self._watcher not in (None, watcher):
            self.check_soon()
        changed = self.problems != problems
        for conventions, result in results.items():
            known = self._inputs.get(conventions)
            if known is None or not known.scan.has_same_texts(result.scan):
                self._inputs[conventions], changed = WorkspaceInputs(result.scan), True
        elapsed = (time.perf_counter() - started) * 1000
        logger.debug("[PromptInputWatcherPerf] scan %.1f ms, %d watches", elapsed, self.watch_count)
        if changed:
            self._changed.emit(self.root)

    def _scan_and_follow(
        self, wanted: Sequence[Conventions], watcher: Watcher | None
    ) -> dict[Conventions, ScanResult]:
        # A file may change between a scan and the watch that it leads to, so scan again after one.
        for _ in range(3):
            results = {each: self._scanner.scan(each, self._config.allowed_folders) for each in wanted}
            if not (watcher and watcher.follow(reduce(or_, (r.watch for r in results.values())))):
                break
        return results


def _revisited(skipped: Skipped, paths: Sequence[str]) -> bool:
    folder = posixpath.join(posixpath.dirname(skipped.path), "")
    return any(path.startswith(folder) for path in paths)


class Workspaces:
    """A workspace is watched while something holds it."""

    def __init__(self, config: UserConfig, background: Background, git_settings_file: str) -> None:
        self.changed: Signal[str] = Signal()
        """With the root of a workspace whose inputs or problems changed."""
        self.unwatched: Signal[str] = Signal()
        self._create = partial(
            Workspace,
            config=config,
            background=background,
            changed=self.changed,
            git_settings_file=git_settings_file,
        )
        self._holds: Counter[str] = Counter()
        self._resting: LRUCache[str, Workspace] = LRUCache(8)
        self.watched: dict[str, Workspace] = {}

    def get(self, root: str) -> Workspace:
        return (
            self.watched.get(root)
            or self._resting.get(root)
            or self._resting.setdefault(root, self._create(root))
        )

    def hold(self, root: str) -> None:
        self._holds[root] += 1
        if root not in self.watched:
            self.watched[root] = self.get(root)
            self.watched[root].watch()
            del self._resting[root]

    def release(self, root: str) -> None:
        self._holds[root] -= 1
        if not self._holds[root]:
            del self._holds[root]
            self._resting[root] = self.watched.pop(root)
            self._resting[root].unwatch()
            self.unwatched.emit(root)

    def close(self) -> None:
        for workspace in self.watched.values():
            workspace.unwatch()
