"""Asks git which files it ignores, in such a way that no workspace can have a program run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePath

from promptfreeze.core.inputs.documents import DocumentError
from promptfreeze_protocol import git_settings

from .disk_view import MAX_FILE_CHARACTERS, DiskView, is_inside

MAX_FILES = 500
TIMEOUT_SECONDS = 5

# PATH is not used: it may be relative, or lead into a project's node_modules or virtual environment.
_SHARED_PLACES = ("/usr/local/bin/git", "/run/current-system/sw/bin/git", "~/.nix-profile/bin/git")
GIT_PLACES = {
    "win32": (
        r"%SYSTEMROOT%\..\Program Files\Git\cmd\git.exe",
        r"~\AppData\Local\Programs\Git\cmd\git.exe",
        r"~\scoop\apps\git\current\cmd\git.exe",
    ),
    # Without the developer tools, /usr/bin/git opens a dialog that offers them.
    "darwin": (
        *("/opt/homebrew/bin/git", "/opt/local/bin/git", *_SHARED_PLACES),
        "/Library/Developer/CommandLineTools/usr/bin/git",
        "/Applications/Xcode.app/Contents/Developer/usr/bin/git",
    ),
}.get(sys.platform, (*_SHARED_PLACES, "/usr/bin/git", "/bin/git"))
_QUIET = {"LC_ALL": "C", "GIT_TRACE2": "0", "GIT_TRACE2_EVENT": "0", "GIT_TRACE2_PERF": "0"}

Settings = Mapping[str, str]


class GitIgnore:
    """For one pass over the disk, which is made to depend on every file that an answer came from."""

    def __init__(self, disk: DiskView, home: str, settings_file: str | None) -> None:
        self._disk = disk
        self._home = home
        self._settings_file = settings_file
        self._answers: dict[PurePath, bool] = {}
        self._configured: set[PurePath] = set()
        self._failures: dict[PurePath, str] = {}

    def ignores(self, file: PurePath, folder: PurePath) -> bool:
        """`folder` is the open folder that holds `file`. Raises DocumentError if there is no sure answer."""
        if file not in self._answers:
            if len(self._answers) >= MAX_FILES:
                raise DocumentError(f"git is asked about at most {MAX_FILES} files")
            repositories = [up for up in file.parents if not self._disk.find(str(up), ".git").is_absent]
            # A submodule's or a nested clone's files are judged by every repository around them, up to
            # the one that holds the workspace.
            tops = [up for up in repositories if up.is_relative_to(folder) and up != folder]
            tops.append(next((up for up in repositories if folder.is_relative_to(up)), folder))
            self._answers[file] = any(self._ignored_from(top, file, top in repositories) for top in tops)
        return self._answers[file]

    def _ignored_from(self, top: PurePath, file: PurePath, is_repository: bool) -> bool:
        lists = [self._disk.depend_on(up / ".gitignore") for up in file.parents if up.is_relative_to(top)]
        program = _find_git(top)
        if program is None:
            if is_repository or not all(entry.is_absent for entry in lists):
                raise DocumentError("git is not installed in any of its usual folders")
            return False
        if top in self._failures:
            raise DocumentError(self._failures[top])
        try:
            if any(_holds_utf_16(entry.path) for entry in lists if entry.is_file):
                raise DocumentError("a .gitignore has UTF-16 text, which git cannot read; save it as UTF-8")
            with _git_folder(top, is_repository) as git_folder:
                gits = [_Git(program, top, git_folder, self._home, each) for each in self._every_settings]
                if top not in self._configured:
                    self._configured.add(top)
                    self._depend_on_config(top, is_repository, gits)
                return any(git.ignores(file) for git in gits)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            self._disk.distrust()
            late = isinstance(error, subprocess.TimeoutExpired)
            self._failures[top] = "git did not answer in time" if late else f"git could not be run ({error})"
            raise DocumentError(self._failures[top]) from None
        except DocumentError:
            self._disk.distrust()
            raise

    @cached_property
    def _every_settings(self) -> list[Settings]:
        noted = []
        if self._settings_file and not (file := self._disk.depend_on(self._settings_file)).is_absent:
            noted = self._disk.read(file, git_settings.parse)
        every: list[Settings] = [{}, git_settings.own(), *noted]
        return [settings for at, settings in enumerate(every) if settings not in every[:at]]

    def _depend_on_config(self, top: PurePath, is_repository: bool, gits: Sequence["_Git"]) -> None:
        if is_repository:
            self._disk.depend_on(top / ".git")
            for path in gits[0].own_files():
                self._disk.depend_on(path)
        for git in gits:
            for path in git.config_files():
                self._disk.depend_on(path)


class _Git:
    """Neither command reads the index, so none starts a file-system monitor, a hook or a fetch."""

    def __init__(self, program: str, top: PurePath, git_folder: str, home: str, settings: Settings) -> None:
        self._command = [program, "--no-pager", "-c", "core.fsmonitor="]
        self._command += [f"--git-dir={git_folder}", f"--work-tree={top}"]
        self._top = top
        self._home = home
        self._settings = settings

    def ignores(self, file: PurePath) -> bool:
        # The dot keeps a name that starts with a colon from being read as pathspec magic.
        name = os.fsencode(f"./{file.relative_to(self._top).as_posix()}\0")
        return bool(self._run("check-ignore", "--no-index", "--stdin", "-z", stdin=name))

    def own_files(self) -> list[PurePath]:
        """A worktree and a submodule keep these elsewhere."""
        names = ("info/exclude", "config", "config.worktree", "HEAD")
        listing = self._run("rev-parse", *(word for name in names for word in ("--git-path", name)))
        return [self._top / line for line in listing.splitlines()]

    def config_files(self) -> Iterator[PurePath]:
        """Also those that do not exist yet."""
        base = PurePath(self._settings.get("XDG_CONFIG_HOME") or os.path.join(self._home, ".config"))
        yield from (base / "git/config", base / "git/ignore", PurePath(self._home, ".gitconfig"))
        for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"):
            if name in self._settings:
                yield PurePath(self._settings[name])
        fields = self._run("config", "--list", "--show-origin", "-z").split("\0")
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            source = self._top / origin.removeprefix("file:")
            key, _, value = entry.partition("\n")
            if origin.startswith("file:"):
                yield source
            if key == "core.excludesfile":
                yield self._top / os.path.expanduser(value)
            elif key.startswith("include") and key.endswith(".path"):
                yield source.parent / os.path.expanduser(value)

    def _run(self, *arguments: str, stdin: bytes = b"") -> str:
        system = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
        done = subprocess.run(
            [*self._command, *arguments],
            input=stdin,
            capture_output=True,
            cwd=self._top,
            env={**self._settings, **system, **_QUIET, "HOME": self._home, "PATH": os.devnull},
            timeout=TIMEOUT_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        # Git only warns of an ignore file that it cannot read, and goes on without it.
        if done.stderr or done.returncode not in (0, 1):
            said = done.stderr.decode(errors="replace").partition("\n")[0][:300]
            raise DocumentError(f"git failed ({said or done.returncode})")
        return os.fsdecode(done.stdout)


def _holds_utf_16(path: str) -> bool:
    """PowerShell's `>` and `>>` write it. Git then silently misses what the user meant it to ignore."""
    with open(path, "rb") as file:
        return b"\0" in file.read(MAX_FILE_CHARACTERS)


def _find_git(top: PurePath) -> str | None:
    places = (os.path.expanduser(os.path.expandvars(place)) for place in GIT_PLACES)
    programs = (os.path.realpath(place) for place in places if os.path.isabs(place) and os.path.isfile(place))
    return next((program for program in programs if not is_inside(program, str(top))), None)


@contextmanager
def _git_folder(top: PurePath, is_repository: bool) -> Iterator[str]:
    """A folder that is no repository borrows an empty one, so that its ignore files still count."""
    if is_repository:
        yield str(top / ".git")
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in ("objects", "refs"):
            Path(folder, name).mkdir()
        Path(folder, "HEAD").write_bytes(b"ref: refs/heads/main\n")
        yield folder
