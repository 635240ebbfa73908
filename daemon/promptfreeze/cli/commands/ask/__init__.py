"""`promptfreeze ask`."""

import shlex
from pathlib import Path

import click

from promptfreeze.cli.choose import existing_folder, workspace_option
from promptfreeze.cli.connect import with_client
from promptfreeze.cli.output import json_option, print_json, say
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.inputs import Inputs, RouteInfo
from promptfreeze_protocol.models.tasks import Task

from .answer import answer
from .question import Question, read_question
from .resume import resume_task
from .turn import add_turn

_EXAMPLE_ROUTE = """\
[defaults]
route = "claude"

[routes.claude]
provider = "anthropic"
model = "claude-sonnet-5-5"
api_key_env = "ANTHROPIC_API_KEY"\
"""


@click.command("ask")
@click.argument("words", metavar="[QUESTION]...", nargs=-1)
@click.option("-r", "--route", metavar="NAME", help="A route of config.toml. Default: `[defaults] route`.")
@click.option("--profile", metavar="NAME", help="A profile of config.toml.")
@click.option("-c", "--continue", "resume", is_flag=True, help="Continue the most recently used open task.")
@click.option(
    "-t", "--task", "task_id", metavar="ID", help="Continue this task. The start of its id will do."
)
@click.option(
    "--thread", metavar="ID", help="Continue this thread, or `root`. Default: the one last asked in."
)
@click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Attach a text file, image or PDF; `-` is stdin. Can be repeated.",
)
@click.option("--quote", metavar="TEXT", help="Quote this passage of an earlier answer.")
@click.option("--comment", metavar="TEXT", help="What you have to say about the quote.")
@click.option("--fork", metavar="TEXT", help="Start a new thread from this passage of an earlier answer.")
@click.option("--retry", is_flag=True, help="Send the latest question again, and replace its answer.")
@workspace_option
@json_option
def command(
    words: tuple[str, ...],
    route: str | None,
    profile: str | None,
    resume: bool,
    task_id: str | None,
    thread: str | None,
    files: tuple[Path, ...],
    quote: str | None,
    comment: str | None,
    fork: str | None,
    retry: bool,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Ask a model, with the workspace's frozen prompt. Without QUESTION, it is read from stdin.

    The answer streams to stdout; tokens and cost go to stderr. Ctrl-C stops it and keeps what has arrived.
    Each question starts a new task, unless an option refers to an earlier one.
    """
    question = read_question(words, files, quote, comment, fork, retry)
    inputs = Inputs.model_validate(
        {name: value for name, value in (("route", route), ("profile", profile)) if value}
    )
    continues = resume or retry or any(given is not None for given in (task_id, thread, quote, fork))
    _ask(question, inputs, workspace, continues, task_id, thread, as_json)


@with_client
async def _ask(
    client: Client,
    question: Question,
    inputs: Inputs,
    workspace: Path | None,
    continues: bool,
    task_id: str | None,
    thread: str | None,
    as_json: bool,
) -> int | None:
    if continues:
        task = await resume_task(client, workspace, task_id, inputs)
    else:
        task = await client.open_task(workspace=existing_folder(workspace).as_uri(), inputs=inputs)
    try:
        route = None if question.only_forks else await _route(client, task)
        thread_id = await add_turn(client, task, thread, question)
    except Refusal:
        if not continues:
            await client.delete_task(task_id=task.task_id)
        raise

    again = f"promptfreeze ask -t {shlex.quote(task.task_id)}"
    if thread_id != task.thread_id:
        again += f" --thread {thread_id}"
    if route:
        return await answer(client, task, thread_id, route, again, as_json)
    if as_json:
        print_json({"taskId": task.task_id, "threadId": thread_id})
    else:
        say(f"Forked. Ask in the new thread with: {again} QUESTION")
    return None


async def _route(client: Client, task: Task) -> RouteInfo:
    if task.route:
        return task.route
    if broken := next(
        (each for each in task.problems if each.kind in ("config", "workspace", "store")), None
    ):
        raise Refusal(Reason.CONFIG_INVALID, broken.message)
    config = Home.from_environment().config_path
    if names := [route.name for route in (await client.list_routes()).routes]:
        raise Refusal(
            Reason.NO_ROUTE,
            f"No route is chosen. Pass --route with one of {', '.join(map(str, names))}; "
            f'or put route = "{names[0]}" under [defaults] in {config}.',
        )
    raise Refusal(Reason.NO_ROUTE, f"No route is configured. Put one in {config}.", example=_EXAMPLE_ROUTE)
