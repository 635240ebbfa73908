"""Walks the places that conventions name, and gathers what it finds there."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, product
from pathlib import PurePath

from attrs import evolve, frozen

from promptfreeze.core.inputs import globs
from promptfreeze.core.inputs.conventions import MODE, SKILL_FILE, Convention
from promptfreeze.core.inputs.documents import Document, DocumentError, ParsedFile, parse
from promptfreeze.core.inputs.duplicates import Found
from promptfreeze.core.inputs.imports import Mention
from promptfreeze.core.inputs.sources import Skipped, Source

from .disk_view import DiskEntry, DiskView, describe_error, is_inside
from .git_ignore import GitIgnore
from .link_policy import LinkPolicy
from .watch_plan import Interest

MAX_ENTRIES = 50_000
MAX_TOTAL_CHARACTERS = 50_000_000
MAX_FOLDER_DEPTH = 16
MAX_IMPORT_HOPS = 4

_STAND_IN_BYTES = 260
_STAND_IN = re.compile(r"[\w./\\-]*(?:\.mdc?|rules|[/\\][\w.-]+/?)")


class ScanLimitError(Exception):
    """The inputs as a whole are past a limit, so the walk ends."""


@frozen
class _Place:
    """A file or folder, and how the walk came to it."""

    row: Convention
    shown: str
    parent: str
    """The real folder that holds its name."""
    entry: DiskEntry
    policy: LinkPolicy
    mode: str | None = None
    workspace: str = ""
    """The workspace's path from the folder whose convention this is."""


class Collector:
    def __init__(
        self, disk: DiskView, root: str, home: str, allowed: Sequence[str], git_settings_file: str | None
    ) -> None:
        self.found: list[Found] = []
        self.skipped: dict[str, Skipped] = {}
        self._levels = _levels(disk, root, home)
        self._top = self._levels[0]
        self.folders = [self._top, *allowed]
        """The real folders that were open to the walk."""
        self._disk = disk
        self._root = root
        self._home = home
        self._git = GitIgnore(disk, home, git_settings_file)
        self._policy = LinkPolicy(self._git, (self._top, *allowed))
        self._entries = 0
        self._characters = 0

    def collect(self, rows: Sequence[Convention]) -> None:
        # The user's own files may link among the folders of the products named, but a workspace's may not.
        homes = {
            row: self._disk.pin(os.path.join(self._home, posixpath.dirname(row.path[2:])))
            for row in rows
            if row.in_home
        }
        self.folders += [entry.path for entry in homes.values() if entry.is_folder]
        home_policy = LinkPolicy(self._git, self.folders)
        for in_home, group in groupby(rows, key=lambda row: row.in_home):
            run = list(group)
            for row in run if in_home else ():
                entry = homes[row]._replace(linked=False)
                self._collect_in(_Place(row, posixpath.dirname(row.path), self._home, entry, home_policy))
            for level, row in () if in_home else product(self._levels, run):
                below = PurePath(self._root).relative_to(level).parts
                shown, entry = "/".join([".."] * len(below)), self._disk.find(level, "")
                place = _Place(row, shown, level, entry, self._policy, workspace="/".join(below))
                for name in row.path.split("/")[:-1]:
                    place = self._descend(place, self._spelled(place, name))
                    if not place.entry.is_folder:
                        break
                self._collect_in(place)

    def _collect_in(self, folder: _Place) -> None:
        with self._reporting(folder.shown):
            if folder.entry.is_folder:
                self._visit(folder, posixpath.basename(folder.row.path))
            elif not folder.entry.is_file and self._is_there(folder):
                self._check(folder)

    def collect_nested(self, rows: Sequence[Convention], folder: str) -> None:
        entry = self._disk.find(self._root, folder)
        if entry.is_folder and ".git" not in folder.lower().split("/"):
            start = len(self.found)
            for row in rows:
                self._visit(_Place(row, folder, self._root, entry, self._policy), row.path)
            self.found[start:] = [
                evolve(item, source=evolve(item.source, loading="scoped", globs=(globs.below(folder),)))
                for item in self.found[start:]
            ]

    def _visit(self, parent: _Place, name: str) -> None:
        row = parent.row
        if row.hidden_by and self._descend(parent, self._spelled(parent, row.hidden_by)).entry.is_file:
            return
        if name.endswith(MODE):
            prefix = name.removesuffix(MODE)
            self._check(parent)
            for match in self._disk.names(parent.entry, Interest(patterns=frozenset({prefix + "*"}))):
                self._visit(evolve(parent, mode=match[len(prefix) :]), match)
            return
        place = self._descend(parent, name if parent.mode else self._spelled(parent, name))
        if not self._is_there(place):
            return
        with self._reporting(place.shown):
            if row.is_folder:
                if not place.entry.is_file:
                    self._walk(place, "", ())
            elif not place.entry.is_folder or name.endswith(".md"):
                self._take(place, place.shown)

    def _walk(self, folder: _Place, prefix: str, above: tuple[str, ...]) -> None:
        row, real = folder.row, folder.entry.path
        self._check(folder)
        if folder.entry.linked and (real in above or is_inside(folder.parent, real)):
            raise DocumentError("is a link cycle: it leads to a folder that holds it")
        if len(above) > MAX_FOLDER_DEPTH:
            raise DocumentError(f"is more than {MAX_FOLDER_DEPTH} folders deep")
        if row.kind == "skill" and above:
            skill = self._descend(folder, SKILL_FILE)
            if not self._is_there(skill):
                skill = self._descend(folder, self._spelled(folder, SKILL_FILE))
            if self._is_there(skill):
                with self._reporting(skill.shown):
                    self._take(skill, posixpath.basename(folder.shown))
                return
        interest = Interest(patterns=frozenset("*" + suffix for suffix in row.suffixes), subfolders=True)
        for name in self._disk.names(folder.entry, interest):
            if name == "node_modules" or (not above and name.lower() in row.other_folders):
                continue
            place = self._descend(folder, name)
            suffix = next((suffix for suffix in row.suffixes if name.lower().endswith(suffix)), None)
            self._spend(place.shown, entries=1)
            with self._reporting(place.shown):
                if place.entry.is_folder:
                    self._walk(place, f"{prefix}{name}/", (*above, real))
                elif suffix and self._is_there(place) and (row.kind == "rule" or name.lower() != "readme.md"):
                    self._take(place, prefix + name[: -len(suffix)])
                elif place.entry.linked and isinstance(place.entry.status, int) and self._is_there(place):
                    self._check(place)

    def _take(self, place: _Place, name: str) -> None:
        row = place.row
        documents = self._read(place, ParsedFile(row.kind, row.dialect, row.imports, row.hides_comments))
        for index, document in enumerate(documents):
            source = Source(
                kind=row.kind,
                path=place.shown,
                name=document.name or name,
                loading=document.loading,
                description=document.description,
                text=document.text,
                globs=document.globs,
                mode=place.mode,
                workspace=place.workspace,
                body=document.body if document.loading == "listed" else "",
            )
            self._add(place, source, document, index, {place.entry.path: 0}, 0)

    def _add(
        self,
        place: _Place,
        source: Source,
        document: Document,
        index: int,
        hops_to: dict[str, int],
        hops: int,
    ) -> None:
        """Adds a source, and after it what it imports."""
        self._spend(place.shown, characters=len(document.body) + len(document.description))
        imports = {mention: self._imported(place, mention) for mention in document.mentions}
        pointers = {f"@{mention.path}" for mention, target in imports.items() if target}
        if not pointers or not pointers.issuperset(document.text.split()):
            self.found.append(Found(source, (place.entry.path, index), document.body))
        # Claim this file's imports first, so that a longer way to one of them does not use up its hops.
        targets = []
        for target in filter(None, imports.values()):
            if hops + 1 < hops_to.get(target.entry.path, MAX_IMPORT_HOPS + 2):
                hops_to[target.entry.path] = hops + 1
                targets.append(target)
        for target in targets:
            with self._reporting(target.shown, f"is imported by {place.shown}, but "):
                if hops >= MAX_IMPORT_HOPS:
                    raise DocumentError(f"is more than {MAX_IMPORT_HOPS} imports away")
                is_markdown = target.entry.path.lower().endswith(".md")
                reading = ParsedFile("rule", "plain", is_markdown, is_markdown and place.row.hides_comments)
                for part in self._read(target, reading):
                    imported = evolve(
                        source, path=target.shown, name=target.shown, description="", text=part.text
                    )
                    self._add(target, imported, part, 0, hops_to, hops + 1)

    def _imported(self, importer: _Place, mention: Mention) -> _Place | None:
        self._spend(importer.shown, entries=1)
        written = mention.path
        if written.startswith("//"):
            return None  # On Windows, even looking at this would contact a server.
        path = os.path.join(self._home, written[2:]) if written.startswith("~/") else written
        entry = self._disk.find(os.path.dirname(importer.entry.path), path)
        if entry.is_absent and importer.entry.linked:
            entry = self._disk.find(importer.parent, path)
        if is_inside(entry.path, self._top) and not isinstance(entry.status, int):
            shown = PurePath(os.path.relpath(entry.path, self._root)).as_posix()
        elif written.startswith("~/"):
            shown = written
        else:
            shown = posixpath.normpath(posixpath.join(posixpath.dirname(importer.shown), written))
        if entry.is_absent and mention.alone and written.endswith(".md"):
            self._skip(shown, f"is imported by {importer.shown}, but does not exist")
        if entry.is_absent or entry.is_folder:
            return None
        policy = self._policy if is_inside(importer.entry.path, self._top) else importer.policy
        entry = entry._replace(linked=True)
        parent = os.path.dirname(entry.path)
        return self._past_stand_in(evolve(importer, shown=shown, parent=parent, entry=entry, policy=policy))

    def _spelled(self, folder: _Place, name: str) -> str:
        """Agents on macOS and Windows find a name in any letter case, so projects hold them all."""
        chosen, *others = self._disk.spellings(folder.entry, name) or [name]
        for other in others:
            place = self._descend(folder, other)
            if place.entry.path != self._descend(folder, chosen).entry.path:
                self._skip(place.shown, f"differs only in letter case from {chosen}, which is read instead")
        return chosen

    def _descend(self, folder: _Place, path: str) -> _Place:
        entry = self._disk.find(folder.entry.path, path)
        if folder.entry.linked:
            entry = entry._replace(linked=True)
        shown = f"{folder.shown}/{path}" if folder.shown else path
        place = _Place(
            folder.row, shown, folder.entry.path, entry, folder.policy, folder.mode, folder.workspace
        )
        return self._past_stand_in(place)

    def _past_stand_in(self, place: _Place) -> _Place:
        """Git without link support checks a link out as a file that holds the target's path."""
        if not place.entry.is_file or place.entry.size > _STAND_IN_BYTES:
            return place
        try:
            self._check(place)
            written = self._disk.read(place.entry, _stand_in_target)
        except DocumentError:
            return place
        if written:
            target = self._disk.find(os.path.dirname(place.entry.path), written)
            if not target.is_absent and target.path != place.entry.path:
                return evolve(place, entry=target._replace(linked=True))
        return place

    def _is_there(self, place: _Place) -> bool:
        """False if nothing has this name. A link to nothing is there, and gets reported."""
        return not place.entry.is_absent or (
            place.entry.linked
            and os.path.lexists(os.path.join(place.parent, posixpath.basename(place.shown)))
        )

    def _read(self, place: _Place, reading: ParsedFile) -> tuple[Document, ...]:
        self._check(place)
        return self._disk.read(place.entry, parse, reading)

    def _check(self, place: _Place) -> None:
        entry = place.entry
        if _printable(place.shown) != place.shown:
            raise DocumentError("has a name that is not UTF-8")
        if entry.is_absent and entry.linked:
            raise DocumentError("is a link to something that does not exist")
        if isinstance(entry.status, int):
            raise DocumentError(describe_error(entry.status))
        if entry.linked:
            place.policy.check(entry)
        if not entry.is_file and not entry.is_folder:
            raise DocumentError("is not a regular file")

    def _spend(self, shown: str, *, entries: int = 0, characters: int = 0) -> None:
        self._entries += entries
        self._characters += characters
        if self._entries > MAX_ENTRIES or self._characters > MAX_TOTAL_CHARACTERS:
            limits = f"{MAX_ENTRIES:,} files, folders and imports, or {MAX_TOTAL_CHARACTERS:,} characters"
            self._skip(shown, f"is past the limit of {limits}; it and all later inputs are left out")
            raise ScanLimitError

    @contextmanager
    def _reporting(self, shown: str, lead: str = "") -> Iterator[None]:
        try:
            yield
        except DocumentError as error:
            self._skip(shown, f"{lead}{error}")

    def _skip(self, shown: str, cause: str) -> None:
        path = _printable(shown)
        self.skipped.setdefault(path, Skipped(path, cause))


def _levels(disk: DiskView, root: str, home: str) -> list[str]:
    """The folders from the repository's root down to the workspace. Without one, the workspace alone."""
    levels: list[str] = []
    real_home = os.path.realpath(home)
    for folder in map(str, (PurePath(root), *PurePath(root).parents)):
        # A repository of dotfiles does not make all of the home folder one project.
        if is_inside(real_home, folder):
            break
        levels.insert(0, folder)
        if not (git := disk.find(folder, ".git")).is_absent:
            # Anyone can put a repository in a shared folder such as /tmp.
            return levels if git.owner == disk.find(root, "").owner else [root]
    return [root]


def _stand_in_target(text: str) -> str | None:
    path = text.strip().replace("\\", "/")
    return path if _STAND_IN.fullmatch(path) and not path.startswith("/") else None


def _printable(path: str) -> str:
    return path.encode("utf-8", "backslashreplace").decode()
