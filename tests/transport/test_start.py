"""What a daemon loads as it starts, and what it keeps for the next start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import promptfreeze
from promptfreeze_protocol import launcher
from promptfreeze_protocol.blocking import BlockingClient
from tests.simulator import Simulator


def restart(home) -> None:
    launcher.stop_daemon(home)
    with BlockingClient.connect(home) as client:
        assert client.request("daemonStatus")["tasks"] == 0


def test_generated_code_is_compiled_once_and_again_if_its_file_is_damaged(home):
    restart(home)
    cache = home.state_dir / "classes.cache"
    content, written = cache.read_bytes(), cache.stat().st_mtime_ns
    assert b"InitializeParams" in content
    restart(home)
    assert cache.stat().st_mtime_ns == written
    cache.write_bytes(content.replace(b"__init__", b"__tini__"))
    restart(home)
    assert b"__tini__" not in cache.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_running_daemon_reads_none_of_its_code_from_disk(home, workspace, tmp_path):
    copy = shutil.copytree(Path(promptfreeze.__file__).parent, tmp_path / "install/promptfreeze")
    command = [
        sys.executable,
        "-m",
        "promptfreeze",
        launcher.DAEMON_ENTRY,
        home.config_file,
        home.state_folder,
    ]
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(copy.parent)}, stdout=subprocess.PIPE, check=True
    )
    for file in (*copy.rglob("*.py"), *copy.rglob("*.toml")):
        file.write_text("raise RuntimeError('from the next version')")
    with Simulator() as sim, BlockingClient.connect(home, start=False, timeout=60) as client:
        route = {"provider": "anthropic", "model": "claude-sonnet-5", "baseUrl": sim.url}
        task = client.open_task(workspace=workspace.as_uri(), inputs={"route": route})
        client.add_message(thread_id=task.thread_id, content="Hello")
        assert client.generate(thread_id=task.thread_id, api_key="key").text
        assert client.get_report().model_dump()
