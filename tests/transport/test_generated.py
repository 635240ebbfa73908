"""The generated files are current, and say what really crosses the wire."""

import json
from pathlib import Path
from typing import Any

import jsonschema
import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.generate import stale_files

ROOT = Path(__file__).parents[2]


def test_the_generated_files_are_current(tmp_path: Path) -> None:
    assert list(stale_files(ROOT)) == [], "Run `python -m promptfreeze_protocol.generate`."
    assert len(stale_files(tmp_path)) == 3


async def test_real_calls_fit_the_schema(client: Client, workspace: Path) -> None:
    schema = json.loads((ROOT / "protocol/schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)

    def check(method: str, side: str, value: Any) -> None:
        jsonschema.validate(
            value, {"$defs": schema["$defs"], **schema["methods"][f"promptfreeze/{method}"][side]}
        )

    (workspace / "AGENTS.md").write_text("Be brief.\n")
    task = {"taskId": "t"}
    calls = {
        "openTask": task | {"workspace": workspace.as_uri(), "inputs": {"tools": [{"name": "read"}]}},
        "getPrompt": task,
        "previewRefresh": task,
        "reportUsage": task | {"usage": {"input_tokens": 5000, "output_tokens": 1}},
        "daemonStatus": {},
    }
    for method, params in calls.items():
        check(method, "params", params)
        check(method, "result", await client.request(method, params))
    check("checkToolCall", "result", {"verdict": "from-a-newer-daemon"})
    with pytest.raises(jsonschema.ValidationError):
        check("refreshPrompt", "params", task | {"strategy": "other"})
