"""The package works away from its checkout. This needs git and a package index."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Taken before the fixtures hide the home folder, where pip keeps its settings and its cache.
INSTALLER_ENVIRONMENT = dict(os.environ)
USE = """
import asyncio, pathlib, sys
import promptfreeze_protocol
from promptfreeze_protocol.client import Client

assert promptfreeze_protocol.__file__.startswith(sys.prefix)

async def main():
    async with await Client.connect() as client:
        inputs = {"route": {"provider": "anthropic", "model": "claude-sonnet-4-5"}}
        task = await client.open_task(workspace=pathlib.Path.cwd().as_uri(), inputs=inputs)
        print((await client.get_prompt(task_id=task.task_id)).system)

asyncio.run(main())
"""


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None, input: str = "") -> str:
    done = subprocess.run(command, cwd=cwd, env=env, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_freezes_a_prompt(source: str, tmp_path: Path, workspace: Path) -> None:
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":  # By way of the source distribution, which is thus checked too.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=ROOT, env=INSTALLER_ENVIRONMENT)
        requirement = str(next(tmp_path.glob("*.whl")))
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", requirement, cwd=tmp_path, env=INSTALLER_ENVIRONMENT)

    (workspace / "AGENTS.md").write_text("Answer in haiku.\n")
    body = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}'
    request = f"Content-Length: {len(body)}\r\n\r\n{body}"
    assert "protocolVersion" in run(
        programs / "promptfreeze", "serve", "--stdio", cwd=workspace, input=request
    )
    assert "Answer in haiku." in run(programs / "python", "-c", USE, cwd=workspace)
    assert '"fresh"' in run(programs / "promptfreeze", "status", "--json", cwd=workspace)
    run(programs / "promptfreeze", "daemon", "stop", cwd=workspace)
