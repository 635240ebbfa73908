"""Several installs, and clients with different environments, share one store."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import promptfreeze_protocol
from promptfreeze_protocol import VERSION, launcher
from promptfreeze_protocol.blocking import BlockingClient
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from tests.support import kill_daemon, run_cli


class Install:
    """Another virtual environment, with its own copy of the protocol package, and its own version."""

    def __init__(self, folder: Path, version: str) -> None:
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        packages = next(folder.glob("lib/python*/site-packages"))
        shutil.copytree(Path(promptfreeze_protocol.__file__).parent, packages / "promptfreeze_protocol")
        (packages / "rest.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
        self._versioned = packages / "promptfreeze_protocol/__init__.py"
        self.become(version)

    def become(self, version: str) -> None:
        with self._versioned.open("a") as file:
            file.write(f"VERSION = {version!r}\n")

    def run_command(self) -> None:
        subprocess.run([self.python, "-m", "promptfreeze", "tasks"], check=True, capture_output=True)

    def use_as_library(self, method: str = "listTasks") -> None:
        code = f"import promptfreeze_protocol.blocking as b; b.BlockingClient.connect().request({method!r})"
        subprocess.run([self.python, "-c", code], check=True, capture_output=True, text=True)


def server(start: bool = False):
    with BlockingClient.connect(start=start) as client:
        return client.server


def test_an_older_install_uses_and_restarts_the_newer_daemon_until_that_is_removed(home, tmp_path):
    newer = Install(tmp_path / "newer", "99.0")
    newer.run_command()
    first = server()
    assert run_cli("tasks").returncode == 0
    assert server(start=True) == first and first.version == "99.0"

    launcher.stop_daemon(home)
    assert run_cli("tasks").returncode == 0
    assert server().version == "99.0"

    shutil.rmtree(newer.folder)
    assert run_cli("tasks").returncode == 0
    assert server().version == VERSION


def test_an_equal_install_or_a_newer_library_leaves_the_daemon_alone(home, tmp_path):
    first = server(start=True)
    other = Install(tmp_path / "other", VERSION)
    other.run_command()
    other.become("99.0")
    other.use_as_library()
    assert server() == first
    launcher.stop_daemon(home)
    other.use_as_library()
    assert server().version == VERSION
    with pytest.raises(subprocess.CalledProcessError) as failed:
        other.use_as_library("methodOf99")
    assert f"The daemon is older ({VERSION})" in failed.value.stderr

    other.run_command()
    assert server().version == "99.0"
    other.become("99.1")  # The daemon's own files have changed under it.
    other.use_as_library()
    assert server().version == "99.1"


def test_a_frozen_application_never_runs_itself_as_the_daemon(home, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(Refusal, match="Install promptfreeze"):
        server(start=True)
    run_cli("tasks")
    launcher.stop_daemon(home)
    assert server(start=True).version == VERSION


@pytest.mark.skipif(sys.platform != "linux", reason="XDG variables apply on Linux")
def test_clients_that_name_different_configs_share_one(tmp_path, monkeypatch):
    monkeypatch.delenv("PROMPTFREEZE_HOME")
    usual = Path(os.environ["HOME"], ".config/promptfreeze/config.toml")
    moved = tmp_path / "promptfreeze/config.toml"
    terminal = {"XDG_CONFIG_HOME": str(tmp_path)}

    def config_in_use() -> Path:
        return Path(json.loads(run_cli("daemon", "status", "--json").stdout)["configPath"])

    try:
        run_cli("tasks")  # As an editor would, which knows nothing of the terminal's variable.
        assert run_cli("keep-warm", "--pings", "--yes").returncode == 0
        assert run_cli("keep-warm", "--no-pings", env=terminal).returncode == 0
        assert config_in_use() == usual and "pings = false" in usual.read_text() and not moved.exists()

        moved.parent.mkdir()
        moved.write_text("[keep_warm]\npings = true\n")
        for output in ([], ["--json"]):
            refused = run_cli("keep-warm", "--pings", "--yes", *output, env=terminal)
            assert refused.returncode == 2 and "pings = false" in usual.read_text()
            assert all(str(file) in refused.stderr + refused.stdout for file in (usual, moved))
        usual.write_text(moved.read_text())
        assert "withdrawn" in run_cli("keep-warm", "--no-pings", env=terminal).stderr
        assert all("pings = false" in file.read_text() for file in (usual, moved))

        usual.unlink()
        assert run_cli("keep-warm", "--no-pings", env=terminal).returncode == 0
        assert config_in_use() == moved and "pings = false" in moved.read_text()

        run_cli("daemon", "stop")
        run_cli("tasks")
        assert config_in_use() == moved
    finally:
        kill_daemon(Home.from_environment())


@pytest.mark.skipif(sys.platform != "linux", reason="XDG variables apply on Linux")
def test_a_no_to_pings_holds_against_a_config_that_turns_up_later(tmp_path, monkeypatch):
    monkeypatch.delenv("PROMPTFREEZE_HOME")
    (tmp_path / "promptfreeze").mkdir()
    (tmp_path / "promptfreeze/config.toml").write_text("[keep_warm]\npings = true\n")
    try:
        assert json.loads(run_cli("keep-warm", "--no-pings", "--json").stdout)["pings"] is False
        assert "two config files" in run_cli("tasks", env={"XDG_CONFIG_HOME": str(tmp_path)}).stderr
    finally:
        kill_daemon(Home.from_environment())
