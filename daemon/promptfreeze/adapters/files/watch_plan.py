"""What has to be watched to notice that a scan is out of date."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import field, frozen


@frozen
class Interest:
    """The entries of one folder that matter. Names are case-folded, as some file systems ignore case."""

    names: frozenset[str] = frozenset()
    patterns: frozenset[str] = frozenset()
    subfolders: bool = False
    """A new folder or link matters, whatever its name."""

    def __or__(self, other: "Interest") -> "Interest":
        return Interest(
            self.names | other.names, self.patterns | other.patterns, self.subfolders or other.subfolders
        )

    def covers(self, folder: str, name: str) -> bool:
        if name.casefold() in self.names:
            return True
        if name.startswith("."):
            return False
        if any(fnmatchcase(name.casefold(), pattern) for pattern in self.patterns):
            return True
        if not self.subfolders:
            return False
        path = os.path.join(folder, name)
        return "." not in name or os.path.isdir(path) or os.path.islink(path)


@frozen
class WatchPlan:
    folders: Mapping[str, Interest] = field(factory=dict, hash=False)
    """By real path."""
    paths: frozenset[str] = frozenset()
    """Single paths that may be links or missing. The watcher resolves them each time it follows the plan."""

    @classmethod
    def for_file(cls, path: Path) -> "WatchPlan":
        return cls(paths=frozenset({str(path.absolute())}))

    def __or__(self, other: "WatchPlan") -> "WatchPlan":
        folders = dict(self.folders)
        for folder, interest in other.folders.items():
            folders[folder] = folders[folder] | interest if folder in folders else interest
        return WatchPlan(folders, self.paths | other.paths)
