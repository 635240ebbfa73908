"""`make dist`: the program works with no Python, and shares its daemon with an ordinary install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from promptfreeze.cli.main import COMMANDS
from promptfreeze_protocol.home import Home
from tests.support import run_cli

from .third_party import REPOSITORY
from .whole_job import Build, do_the_whole_job

# Taken before the fixtures hide the home folder, where pip keeps its settings and its cache.
INSTALLER_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    subprocess.run(["make", "standalone"], cwd=REPOSITORY, env=INSTALLER_ENVIRONMENT, check=True)
    # As packing it in an extension does, this moves it and turns its links into files.
    return (
        shutil.copytree(REPOSITORY / "dist/promptfreeze", tmp_path_factory.mktemp("dist") / "my copy")
        / "promptfreeze"
    )


@pytest.fixture
def build(program: Path, workspace: Path) -> Build:
    bare = {name: os.environ[name] for name in ("HOME", "PROMPTFREEZE_HOME")} | {"PATH": os.devnull}
    return Build([program], bare, workspace, sys.executable)


async def test_it_does_the_whole_job(build: Build, home: Home) -> None:
    await do_the_whole_job(build, home.config_path.parent)
    for name in (name for section in COMMANDS.values() for name in section):
        assert "Usage:" in await build.run(name, "--help")


async def test_it_loads_nothing_of_the_python_that_built_it_and_shares_its_daemon(
    build: Build, program: Path
) -> None:
    assert (await build.json("doctor"))["ok"]
    daemon = psutil.Process((await build.json("daemon", "status"))["pid"])
    assert daemon.exe() == str(program)
    assert not [
        mapped.path
        for mapped in daemon.memory_maps()
        if mapped.path.startswith((sys.base_prefix + "/lib/python", str(REPOSITORY)))
    ]
    assert run_cli("doctor", cwd=build.workspace).returncode == 0
    assert (await build.json("daemon", "status"))["pid"] == daemon.pid
