"""Streaming the answer, and saying what it used."""

import asyncio
from collections.abc import Iterator

from promptfreeze.cli.choose import relative_name
from promptfreeze.cli.connect import route_key
from promptfreeze.cli.output import Exit, print_json, safe_line, say
from promptfreeze.cli.render.task_lines import is_fresh, problem_facts
from promptfreeze.core.wording import dollars, duration, tokens
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RouteInfo
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import Message

_ENDINGS = {
    "max_tokens": "The answer was cut off at the output limit.",
    "refusal": "The model refused to answer.",
    "tool_use": "The model called a tool, and `ask` runs none.",
}


async def answer(
    client: Client, task: Task, thread_id: str, route: RouteInfo, again: str, as_json: bool
) -> Exit:
    """`again` is the start of the command that continues this thread."""
    streaming = asyncio.create_task(_stream(client, thread_id, route_key(route), show=not as_json))
    try:
        try:
            message = await asyncio.shield(streaming)
        except asyncio.CancelledError:  # The first Ctrl-C.
            await client.stop(thread_id=thread_id)
            message = await streaming
    except Refusal as refusal:
        cause = refusal.message.removesuffix(".") + "."
        if refusal.reason in (Reason.MISSING_KEY, Reason.KEY_REJECTED):
            if not route.api_key_env:
                cause += " Name the key's variable in the route's api_key_env, in config.toml."
            elif route.api_key_env not in cause:
                cause += f" The key is read from {route.api_key_env}."
        details = refusal.details | {"taskId": task.task_id, "threadId": thread_id}
        raise Refusal(refusal.reason, f"{cause} To try again: {again} --retry", **details) from None

    if as_json:
        print_json(
            {
                "taskId": task.task_id,
                "threadId": thread_id,
                "workspace": task.workspace,
                "text": message.text,
                "message": message,
            }
        )
    else:
        task = await client.get_task(task_id=task.task_id)
        for remark in _remarks(message, task):
            say(safe_line(remark), err=True, fg="yellow")
        say(safe_line(f"Workspace: {relative_name(task.workspace)}"), err=True, dim=True)
        say(f"Continue with: {again}", err=True, dim=True)
        say(usage_line(message), err=True, dim=True)
    return Exit.INTERRUPTED if message.status == "stopped" else Exit.OK


async def _stream(client: Client, thread_id: str, key: str | None, show: bool) -> Message:
    stream = client.stream(thread_id=thread_id, api_key=key)
    line_is_open = False
    try:
        async for event in stream:
            if event.type == "text" and event.text and show:
                say(event.text, nl=False)
                line_is_open = not event.text.endswith("\n")
            elif event.type == "retrying":
                wait = duration((event.retry_after_ms or 0) / 1000)
                say(safe_line(f"Trying again in {wait} ({event.reason})."), err=True, fg="yellow")
    finally:
        if line_is_open:
            say()
    return stream.message


def usage_line(message: Message) -> str:
    usage = message.usage
    if usage is None:
        return "The provider sent no usage, so tokens and cost are unknown."
    read, written, output = (
        "unknown" if count is None else f"{count:,}"
        for count in (usage.read_tokens, usage.written_tokens, usage.output_tokens)
    )
    cache = f"cache: {read} read, {written} written"
    return f"{tokens(usage.prompt_tokens)} in ({cache}), {output} out, cost {dollars(message.cost)}"


def _remarks(message: Message, task: Task) -> Iterator[str]:
    if message.status == "stopped":
        yield "Stopped. The partial answer is kept." if message.text else "Stopped before any answer."
    elif ending := _ENDINGS.get(message.stop_reason or ""):
        yield ending
    if not is_fresh(task):
        yield f"The prompt is {task.freshness.status}. `promptfreeze refresh -t {task.task_id}` updates it."
    yield from task.view.notices
    yield from (f"{fact.label}: {fact.text}" for fact in problem_facts(task))
