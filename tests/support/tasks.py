"""Small steps that the task tests share."""

from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.tasks import Freshness, FreshnessChanged, Task
from tests.support import wait_for

SONNET = {"provider": "anthropic", "model": "claude-sonnet-5-5"}


def write(workspace: Path, path: str, text: str) -> Path:
    file = workspace / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


def skill(description: str, body: str = "Steps.") -> str:
    return f"---\nname: deploy\ndescription: {description}\n---\n{body}\n"


async def open_task(client: Client, workspace: Path, task_id: str | None = None, **inputs: Any) -> Task:
    return await client.open_task(workspace=workspace.as_uri(), task_id=task_id, inputs=inputs)


async def becomes(client: Client, status: str) -> Freshness:
    """Only a notification can end this wait, so it shows that the daemon noticed by itself."""
    return (await wait_for(client, FreshnessChanged, lambda n: n.freshness.status == status)).freshness


async def refused(call: Awaitable[object], reason: str) -> str:
    with pytest.raises(Refusal) as caught:
        await call
    assert caught.value.reason == reason, caught.value.message
    return caught.value.message


def changed(freshness: Freshness) -> list[tuple[str, str]]:
    return [(item.name, item.change) for change in freshness.changes for item in change.items]
