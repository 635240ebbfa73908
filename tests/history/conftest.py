import asyncio
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.history import History
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Attempt
from tests.support import in_process_daemon
from tests.support.stdio import HANG_SECONDS
from tests.support.transcripts import Session


@pytest.fixture
def user(home) -> Path:
    return Path.home()


@pytest.fixture
async def client(home, workspace) -> AsyncIterator[Client]:
    async with in_process_daemon(home), await Client.connect([workspace], home, start=False) as client:
        yield client


async def import_history(client: Client, **variables: str) -> History:
    return await client.import_history(home=str(Path.home()), variables=variables)


async def everything(client: Client) -> list[tuple[Task, list[Attempt]]]:
    """All tasks, closed ones too, oldest first."""
    tasks = sorted((await client.list_tasks(include_closed=True)).tasks, key=lambda task: task.created_at)
    return [
        (task, (await client.list_attempts(task_id=task.task_id, limit=10_000)).attempts) for task in tasks
    ]


async def task_once(client: Client, holds: Callable[[Task], object]) -> Task:
    """Waits on notifications only, as an editor does."""
    async with asyncio.timeout(HANG_SECONDS):
        while not (found := list(filter(holds, (await client.list_tasks(include_closed=False)).tasks))):
            await client.next_notification()
    return found[0]


def counts(attempts: list[Attempt]) -> list[tuple[int | None, ...]]:
    usages = [attempt.usage for attempt in attempts]
    return [
        (each.prompt_tokens, each.read_tokens, each.written_tokens, each.output_tokens) for each in usages
    ]


def sent(session: Session, start: int = 0) -> list[tuple[int, ...]]:
    return [(each.prompt, each.read, each.written, each.output) for each in session.sent[start:]]


def causes(attempts: list[Attempt]) -> list[str]:
    explanations = [attempt.explanation for attempt in attempts]
    return [why.cause.kind if why.cause else why.reason for why in explanations]
