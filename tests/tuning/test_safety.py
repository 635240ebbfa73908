"""`tune` shows and stores no key, and neither a kill nor a hostile file damages anything."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from promptfreeze.adapters.tuning import jsonc
from promptfreeze.adapters.tuning.edits import MOST_JSON_BYTES
from tests.support.costs import Rig
from tests.support.stdio import HANG_SECONDS

from .senders import cli
from .test_files import settings as settings

SECRET = "planted7f3a9c"
APPLY = ("tune", "--apply", "claude-code-ttl", "--yes")
posix = pytest.mark.skipif(sys.platform != "linux", reason="it needs SIGKILL and a cap on memory")


async def run_after(prelude: str, *args: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-c", f"{prelude}\nfrom promptfreeze.__main__ import main; main()", *args]
    return await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, timeout=HANG_SECONDS
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('{"env":{"ANTHROPIC_API_KEY":"sk-KEY"},"allow":["Bash(curl -u KEY)"]}', "utf-8"),
        ('\ufeff{\r\n  "apiKeyHelper": "echo KEY" // was KEY\r\n}\r\n', "utf-16-le"),
        ('{\n  /* KEY\n KEY */ "env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m", "TOKEN": "KEY"}\n}', "utf-8"),
    ],
)
async def test_a_key_on_the_changed_line(rig: Rig, settings: Path, text: str, encoding: str) -> None:
    settings.write_bytes(original := re.sub(r"\bKEY\b", SECRET, text).encode(encoding))
    shown = await cli("tune", "--json") + await cli(*APPLY)
    assert '"1h"' in shown and '"1h"' in settings.read_bytes().decode(encoding)
    stored = b"".join(path.read_bytes() for path in rig.home.state_dir.rglob("*") if path.is_file())
    shown += await cli("tune", "--undo", "--yes")
    assert SECRET not in shown and SECRET.encode() not in stored and settings.read_bytes() == original


@posix
@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("undoing", [False, True], ids=["apply", "undo"])
async def test_a_kill_at_each_write(settings: Path, call: str, undoing: bool) -> None:
    settings.write_text(original := f'{{\n  "apiKeyHelper": "{SECRET}"\n}}\n')
    settings.chmod(0o600)
    for survived in range(2):
        if undoing:
            await cli(*APPLY)
        prelude = (
            f"import os; real, left = os.{call}, iter(range({survived}))\n"
            f"os.{call} = lambda *a: os.kill(os.getpid(), 9) if next(left, None) is None else real(*a)"
        )
        killed = await run_after(prelude, *(("tune", "--undo", "--yes") if undoing else APPLY))
        assert killed.returncode == -9
        assert jsonc.load(settings.read_text())["apiKeyHelper"] == SECRET
        assert not any(path.stat().st_mode & 0o077 for path in settings.parent.glob("*settings*"))
        await cli("tune", "--undo", "--yes")
        assert settings.read_text() == original
    await cli(*APPLY)
    assert [*settings.parent.glob("*settings*")] == [settings]


@posix
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" " * (MOST_JSON_BYTES + 1), "at most"),
        ('{"a":' * 100_000, "nested"),
        ("/* " * (MOST_JSON_BYTES // 4), "line 1"),
        ('{"a": [' + '"x",' * (MOST_JSON_BYTES // 40) + '"x"]}', None),
    ],
    ids=["large", "deep", "open comments", "one long line"],
)
async def test_under_a_cap_on_memory(settings: Path, text: str, cause: str | None) -> None:
    settings.write_text(text)
    done = await run_after("import resource as r; r.setrlimit(r.RLIMIT_AS, (2**30, 2**30))", *APPLY)
    assert "Traceback" not in done.stderr and bool(done.returncode) == bool(cause)
    assert cause in done.stderr and settings.read_text() == text if cause else "1h" in settings.read_text()
