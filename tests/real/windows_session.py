"""Runs only through test_windows.py, where nothing but loopback exists."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import StdioPeer
from tests.support.stdio import HANG_SECONDS

from . import wine
from .third_party import require_isolation
from .whole_job import Build, do_the_whole_job

TWO_FIRST_COMMANDS = """
import subprocess, sys
command = [sys.executable, "-m", "promptfreeze", "tasks"]
both = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
for process in both:
    print(process.communicate())
    assert process.returncode == 0
"""


@pytest.fixture(scope="module")
def programs(request) -> Iterator[Path]:
    require_isolation()
    with wine.running():
        yield Path(request.config.option.basetemp).parent / "venv/Scripts"


@pytest.fixture
async def build(programs: Path, tmp_path: Path) -> Build:
    (workspace := tmp_path / "My Projekt ü").mkdir()
    python = wine.windows_path(programs / "python.exe")
    return Build(
        ["wine", programs / "promptfreeze.exe"], wine.environment(), workspace, python, wine.windows_path
    )


async def test_the_whole_job(build: Build, tmp_path: Path) -> None:
    await do_the_whole_job(build, tmp_path / "Jörg Ö")


async def test_what_only_windows_has(build: Build, tmp_path: Path) -> None:
    build.environment["PROMPTFREEZE_HOME"] = wine.windows_path(tmp_path / "home")
    # From a Windows program, as Wine's daemon would inherit our own stderr, and hold it open.
    first_starts = ["wine", build.python, "-c", TWO_FIRST_COMMANDS]
    pipes = {"input": b"", "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    done = subprocess.run(first_starts, env=build.environment, timeout=HANG_SECONDS, **pipes)
    assert done.returncode == 0, done.stdout
    async with build.started("serve", "--stdio") as process:
        peer = StdioPeer(process)
        await peer.initialize()
        # As VS Code spells a drive.
        uri = build.workspace.as_uri().replace("file://", "file:///z%3A")
        task = await peer.call("promptfreeze/openTask", {"workspace": uri})
        assert (await build.json("status"))["taskId"] == task["taskId"]
        assert wine.windows_path(build.workspace) in await build.run("tasks", "--all")
        await peer.call("promptfreeze/deleteTask", {"taskId": task["taskId"]})
        await peer.close()

    (build.workspace / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (build.workspace / "agent.cmd").write_text(f'@"{build.python}" show.py %*\r\n')
    # Wine's cmd.exe reads `&` and `%` differently from Windows', so their quoting cannot be tried here.
    words = ["-c", 'base_url="http://127.0.0.1:1/v1"', "two words"]
    assert json.loads(await build.run("run", "--", ".\\agent.cmd", *words)) == words
    await build.run("daemon", "stop")
