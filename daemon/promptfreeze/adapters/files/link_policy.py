"""Where a link or an import may lead, so that a workspace cannot pull a secret into a prompt."""

from collections.abc import Sequence
from pathlib import PurePath

from promptfreeze.core.inputs.documents import DocumentError

from .disk_view import DiskEntry, is_inside
from .git_ignore import GitIgnore

_MARKDOWN = (".md", ".mdc", ".mdx", ".markdown")


class LinkPolicy:
    def __init__(self, git: GitIgnore, folders: Sequence[str]) -> None:
        self._git = git
        self.folders = folders

    def check(self, target: DiskEntry) -> None:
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
                ignored = self._git.ignores(PurePath(target.path), PurePath(folder))
            except DocumentError as error:
                raise DocumentError(f"may be ignored, and what git ignores is unknown: {error}") from None
            if ignored:
                raise DocumentError("leads to a file that git ignores and that is not Markdown")
