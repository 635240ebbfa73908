"""Where a link or an import may lead, so that a workspace cannot pull a secret into a prompt."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from promptfreeze.core.inputs.documents import DocumentError
from promptfreeze.core.inputs.gitignore import IgnoreRule, parse_ignore_rules, verdict

from .disk_view import DiskView, Entry, is_inside

_MARKDOWN = (".md", ".mdc", ".mdx", ".markdown")
_EXCLUDES_FILE = re.compile(r'^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"#;\n]+)', re.IGNORECASE | re.MULTILINE)


class LinkPolicy:
    def __init__(self, disk: DiskView, home: str, folders: Sequence[str]) -> None:
        self._disk = disk
        self._home = home
        self.folders = folders

    def check(self, target: Entry) -> None:
        """Raises DocumentError unless a link or import may lead to `target`."""
        folder = next((folder for folder in self.folders if is_inside(target.path, folder)), None)
        if folder is None:
            raise DocumentError("leads outside the workspace and the allowed folders")
        for part in PurePath(target.path).relative_to(folder).parts:
            if part.lower() == ".git":
                raise DocumentError("leads into .git")
            if part.lower().startswith(".env"):
                raise DocumentError("leads to a .env file, which may hold secrets")
        if target.is_file and not target.path.lower().endswith(_MARKDOWN):
            try:
                ignored = self._is_ignored(PurePath(target.path), PurePath(folder))
            except DocumentError as error:
                raise DocumentError(f"may be ignored by git: an ignore file {error}") from None
            if ignored:
                raise DocumentError("leads to a file that git ignores and that is not Markdown")

    def _is_ignored(self, file: PurePath, folder: PurePath) -> bool:
        repositories = [up for up in file.parents if not self._disk.find(str(up), ".git").is_absent]
        # A submodule's or a nested clone's files are judged by every repository around them, up to the
        # one that holds the workspace.
        tops = [up for up in repositories if up.is_relative_to(folder) and up != folder]
        tops.append(next((up for up in repositories if folder.is_relative_to(up)), folder))
        return any(self._is_ignored_from(top, file.relative_to(top).parts) for top in tops)

    def _is_ignored_from(self, top: PurePath, parts: Sequence[str]) -> bool:
        layers = [(0, self._rules(path)) for path in self._exclude_files(top)]
        for depth in range(len(parts)):
            layers.append((depth, self._rules(top.joinpath(*parts[:depth], ".gitignore"))))
            is_folder = depth + 1 < len(parts)
            verdicts = (verdict(rules, parts[at : depth + 1], is_folder) for at, rules in reversed(layers))
            if next((found for found in verdicts if found is not None), False):
                return True
        return False

    def _exclude_files(self, top: PurePath) -> Iterator[PurePath]:
        """The user's and the repository's own ignore files, weakest first."""
        home = PurePath(self._home)
        yield home / ".config/git/ignore"
        for config in (home / ".config/git/config", home / ".gitconfig"):
            for named in _EXCLUDES_FILE.findall(self._text(config)):
                yield home / named.strip().removeprefix("~/")
        git = top / ".git"
        if self._disk.find(str(top), ".git").is_file:  # A worktree or a submodule.
            git = top / self._text(git).removeprefix("gitdir:").strip()
            git /= self._text(git / "commondir").strip()
        yield git / "info/exclude"

    def _rules(self, path: PurePath) -> tuple[IgnoreRule, ...]:
        file = self._disk.pin(str(path))
        return self._disk.read(file, parse_ignore_rules, errors="surrogateescape") if _counts(file) else ()

    def _text(self, path: PurePath) -> str:
        file = self._disk.pin(str(path))
        return self._disk.read(file, str, errors="surrogateescape") if _counts(file) else ""


def _counts(file: Entry) -> bool:
    return not (file.is_absent or file.is_folder or file.path == os.devnull)
