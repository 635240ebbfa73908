"""The JetBrains template's command line, driven by a real LSP4J client. No IDE is run."""

import asyncio
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from promptfreeze_protocol.client import Client
from tests.editors.story import miss, open_task, write_rule
from tests.real.tools import conda_prefix

TEMPLATE = Path(__file__).parents[2] / "editor-client/jetbrains/promptfreeze/template.json"


def lsp4j_classpath() -> str:
    plugins = conda_prefix("jdtls", "--no-deps") / "libexec/jdtls/plugins"
    return os.pathsep.join(map(str, [*plugins.glob("org.eclipse.lsp4j*.jar"), *plugins.glob("*.gson_*.jar")]))


async def test_diagnostic_lens_refresh_and_warning(client: Client, workspace: Path) -> None:
    rule = write_rule(workspace, "Use tabs.")
    task = await open_task(client, workspace)
    command = shlex.split(json.loads(TEMPLATE.read_text())["programArgs"]["default"])
    java = await asyncio.create_subprocess_exec(
        *("java", "-cp", lsp4j_classpath(), str(Path(__file__).with_name("Lsp4jClient.java"))),
        *(workspace.as_uri(), rule.as_uri(), *command),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
    )
    assert java.stdin and java.stdout
    output = java.stdout

    async def seen(what: str) -> Any:
        return json.loads(await asyncio.wait_for(output.readline(), 120))[what]

    try:
        offered = await seen("capabilities")
        assert offered["executeCommandProvider"]["commands"] == ["promptfreeze.server.refresh"]

        write_rule(workspace, "Use spaces.")
        published = await seen("diagnostics")
        assert published["uri"] == rule.as_uri()
        assert [diagnostic["code"] for diagnostic in published["diagnostics"]] == ["stale"]
        lens = await seen("lens")
        assert lens["command"]["title"] == 'Refresh the prompt of "Fix login"'
        [action] = await seen("actions")
        assert (action["kind"], action["command"]) == ("quickfix", lens["command"])

        await seen("dismissed")
        assert (await client.get_task(task_id=task.task_id)).freshness.status == "stale"
        java.stdin.write(b"\n")
        assert len((await seen("question"))["actions"]) == 2
        assert (await seen("diagnostics"))["diagnostics"] == []
        assert "Use spaces." in (await client.get_prompt(task_id=task.task_id)).system

        await miss(client, task)
        assert "Fix login" in (await seen("message"))["message"]
        assert await seen("exit") == 0
        assert await java.wait() == 0
    finally:
        if java.returncode is None:
            java.kill()
            await java.wait()
