"""Putting a question into the right thread, as a plain turn, a quote, a fork or a retry."""

from promptfreeze.cli.choose import by_prefix
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Anchor, Quote
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import FirstTurn

from .question import Question

_RECENT_ATTEMPTS = 200


async def add_turn(client: Client, task: Task, thread: str | None, question: Question) -> str:
    """Returns the thread that now ends with the question."""
    thread_ids = await _candidate_threads(client, task, thread)
    if passage := question.quote or question.fork:
        return await _from_latest_answer(client, thread_ids, Anchor(exact=passage), question)
    if question.retry:
        await client.retry_turn(thread_id=thread_ids[0])
    else:
        await client.add_message(thread_id=thread_ids[0], content=question.content)
    return thread_ids[0]


async def _candidate_threads(client: Client, task: Task, wanted: str | None) -> list[str]:
    """The thread that the user named, or else all of them, the one last asked in first."""
    if wanted == "root":
        return [task.thread_id]
    every = [thread.thread_id for thread in (await client.list_threads(task_id=task.task_id)).threads]
    if wanted is not None:
        return [by_prefix(zip(every, every, strict=True), wanted, "thread")]
    attempts = (await client.list_attempts(task_id=task.task_id, limit=_RECENT_ATTEMPTS)).attempts
    turns = {
        attempt.thread_id: number for number, attempt in enumerate(attempts) if attempt.purpose == "turn"
    }
    return sorted(every, key=lambda thread_id: -turns.get(thread_id, -1))


async def _from_latest_answer(
    client: Client, thread_ids: list[str], anchor: Anchor, question: Question
) -> str:
    """Only the daemon knows whether an answer holds a passage as rendered. Its refusal stores nothing."""
    for thread_id in thread_ids:
        for message in reversed((await client.get_thread(thread_id=thread_id)).messages):
            if message.role != "assistant" or message.status != "completed":
                continue
            try:
                if question.fork:
                    turn = FirstTurn(content=question.content) if question.content else None
                    fork = await client.fork_thread(message_id=message.id, anchor=anchor, first_turn=turn)
                    return fork.thread_id
                quote = Quote(source_message_id=message.id, anchor=anchor, comment=question.comment)
                await client.add_message(thread_id=thread_id, content=question.content, quotes=[quote])
                return thread_id
            except Refusal as refusal:
                if refusal.reason != Reason.TEXT_NOT_IN_SOURCE:
                    raise
    raise Refusal(
        Reason.TEXT_NOT_IN_SOURCE,
        "No completed answer holds that passage. Copy it exactly, or choose another --task or --thread.",
    )
