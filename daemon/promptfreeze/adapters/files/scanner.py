"""Reads a workspace's rules, skills, workflows and subagents."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from attrs import frozen

from promptfreeze.core.inputs.conventions import CONVENTIONS
from promptfreeze.core.inputs.duplicates import Found, distinct
from promptfreeze.core.inputs.sources import Scan, Skipped

from .collector import Collector, ScanLimitError
from .disk_view import DiskView, describe_error
from .watch_plan import WatchPlan

# Tasks of one workspace may pick different conventions; each choice keeps its own last pass.
_REMEMBERED_PASSES = 8

_Choice = tuple[frozenset[str], tuple[Path, ...]]


@frozen
class ScanResult:
    scan: Scan
    watch: WatchPlan


@frozen
class _Pass:
    disk: DiskView
    found: Sequence[Found]
    result: ScanResult


class Scanner:
    """Both methods block, and neither raises for anything that a workspace holds."""

    def __init__(self, root: Path, git_settings_file: str | None = None) -> None:
        self._git_settings_file = git_settings_file
        self._root = root.absolute()
        # Replaced whole and never changed, so that threads need no lock.
        self._passes: dict[_Choice, _Pass] = {}

    def scan(self, conventions: frozenset[str], allowed_folders: tuple[Path, ...] = ()) -> ScanResult:
        return self._current((conventions, allowed_folders)).result

    def nested_rules(
        self, paths: Sequence[str], conventions: frozenset[str], allowed_folders: tuple[Path, ...] = ()
    ) -> Scan:
        """The rule files between the root and each path, outermost first, less what is always on anyway."""
        rows = [row for row in CONVENTIONS if row.nested and row.name in conventions]
        try:
            collector = self._collector(self._new_view(), allowed_folders)
        except _NoWorkspaceError:
            return Scan()
        with suppress(ScanLimitError):
            for folder in self._folders_towards(paths):
                collector.collect_nested(rows, folder)
        at_root = self._current((conventions, allowed_folders)).found if collector.found else ()
        always = [item for item in at_root if item.source.loading == "always"]
        kept = distinct([*always, *collector.found])
        sources = tuple(source for at, source in kept.items() if at >= len(always))
        return Scan(sources, _skipped(collector))

    def _current(self, choice: _Choice) -> _Pass:
        last = self._passes.get(choice)
        if last and last.disk.is_current():
            return last
        new = self._run(*choice)
        others = [item for item in self._passes.items() if item[0] != choice]
        self._passes = dict([(choice, new), *others][:_REMEMBERED_PASSES])
        return new

    def _run(self, conventions: frozenset[str], allowed_folders: tuple[Path, ...]) -> _Pass:
        disk = self._new_view()
        try:
            collector = self._collector(disk, allowed_folders)
        except _NoWorkspaceError as error:
            return _Pass(disk, (), ScanResult(Scan(skipped=(Skipped(".", str(error)),)), disk.plan()))
        with suppress(ScanLimitError):
            collector.collect([row for row in CONVENTIONS if row.name in conventions])
        scan = Scan(tuple(distinct(collector.found).values()), _skipped(collector))
        return _Pass(disk, collector.found, ScanResult(scan, disk.plan(collector.folders)))

    def _new_view(self) -> DiskView:
        return DiskView([earlier.disk.memo for earlier in self._passes.values()])

    def _collector(self, disk: DiskView, allowed_folders: tuple[Path, ...]) -> Collector:
        root = disk.pin(str(self._root))
        if not root.is_folder:
            raise _NoWorkspaceError(_cause(root.status))
        inside = disk.find(root.path, "AGENTS.md")
        if isinstance(inside.status, int) and not inside.is_absent and not inside.linked:
            raise _NoWorkspaceError(describe_error(inside.status))
        allowed = [disk.pin(os.path.abspath(os.path.expanduser(folder))) for folder in allowed_folders]
        home = os.path.expanduser("~")
        folders = [entry.path for entry in allowed if entry.is_folder]
        return Collector(disk, root.path, home, folders, self._git_settings_file)

    def _folders_towards(self, paths: Sequence[str]) -> list[str]:
        folders: set[tuple[str, ...]] = set()
        for written in paths:
            path = PurePath(posixpath.normpath(written.replace("\\", "/")))
            if path.is_relative_to(self._root):
                path = path.relative_to(self._root)
            if not path.anchor and os.pardir not in path.parts:
                for depth in range(1, len(path.parts) + 1):
                    if not os.path.isdir(os.path.join(self._root, *path.parts[:depth])):
                        break
                    folders.add(path.parts[:depth])
        return ["/".join(parts) for parts in sorted(folders, key=lambda parts: (len(parts), parts))]


class _NoWorkspaceError(Exception):
    pass


def _cause(status: object) -> str:
    return describe_error(status) if isinstance(status, int) else "is not a folder"


def _skipped(collector: Collector) -> tuple[Skipped, ...]:
    """Leaves out a file that one way could not reach and another did."""
    read = {item.source.path for item in collector.found}
    return tuple(skipped for path, skipped in sorted(collector.skipped.items()) if path not in read)
