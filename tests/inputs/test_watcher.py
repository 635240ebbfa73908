import asyncio
import errno
import os
import random
import shutil
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

import pytest

from promptfreeze.adapters.files import watcher
from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.adapters.files.watch_backends import (
    Backend,
    InotifyBackend,
    ObserverBackend,
    native_backend,
)
from promptfreeze.adapters.files.watcher import Watcher, WatchPlan
from promptfreeze.core.inputs.conventions import CONVENTION_NAMES, CONVENTIONS, Convention
from promptfreeze.core.inputs.sources import Scan
from tests.inputs.trees import Link, sample, skill, write

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses inotify")
# A change that goes unnoticed shows as a hang.
pytestmark = pytest.mark.timeout(120)


class Follower:
    """Uses a scanner and a watcher as the daemon does: it scans only on a hint."""

    def __init__(self, root: Path, backend: Backend) -> None:
        self.root = root
        self.hinted = asyncio.Event()
        self.watcher = Watcher(self.hinted.set, backend)
        self.scanner = Scanner(root)
        self.scan = Scan()

    def catch_up(self) -> None:
        while True:
            result = self.scanner.scan(CONVENTION_NAMES)
            self.scan = result.scan
            if not self.watcher.follow(result.watch):
                return

    async def sees(self, *said: str) -> None:
        while [source.text or source.description for source in self.scan.sources] != list(said):
            await self.next_scan()

    async def next_scan(self) -> None:
        await self.hinted.wait()
        self.hinted.clear()
        await asyncio.to_thread(self.catch_up)

    def start(self, tree: dict[str, str]) -> None:
        write(self.root, tree)
        self.catch_up()


@pytest.fixture(params=[native_backend, ObserverBackend], ids=["native", "observer"])
async def follower(root: Path, request: pytest.FixtureRequest) -> AsyncIterator[Follower]:
    made = Follower(root, request.param())
    yield made
    made.watcher.close()


native = pytest.mark.parametrize("follower", [native_backend], ids=["native"], indirect=True)


async def drain(folder: Path) -> None:
    """Returns once every earlier event has been handled, since all watches share one queue."""
    seen = asyncio.Event()
    marker = Watcher(seen.set)
    marker.follow(WatchPlan.for_file(folder / "marker"))
    (folder / "marker").touch()
    await seen.wait()
    marker.close()


@native
@pytest.mark.parametrize("row", CONVENTIONS, ids=lambda row: row.path)
async def test_each_convention_created_edited_and_deleted(
    follower: Follower, home: Path, row: Convention
) -> None:
    follower.start({})
    base = home if row.in_home else follower.root
    for says in ("First", "Second"):
        path, content = sample(row, says)
        write(base, {path.removeprefix("~/"): content})
        await follower.sees(says)
    (base / path.removeprefix("~/")).unlink()
    await follower.sees()


async def test_rules_above_the_workspace_and_in_other_letter_cases(follower: Follower) -> None:
    follower.start({"../.git/HEAD": ""})
    write(follower.root, {"../agents.md": "Above"})
    await follower.sees("Above")
    write(follower.root, {"../.claude/Rules/a.md": "Also above"})
    await follower.sees("Above", "Also above")


def save_by_rename(path: Path, text: str) -> None:
    path.with_name(".tmp").write_text(text)
    path.with_name(".tmp").replace(path)


def save_by_moving_away(path: Path, text: str) -> None:
    path.replace(path.parents[2] / "backup")
    path.write_text(text)


@pytest.mark.parametrize("save", [Path.write_text, save_by_rename, save_by_moving_away])
async def test_saves(follower: Follower, save: Callable[[Path, str], None]) -> None:
    follower.start({"AGENTS.md": "Start"})
    for text in ("One", "Two"):
        save(follower.root / "AGENTS.md", text)
        await follower.sees(text)


@pytest.mark.parametrize("folder", [".claude/rules", ".claude", "."])
async def test_a_folder_deleted_renamed_and_swapped(follower: Follower, tmp_path: Path, folder: str) -> None:
    rule, target = ".claude/rules/sub/a.md", follower.root / folder

    async def is_live(text: str) -> None:
        for version in (text, f"{text}, edited"):
            write(follower.root, {rule: version})
            await follower.sees(version)

    follower.start({rule: "Start"})
    shutil.rmtree(target)
    await is_live("Made again at once")
    shutil.rmtree(target)
    await follower.sees()
    await is_live("Made again later")
    target.rename(tmp_path / "old")
    await follower.sees()
    await is_live("Made after a rename")
    target.rename(tmp_path / "newer")
    (tmp_path / "old").rename(target)
    await follower.sees("Made again later, edited")
    await is_live("Swapped")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_checkout(follower: Follower) -> None:
    def git(*words: str) -> None:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *author, *words], cwd=follower.root, check=True, capture_output=True)

    git("init")
    for branch in ("a", "b"):
        git("checkout", "-b", branch)
        shutil.rmtree(follower.root / ".claude", ignore_errors=True)
        write(follower.root, {f".claude/rules/{branch}.md": f"On {branch}"})
        git("add", ".")
        git("commit", "-m", branch)
    follower.start({})
    for branch in "aba":
        git("checkout", branch)
        await follower.sees(f"On {branch}")
    write(follower.root, {".claude/rules/a.md": "Edited"})
    await follower.sees("Edited")


async def test_a_link_its_target_and_the_link_between(follower: Follower) -> None:
    follower.start({"AGENTS.md": Link("docs/now/a.md"), "docs/now": Link("v1"), "docs/v1/a.md": "One"})
    save_by_rename(follower.root / "docs/v1/a.md", "Edited")
    await follower.sees("Edited")
    (follower.root / "docs/now").unlink()
    write(follower.root, {"docs/now": Link("v2")})
    await follower.sees()
    write(follower.root, {"docs/v2/a.md": "Two"})
    await follower.sees("Two")


async def test_a_skill_linked_in_later(follower: Follower) -> None:
    follower.start({".claude/skills/.keep": "", "vendor/a/SKILL.md": skill("a", "One")})
    write(follower.root, {".claude/skills/a.v1": Link("../../vendor/a")})
    await follower.sees("One")
    write(follower.root, {"vendor/a/SKILL.md": skill("a", "Two")})
    await follower.sees("Two")


async def test_a_mention_becomes_a_file_and_then_is_ignored(follower: Follower) -> None:
    follower.start({"CLAUDE.md": "See @notes/todo"})
    write(follower.root, {"notes/todo": "Do this"})
    await follower.sees("See @notes/todo", "Do this")
    write(follower.root, {"notes/.gitignore": "todo"})
    await follower.sees("See @notes/todo")


@native
@pytest.mark.parametrize("seed", range(3))
async def test_after_any_changes_it_ends_up_at_a_fresh_scan(follower: Follower, seed: int) -> None:
    chance, root = random.Random(seed), follower.root
    files = ["AGENTS.md", "CLAUDE.md", "docs/a.md", ".claude/rules/x/a.md", ".claude/skills/s/SKILL.md"]
    folders = ["docs", "spare", ".claude", ".claude/rules", ".claude/rules/x", ".claude/skills/s"]
    changes: list[Callable[[], object]] = [
        *[lambda: write(root, {chance.choice(files): skill(str(chance.random()), body="See @docs/a.md")})]
        * 3,
        lambda: (root / chance.choice(files + folders)).unlink(),
        lambda: shutil.rmtree(root / chance.choice([*folders, "."])),
        lambda: (root / chance.choice(folders)).rename(root / chance.choice(folders)),
        lambda: write(root, {chance.choice(folders): Link(root / chance.choice(folders))}),
        lambda: write(root, {chance.choice(files): Link(root / chance.choice(files))}),
    ]
    follower.start({})
    for _ in range(40):
        for change in chance.choices(changes, k=2):
            with suppress(OSError):
                change()
        expected = Scanner(root).scan(CONVENTION_NAMES).scan
        while follower.scan != expected:
            await follower.next_scan()


async def test_a_single_file_that_is_missing_and_then_a_link(tmp_path: Path) -> None:
    config, hinted = tmp_path / "settings/app/config.toml", asyncio.Event()
    watching, plan = Watcher(hinted.set), WatchPlan.for_file(config) | WatchPlan()
    for change in ({"real/c": "1", "settings/app/config.toml": Link("../../real/c")}, {"real/c": "2"}):
        assert watching.follow(plan)
        hinted.clear()
        write(tmp_path, change)
        await hinted.wait()
    watching.close()
    assert (watching.watch_count, watching.follow(plan)) == (0, False)


async def test_a_new_name_in_a_watched_folder_asks_for_another_scan(follower: Follower) -> None:
    follower.start({"CLAUDE.md": "Text"})
    write(follower.root, {"CLAUDE.md": "See @later.md"})
    assert follower.watcher.follow(follower.scanner.scan(CONVENTION_NAMES).watch)


@linux
@native
async def test_other_files_and_our_own_reads_cause_no_hint(follower: Follower, tmp_path: Path) -> None:
    follower.start({"AGENTS.md": "Text", ".claude/skills/a/SKILL.md": skill("a"), ".claude/rules/a.md": "A"})
    noise = ["build.log", "README.md", "src/AGENTS.md", ".gitignore", "../sibling", ".claude/settings.json"]
    noise += [".claude/rules/.a.md.swp", ".claude/rules/a.md~", ".claude/skills/a/scripts/run.py"]
    write(follower.root, dict.fromkeys(noise, "Noise"))
    follower.catch_up()
    await drain(tmp_path)
    assert not follower.hinted.is_set()


@linux
async def test_a_storm_does_not_flood_the_loop(root: Path, tmp_path: Path) -> None:
    hints: list[None] = []
    watching = Watcher(lambda: hints.append(None))
    watching.follow(WatchPlan.for_file(root / "a"))
    for _ in range(1000):
        (root / "a").touch()
        (root / "a").unlink()
    await drain(tmp_path)
    watching.close()
    assert 1 <= len(hints) < 100


async def test_watches_do_not_grow_with_the_workspace_nor_threads_with_skills(follower: Follower) -> None:
    follower.start({".claude/skills/first/SKILL.md": skill("first")})
    watches, threads = follower.watcher.watch_count, threading.active_count()
    follower.start({f"src/{number}/AGENTS.md": "Nested" for number in range(200)})
    assert follower.watcher.watch_count == watches
    follower.start({f".claude/skills/s{number}/SKILL.md": skill(f"s{number}") for number in range(200)})
    assert len(follower.scan.sources) == 201
    assert threading.active_count() <= threads


@linux
async def test_workspaces_share_one_instance_and_close_alone(root: Path) -> None:
    def instances() -> int:
        return sum("inotify" in os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir())

    last, *others = [Follower(root, native_backend()) for _ in range(150)]
    last.start({})
    before = instances()
    for other in others:
        other.start({})
    assert 0 < instances() <= before
    for other in others:
        other.watcher.close()
    write(root, {"AGENTS.md": "Still seen"})
    await last.sees("Still seen")
    last.watcher.close()


@linux
@native
async def test_an_overflow_is_a_hint_and_renews_the_watches(follower: Follower) -> None:
    from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD, WatchDescriptor

    follower.start({"AGENTS.md": "One"})
    overflow = InotifyEvent(WatchDescriptor(-1), InotifyConstants.IN_Q_OVERFLOW, 0, b"")
    InotifyFD.get_instance().handle_event(overflow)
    await follower.hinted.wait()
    assert follower.watcher.follow(follower.scanner.scan(CONVENTION_NAMES).watch)
    write(follower.root, {"AGENTS.md": "Two"})
    await follower.sees("Two")


@linux
@native
async def test_without_watches_it_polls_and_says_so(
    follower: Follower, monkeypatch: pytest.MonkeyPatch
) -> None:
    def exhausted(*_: object) -> None:
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(InotifyBackend, "watch", exhausted)
        follower.start({})
        assert "watch limit reached" in str(follower.watcher.problem)
        for text in ("One", "Two"):
            write(follower.root, {"AGENTS.md": text})
            await follower.sees(text)
    follower.catch_up()
    assert follower.watcher.problem is None
    assert follower.watcher.watch_count > 0
